// Package faultapi is the HTTP side of fault injection: middleware, in front of
// a [server.Server] or of an upstream, that breaks replies and lets clients choose
// faults.
//
// It numbers the completion requests from 0, in the order in which they arrive,
// for the request= selector, and carries out wire faults. With [Options.Control]
// it also serves:
//
//	PUT    /faults   {"faults":["fail phase=decode nth=5"]} replaces the plan
//	GET    /faults   {"faults":[…],"fired":[{"fault":"…","count":1}]}
//	DELETE /faults   lifts the plan
//	PUT    /replies  {"replies":[{"content":"Hello."}]} scripts the next completions
//
// and puts the faults of an X-Sputter-Fault header on that request alone. Such a
// request takes no number, so it moves no other request's. X-Sputter-Reply does
// the same for a script.
package faultapi

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/server"
	"github.com/sputter/sputter/faultinject"
)

// Header holds faults for one request, separated by commas or semicolons.
const Header = "X-Sputter-Fault"

// Options are the settings of the middleware.
type Options struct {
	// Control turns on /faults, /replies, [Header] and [ReplyHeader]. Whoever can
	// reach the handler can then make it fail.
	Control bool
	// Logger is told of a header that had no effect, and of an upstream that
	// failed. The default discards.
	Logger *slog.Logger
	// Draining, once closed, breaks the connections that wire faults hang. They
	// never finish, so a server that waits for its requests would wait in vain.
	Draining <-chan struct{}
}

type handler struct {
	next     http.Handler
	injector injector
	options  Options
	// proxying means that next is another server, with no device or model in reach.
	proxying bool
	replies  replies

	mu sync.Mutex
	// private counts the requests that have had faults of their own, and requests
	// the others since the plan was set.
	requests, private int
	// lifted is closed when the plan is replaced.
	lifted chan struct{}
}

// Wrap puts the middleware in front of next, whose model is loaded on dev. A
// request whose context has a number from [device.WithRequest] keeps it.
func Wrap(next http.Handler, dev *faultinject.Device, options Options) http.Handler {
	return newHandler(next, dev, options)
}

func newHandler(next http.Handler, injector injector, options Options) *handler {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &handler{next: next, injector: injector, options: options, lifted: make(chan struct{})}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case (path == "/faults" || path == "/replies") && !h.options.Control:
		server.Refuse(w, http.StatusNotFound, "not_found", "the fault API is off: start the server with --fault-api")
	case path == "/faults":
		h.servePlan(w, r)
	case path == "/replies" && h.proxying:
		server.Refuse(w, http.StatusBadRequest, "invalid_reply", errNoModel.Error())
	case path == "/replies":
		h.serveReplies(w, r)
	case h.mayStrike(r):
		h.serveCompletion(w, r)
	default:
		h.next.ServeHTTP(w, r)
	}
}

// mayStrike leaves out the GETs of health checks, which would use up a fault.
func (h *handler) mayStrike(r *http.Request) bool {
	if h.proxying {
		return r.Method == http.MethodPost || r.Header.Get(Header) != ""
	}
	return r.Method == http.MethodPost && (r.URL.Path == "/v1/chat/completions" || r.URL.Path == "/v1/completions")
}

func (h *handler) serveCompletion(w http.ResponseWriter, r *http.Request) {
	faults, err := h.faultsOf(r)
	if err != nil {
		server.Refuse(w, http.StatusBadRequest, "invalid_fault", fmt.Sprintf("%s: %v", Header, err))
		return
	}
	script, err := h.scriptOf(r)
	if err != nil {
		server.Refuse(w, http.StatusBadRequest, "invalid_reply", fmt.Sprintf("%s: %v", ReplyHeader, err))
		return
	}
	if script == nil {
		if next, putBack := h.replies.take(); next != nil {
			lent := &loan{w, putBack}
			defer lent.settle(false)
			w, script = lent, next
		}
	}

	ctx := r.Context()
	number, lifted := h.arrive(len(faults) > 0)
	if given := device.RequestOf(ctx); given != device.NoRequest {
		number = given
	}
	r = r.WithContext(server.WithOptions(device.WithRequest(ctx, number), server.Options{Isolated: len(faults) > 0, Script: script}))
	for _, fault := range faults {
		remove := h.injector.Add(confine(fault, number))
		defer func() {
			if remove() == 0 {
				h.options.Logger.Warn("the fault never fired", "header", Header, "fault", fault)
			}
		}()
	}

	if fault, fires := h.injector.Wire(number); fires {
		if own := len(faults) > 0 && fault.Request == number; own {
			lifted = nil
		}
		h.serveWire(w, r, fault, lifted)
		return
	}
	h.next.ServeHTTP(w, r)
}

// confine keeps a header's fault to its request. A kv-limit counts the KV of every
// request, so it is aimed at the page with which this one alone passes the limit.
func confine(f faultinject.Fault, request int) faultinject.Fault {
	f.Request = request
	if f.Kind == faultinject.KVLimit && f.Position == faultinject.Any {
		f.Position = f.Tokens
	}
	return f
}

// arrive numbers a request. A new plan counts from 0 again, so a request with
// faults of its own gets a number that no other can come to share.
func (h *handler) arrive(private bool) (number int, lifted <-chan struct{}) {
	const firstPrivate = 1_000_000_000
	h.mu.Lock()
	defer h.mu.Unlock()
	if private {
		number = firstPrivate + h.private
		h.private++
	} else {
		number = h.requests % firstPrivate
		h.requests++
	}
	return number, h.lifted
}

// controlHeader is a header that counts only with [Options.Control].
func (h *handler) controlHeader(r *http.Request, name string) string {
	value := strings.Join(r.Header.Values(name), ",")
	if value != "" && !h.options.Control {
		h.options.Logger.Warn("ignored a header that needs --fault-api", "header", name)
		return ""
	}
	return value
}
