// Package server serves a model over OpenAI's HTTP API, and lets every failure
// reach the client as a status or an event that carries its code.
//
// Nothing is sent until a token has passed the engine's guards, so a fault before
// that can be retried, or given a status of its own. After that, a reply has
// exactly one ending, and one that is short names the cause.
//
// A request goes through these files in turn:
//
//	request.go   reads it, and refuses what cannot be honoured
//	chat.go      reads its messages and tools, if it has them
//	script.go    forces its tokens, if middleware has scripted them
//	queue.go     holds it until there is a slot
//	step.go      runs it, and decides what a fault means for it
//	job.go       checks its tokens, and hands them to its handler
//	reply.go     writes them
package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/sputter/sputter/engine"
)

// Config says how to serve a model. The zero value of a field is its default.
type Config struct {
	// Window is the window of each request. The default is the model's.
	Window int
	// Parallel is the most requests that run at once. The default is 8.
	Parallel int
	// Queue is the most requests that wait for a slot. The default is 64, and
	// a negative number means none.
	Queue int
	// Retries is how often a request starts again after a fault before its
	// first token. The default is 1, and a negative number means never.
	Retries int
	// OnNonfinite is the answer to bad logits in mid-reply. The default is [Truncate].
	OnNonfinite Policy
	// MaxBody is the largest request body, in bytes. The default is 1 MiB, or
	// 32 bytes for each position of the window if that is more.
	MaxBody int64
	// WriteTimeout is how long a client may leave its reply unread. The
	// default is 30 seconds.
	WriteTimeout time.Duration
	// Logger is told of each fault. The default discards.
	Logger *slog.Logger
}

func (c *Config) complete(model *engine.Model) error {
	c.Window = cmp.Or(c.Window, model.Config().Window)
	c.Parallel = cmp.Or(c.Parallel, 8)
	c.Queue = max(cmp.Or(c.Queue, 64), 0)
	c.Retries = max(cmp.Or(c.Retries, 1), 0)
	c.MaxBody = cmp.Or(c.MaxBody, max(1<<20, 32*int64(c.Window)))
	c.WriteTimeout = cmp.Or(c.WriteTimeout, 30*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	switch {
	case c.Window < 1 || c.Window > engine.MaxWindow:
		return fmt.Errorf("a window of %d is outside 1 to %d", c.Window, engine.MaxWindow)
	case c.Parallel < 0 || c.MaxBody < 0 || c.WriteTimeout < 0:
		return fmt.Errorf("a limit is negative: Parallel is %d, MaxBody %d and WriteTimeout %v", c.Parallel, c.MaxBody, c.WriteTimeout)
	}
	return c.OnNonfinite.UnmarshalText([]byte(cmp.Or(c.OnNonfinite, Truncate)))
}

// A Policy is what becomes of a reply whose logits go bad after its first token.
type Policy string

// The policies.
const (
	// Truncate ends the reply as "length", with the cause in its sputter field.
	// It fails a tool call or a JSON document, since half of one is no answer.
	Truncate Policy = "length"
	// Fail ends it in an error, as any other fault does.
	Fail Policy = "error"
	// Resume recomputes from the last good token, and truncates the second time.
	Resume Policy = "resume"
)

// UnmarshalText accepts the name of a policy in any letter case.
func (p *Policy) UnmarshalText(text []byte) error {
	switch policy := Policy(strings.ToLower(string(text))); policy {
	case Truncate, Fail, Resume:
		*p = policy
		return nil
	}
	return fmt.Errorf("unknown policy %q: use one of length, error, resume", text)
}

// Options are what middleware may say of one request, and a client may not.
type Options struct {
	// Window, unless 0, overrides [Config.Window].
	Window int
	// Isolated is [engine.Request.Isolated]. Such a request fails for want of KV
	// memory where another would go back to the queue.
	Isolated bool
	// Script, unless nil, is what the model says.
	Script *Script
	// Progress, if set, is called once the request is in the queue, and after
	// each step that it runs in, with the number of tokens so far and whether
	// the reply is over. It must not block.
	Progress func(tokens int, over bool)
}

type optionsKey struct{}

// WithOptions applies options to the request that has the returned context.
// It adds to those that ctx has: a field that is zero leaves theirs.
func WithOptions(ctx context.Context, options Options) context.Context {
	outer, _ := ctx.Value(optionsKey{}).(Options)
	options.Window = cmp.Or(options.Window, outer.Window)
	options.Isolated = options.Isolated || outer.Isolated
	options.Script = cmp.Or(options.Script, outer.Script)
	if options.Progress == nil {
		options.Progress = outer.Progress
	}
	return context.WithValue(ctx, optionsKey{}, options)
}

// A Server is an [http.Handler] for one model. Like the engine's scheduler it has
// no goroutine of its own: requests wait until [Server.Run] or [Server.Step]
// moves them.
type Server struct {
	model   *engine.Model
	config  Config
	routes  map[string]route
	started time.Time
	queue   queue
	health  health
	metrics *metrics
	// parsing bounds the prompts being tokenized, which takes many times their
	// size in memory and comes before the queue's own limit.
	parsing chan struct{}

	// The rest belongs to the goroutine that steps.
	scheduler *engine.Scheduler
	generate  func(context.Context, *engine.Session, engine.Request) generator
	running   []*job
	// slots is Config.Parallel, or fewer while KV memory is short.
	slots int
}

// modelRoute is followed by a model's name, which may have slashes.
const modelRoute = "/v1/models/"

type route struct {
	method string
	handle http.HandlerFunc
}

// New returns a server for a model, which stays the caller's.
func New(model *engine.Model, config Config) (*Server, error) {
	if err := config.complete(model); err != nil {
		return nil, err
	}
	s := &Server{model: model, config: config, started: time.Now(), scheduler: model.NewScheduler(), slots: config.Parallel}
	s.generate = func(ctx context.Context, session *engine.Session, request engine.Request) generator {
		return s.scheduler.Start(ctx, session, request)
	}
	s.parsing = make(chan struct{}, runtime.GOMAXPROCS(0))
	s.health.turn = make(chan struct{}, 1)
	s.metrics = newMetrics(s)
	s.routes = map[string]route{
		"/v1/chat/completions": {http.MethodPost, s.completions(chatAPI)},
		"/v1/completions":      {http.MethodPost, s.completions(textAPI)},
		"/v1/models":           {http.MethodGet, s.serveModels},
		modelRoute:             {http.MethodGet, s.serveModel},
		"/health":              {http.MethodGet, s.serveHealth},
		"/metrics":             {http.MethodGet, s.metrics.handler.ServeHTTP},
	}
	return s, nil
}

// ServeHTTP answers POST /v1/chat/completions and /v1/completions, and GET
// /v1/models, /v1/models/NAME, /health and /metrics.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	if strings.HasPrefix(path, modelRoute) {
		path = modelRoute
	}
	route, ok := s.routes[path]
	switch {
	case !ok:
		Refuse(w, http.StatusNotFound, "not_found", s.noRoute(path))
	case r.Method == route.method, r.Method == http.MethodHead && route.method == http.MethodGet:
		route.handle(w, r)
	default:
		w.Header().Set("Allow", route.method)
		Refuse(w, http.StatusMethodNotAllowed, "method_not_allowed", fmt.Sprintf("%s takes %s, not %s", r.URL.Path, route.method, r.Method))
	}
}

func (s *Server) noRoute(path string) string {
	if _, ok := s.routes["/v1"+path]; ok {
		return fmt.Sprintf("there is no route %q; a client's base URL ends in /v1", path)
	}
	return fmt.Sprintf("there is no route %.100q; use /v1/chat/completions, /v1/completions, /v1/models, /health or /metrics", path)
}

func (s *Server) completions(api api) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, leave := context.WithCancel(r.Context())
		defer leave()
		j, err := s.accept(ctx, api, http.MaxBytesReader(w, r.Body, s.config.MaxBody))
		if err != nil {
			problem := describe(err)
			s.metrics.requests.WithLabelValues(problem.Code).Inc()
			writeProblem(w, problem)
			return
		}
		// A step that waits for a stalled pass would keep this slot meanwhile.
		defer func() {
			if !j.over() {
				leave()
				s.queue.wake()
			}
		}()
		s.newReply(w, j).deliver()
	}
}

func (s *Server) serveModels(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{"object": "list", "data": []any{s.listing()}})
}

// serveModel takes any name for the one model, as the completion routes do.
func (s *Server) serveModel(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == modelRoute {
		s.serveModels(w, r)
		return
	}
	writeJSON(w, http.StatusOK, s.listing())
}

func (s *Server) listing() map[string]any {
	return map[string]any{
		"id": s.model.File().Info().Name, "object": "model", "created": s.started.Unix(),
		"owned_by": "sputter", "max_model_len": s.config.Window,
	}
}

// RequireKey passes on only requests that have key as their bearer token, and
// those for /health, which an orchestrator calls with no credentials. White space
// round a key is dropped, since no header can carry it.
func RequireKey(key string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(strings.TrimSpace(key)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		if r.URL.Path == "/health" || (strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		Refuse(w, http.StatusUnauthorized, "invalid_api_key", `the API key is missing or wrong: send "Authorization: Bearer KEY"`)
	})
}
