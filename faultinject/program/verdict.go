package program

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// The codes of a command's errors, beside [harness.CodeCrash].
const (
	codeExit    engine.Code = "exit"
	codeTimeout engine.Code = "timeout"
)

// shellCrashes has the exit statuses by which a shell tells of a child's crash,
// on Linux and macOS alike.
var shellCrashes = map[int]string{132: "SIGILL", 134: "SIGABRT", 136: "SIGFPE", 139: "SIGSEGV"}

func codeOf(r *run) engine.Code {
	switch {
	case r.Killed:
		return codeTimeout
	case r.Signal != "":
		return harness.CodeCrash
	}
	return codeExit
}

// judge adds one request to a result.
func (c *command) judge(result *harness.Result, request int, t *trial, several bool) {
	whose := ""
	if several {
		whose = fmt.Sprintf("request %d: ", request)
	}
	violate := func(invariant harness.Invariant, format string, args ...any) {
		if !slices.Contains(result.Judged, invariant) {
			result.Judged = append(result.Judged, invariant)
		}
		if !result.Violates(invariant) {
			result.Violations = append(result.Violations, harness.Violation{Invariant: invariant, Detail: whose + fmt.Sprintf(format, args...)})
		}
	}
	got, reply := t.got, replyOf(t.got, t.clean)
	line, want, have := difference(t.clean.output, got.output)
	wrong := fmt.Sprintf("line %d is %s, where the clean run has %s", line, have, want)
	switch {
	case got.Killed:
		violate(harness.Liveness, "it never ended: it %s", reply.Error.Message)
	case got.Signal != "" && (got.Signal != "SIGABRT" || !c.AllowAbort):
		violate(harness.Cause, "it %s", reply.Error.Message)
	case got.Status == 0 && got.flooded:
		violate(harness.Prefix, "it exited 0 with wrong output: more than %d MiB of it", maxOutput>>20)
	case got.Status == 0 && got.output != t.clean.output:
		violate(harness.Prefix, "it exited 0 with wrong output: %s", wrong)
	}
	// A program may end its last line before it reports an error.
	if got.Status != 0 && !strings.HasPrefix(t.clean.output, strings.TrimRight(got.output, "\r\n")) {
		result.Notes = append(result.Notes, whose+"its output had already gone wrong: "+wrong)
	}
	if signal := shellCrashes[got.Status]; signal != "" && got.Signal == "" {
		result.Notes = append(result.Notes, fmt.Sprintf("%sa shell exits with %d when its child dies of %s: if this is a script, exec the program, so that a crash is judged", whose, got.Status, signal))
		leaveUnjudged(result, harness.Cause)
	}

	result.Clean, result.Requests = append(result.Clean, replyOf(t.clean.run, t.clean)), append(result.Requests, reply)
	result.CleanTrace = appendEvents(result.CleanTrace, request, t.clean.sites)
	result.Trace = appendEvents(result.Trace, request, got.sites)
}

// leaveUnjudged takes back an invariant that there was no evidence for.
func leaveUnjudged(result *harness.Result, invariant harness.Invariant) {
	if !result.Violates(invariant) {
		result.Judged = slices.DeleteFunc(result.Judged, func(judged harness.Invariant) bool { return judged == invariant })
	}
}

// doubtEmptyText leaves prefix unjudged if the clean run succeeded with no text.
func (l *launcher) doubtEmptyText(result *harness.Result) {
	succeeded := func(r harness.Reply) bool { return r.Finish == engine.FinishStop || r.Finish == engine.FinishLength }
	if !slices.ContainsFunc(result.Clean, succeeded) || slices.ContainsFunc(result.Clean, func(r harness.Reply) bool { return r.Text != "" }) {
		return
	}
	what := "the clean run prints nothing"
	if len(l.ignore) > 0 {
		what += " that --ignore leaves"
	}
	result.Notes = append(result.Notes, what+", so a wrong result would not show: have it print one")
	leaveUnjudged(result, harness.Prefix)
}

func replyOf(r *run, clean *cleanRun) harness.Reply {
	// A sweep holds many results, so each keeps little more than the clean output.
	text := r.output
	if most := len(clean.output) + maxLog; len(text) > most {
		text = strings.Clone(text[:most])
	}
	reply := harness.Reply{Tokens: []int32{}, Text: text, Finish: engine.FinishStop}
	if r.Status != 0 {
		reply.Finish, reply.Error = engine.FinishError, &harness.Error{Code: codeOf(r), Message: r.account(clean.log)}
	}
	return reply
}

func appendEvents(trace []harness.Event, request int, sites []interpose.Site) []harness.Event {
	trace = slices.Grow(trace, len(sites))
	for _, site := range sites {
		e := harness.Event{Request: request, Size: site.Size, Held: site.Own, Fired: site.Fired}
		e.Label.Phase = site.Phase
		if site.Alloc {
			e.Kind, e.Name, e.Outcome = harness.EventAlloc, fmt.Sprint("allocation ", site.Number), "granted"
		} else {
			e.Kind, e.Name, e.Outcome = harness.EventCommand, fmt.Sprint("submission ", site.Number), "passed on"
		}
		if name, _, _ := strings.Cut(site.Names, "\t"); name != "" {
			e.Name += fmt.Sprintf(" (%.60s)", name)
		}
		if !site.Alloc && !site.Copy {
			e.Dispatches = 1
		}
		if len(site.Fired) > 0 {
			e.Outcome = "faulted"
		}
		trace = append(trace, e)
	}
	return trace
}
