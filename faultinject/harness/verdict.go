package harness

import (
	"slices"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/internal/oracle"
	"github.com/sputter/sputter/faultinject/internal/trace"
)

// judge asks the oracle about a faulted instance.
func judge(target string, clean, got *outcome) *Result {
	s := got.rig.Scenario
	c := &oracle.Case{Faults: s.Faults, Deadline: s.Engine.GPUTimeout, Budgeted: s.Engine.Memory > 0}
	for _, r := range s.Requests {
		c.Requests = append(c.Requests, oracle.Request{
			Session: r.Session, Continues: r.continues(), Cancels: r.CancelAfter != nil, Expect: r.expectOn(target),
		})
	}
	r := &Result{
		Fired: got.fired, Judged: []Invariant{}, Clean: clean.replies, Requests: append([]Reply{}, got.replies...),
		Trace: got.events, CleanTrace: clean.events,
	}
	for _, finding := range oracle.Judge(c, &clean.Run, &got.Run) {
		r.Judged = append(r.Judged, Invariant(finding.Invariant))
		if finding.Violation != "" {
			r.Violations = append(r.Violations, Violation{Invariant(finding.Invariant), finding.Violation})
		}
	}
	return r.conclude(target, s)
}

// conclude fills in the result's names and verdict.
func (r *Result) conclude(target string, s *Scenario) *Result {
	r.Scenario, r.Target, r.Reported = s.Name, target, reported(s, r.Fired)
	switch {
	case len(r.Violations) > 0:
		r.Verdict = Violated
	case slices.ContainsFunc(r.Fired, func(f faultinject.Firing) bool { return f.Count == 0 }):
		r.Verdict, r.Violations = Missed, []Violation{}
	default:
		r.Verdict, r.Violations = Held, []Violation{}
	}
	return r
}

// reported goes by the faults that can have done harm, if there are any, so that
// one which never fired, or a short stall, does not excuse a bug.
func reported(s *Scenario, fired []faultinject.Firing) bool {
	var faults []faultinject.Fault
	for _, f := range fired {
		if f.Count > 0 && !f.Fault.Harmless(s.Engine.GPUTimeout) {
			faults = append(faults, f.Fault)
		}
	}
	if faults == nil {
		faults = s.Faults
	}
	return !slices.ContainsFunc(faults, func(f faultinject.Fault) bool { return !f.Reported() })
}

func (r *Request) expectOn(target string) *oracle.Expect {
	e, ok := r.ExpectOn[target]
	if !ok && (target != engineName || r.Expect == nil) {
		return nil
	}
	if !ok {
		e = *r.Expect
	}
	return &oracle.Expect{Finish: string(e.Finish), Code: string(e.Error), Reason: string(e.Reason), Tokens: e.Tokens}
}

// traced is the reply as the oracle reads it.
func (r *Reply) traced() *trace.Reply {
	t := &trace.Reply{Tokens: r.Tokens, Text: r.Text, Finish: string(r.Finish), Context: r.Context, Window: r.Window}
	if e := r.Error; e != nil {
		t.Failed, t.Code, t.Reason, t.Message = true, string(e.Code), string(e.Reason), e.Message
	}
	return t
}
