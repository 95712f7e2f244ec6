package program

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// openai is the target for a server with OpenAI's API. The harness runs and judges
// its instances, as it does any target's. It is a [harness.Judge] so that it can
// share clean runs between scenarios, and make sure of a violation.
type openai struct {
	*launcher
	runner       harness.Runner
	probes       memo[*probe]
	baselines    memo[*harness.Baseline]
	repeats      memo[*harness.Result]
	measurements memo[measurement]
	// shortfalls has, for a window, the server's refusal of a prompt that fits it, or "".
	shortfalls memo[string]
	// lost is why a server that was already running did not answer when last opened, or nil.
	lost atomic.Pointer[harness.Error]
	// slowest has the time of the slowest reply in each workload's clean run.
	slowest sync.Map
}

func newOpenAI(l *launcher) *openai {
	// Each start and each reply has a limit of its own.
	return &openai{launcher: l, runner: harness.Runner{Patience: math.MaxInt64}}
}

// baseURL takes an address as a client's settings may have it.
func baseURL(address string) (string, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") || u.RawQuery != "" || u.Fragment != "" || u.User != nil {
		return "", errors.New("--url is not a server's address: write one such as http://127.0.0.1:8080")
	}
	base := strings.TrimRight(u.String(), "/")
	for _, route := range []string{"/completions", "/chat", "/v1"} {
		base = strings.TrimSuffix(base, route)
	}
	return base, nil
}

func (*openai) Name() string { return "openai" }

// Takes tells a search what of a request reaches the server.
func (*openai) Takes() (prompt, maxTokens bool) { return true, true }

// instances is the target as the harness opens it.
type instances struct{ harness.Target }

// Judge implements [harness.Judge].
func (o *openai) Judge(ctx context.Context, s *harness.Scenario) (*harness.Result, error) {
	return skipUnjudged(o.judge(ctx, s))
}

func (o *openai) judge(ctx context.Context, s *harness.Scenario) (*harness.Result, error) {
	p, err := o.probe(ctx, s)
	switch {
	case err != nil:
		return nil, err
	case len(s.Faults) > 0 && o.attached() == nil:
		return nil, o.unattached()
	case o.Skip(s) != "":
		return nil, unjudged(o.Skip(s))
	case s.Engine.Ctx > 0 && p.shortest == 0 && hasFiller(s):
		return nil, unjudged("a prompt cannot be cut to the window, since the server's usage does not count its tokens")
	}
	// Open finds the places too, but an error there would be taken for a failed load.
	if _, err := o.places(ctx, s); err != nil {
		return nil, err
	}
	clean := workload(s)
	baseline, err := o.baselines.get(ctx, keyOf(clean), func() (*harness.Baseline, error) { return o.runner.Record(ctx, instances{o}, clean) })
	if lost := o.lost.Load(); err != nil && lost != nil {
		return nil, fmt.Errorf("%s has stopped answering: %s", o.URL, lost.Message)
	}
	if err != nil {
		return nil, err
	}
	result, err := baseline.Run(ctx, s.Faults)
	if err != nil {
		return nil, err
	}
	if lost := o.lost.Load(); lost != nil {
		// Only the first run of the requests reached the server, and it was the last.
		return &harness.Result{
			Fired: result.Fired, Clean: result.Clean, Requests: result.Clean, Judged: []harness.Invariant{harness.Recovery},
			Violations: []harness.Violation{{Invariant: harness.Recovery, Detail: "after these requests it stopped answering: " + lost.Message}},
		}, nil
	}
	for _, reply := range result.Clean {
		if len(s.Faults) > 0 && reply.Error != nil && reply.Error.Code != engine.ErrContextLength {
			return nil, o.failsClean(reply.Error)
		}
	}
	if err := o.doubtRefusal(ctx, s, p, result); err != nil {
		return nil, err
	}
	o.doubtEmptyText(result)
	result.Notes = append(result.Notes, cmp.Or(o.first.Load(), &cleanRun{}).warnings...)
	if len(result.Violations) == 0 {
		return result, nil
	}

	repeat := result
	if len(s.Faults) > 0 {
		if repeat, err = o.repeats.get(ctx, keyOf(clean), func() (*harness.Result, error) { return baseline.Run(ctx, nil) }); err != nil {
			return nil, err
		}
	}
	return result, o.doubt(ctx, s, result, repeat)
}

// failsClean is the error for a request that the server does not serve at all.
func (l *launcher) failsClean(failure *harness.Error) error {
	return fmt.Errorf("%s fails even with no fault: it %w", l.name(), &harness.Error{Code: failure.Code, Message: fmt.Sprintf("answered %q", failure.Message)})
}

// doubt is an [unjudged] error if a violation may not be the server's failing, or
// not the faults' doing. repeat is a second run with no fault.
func (o *openai) doubt(ctx context.Context, s *harness.Scenario, result, repeat *harness.Result) error {
	for _, v := range repeat.Violations {
		switch {
		case v.Invariant == harness.Prefix && (len(s.Faults) > 0 || onlyDiffers(repeat)):
			return unjudged("its replies vary between runs with no fault: " + v.Detail)
		case len(s.Faults) > 0 && v.Invariant != harness.Terminal && result.Violates(v.Invariant):
			return unjudged(fmt.Sprintf("it violates %s even with no fault: %s", v.Invariant, v.Detail))
		}
	}
	if !result.Violates(harness.Capacity) {
		return nil
	}
	larger, err := o.hasLargerWindow(ctx, s)
	if larger {
		return unjudged(fmt.Sprintf("the server's window is larger than %d: give its own with --ctx", s.Engine.Ctx))
	}
	return err
}

func onlyDiffers(result *harness.Result) bool {
	return !slices.ContainsFunc(result.Violations, func(v harness.Violation) bool {
		return v.Invariant != harness.Prefix && v.Invariant != harness.Recovery
	})
}

// workload is a copy of all that a clean run depends on.
func workload(s *harness.Scenario) *harness.Scenario {
	clean := &harness.Scenario{Seed: s.Seed, Engine: s.Engine, Requests: slices.Clone(s.Requests)}
	for i := range clean.Requests {
		clean.Requests[i].Expect, clean.Requests[i].ExpectOn = nil, nil
	}
	return clean
}

func keyOf(s *harness.Scenario) string {
	key, _ := json.Marshal(s) // a valid scenario has no NaN
	return string(key)
}

// serve starts a server that has been probed, with limits that suit a scenario.
func (o *openai) serve(ctx context.Context, s *harness.Scenario, injector *interpose.Injector) (*server, error) {
	p, err := o.probe(ctx, s)
	if err != nil {
		return nil, err
	}
	// A server may take its requests one at a time, so each may wait for them all.
	tokens := 0
	for _, r := range s.Requests {
		const promptTokensInOneStep = 4
		tokens += r.MaxTokens + (r.PromptTokens+len(r.Prompt))/promptTokensInOneStep
	}
	start, reply := o.limit(p.start, tokens, s), o.limit(p.cold+p.warm*time.Duration(tokens)/probeTokens, tokens, s)
	switch slowest, known := o.slowest.Load(keyOf(workload(s))); {
	case o.Timeout > 0:
	case known:
		reply = max(reply, 2*slowest.(time.Duration))
	default:
		start, reply = max(start, startLimit), max(reply, firstReplyLimit)
	}
	v, err := o.start(ctx, s, injector, start)
	if err == nil {
		v.dialect, v.limit = p.dialect, reply
	}
	return v, err
}

// rehearse runs a scenario's requests on a fresh server, and judges nothing.
func (o *openai) rehearse(ctx context.Context, s *harness.Scenario, injector *interpose.Injector, starting func(int)) ([]*exchange, error) {
	v, err := o.serve(ctx, s, injector)
	if err != nil {
		return nil, errors.Join(ctx.Err(), errors.New(o.name()+" did not start again: "+err.Error()))
	}
	defer v.stop()
	return v.converse(ctx, s.Requests, starting)
}
