package harness

import (
	"context"
	"fmt"
	"slices"

	"github.com/sputter/sputter/faultinject"
)

// A Judge is a target that makes its own clean runs and judges its own replies,
// as a command does: it has no instance that could recover or leak. A [Runner]
// never opens one.
type Judge interface {
	Target

	// Judge runs a scenario that has its defaults filled in. It leaves the result's
	// names and verdict to the runner, unless the verdict is [Skipped].
	Judge(ctx context.Context, s *Scenario) (*Result, error)
}

func judgedBy(ctx context.Context, j Judge, s *Scenario) (*Result, error) {
	if result := skipped(j, s); result != nil {
		return result, nil
	}
	r, err := j.Judge(ctx, s)
	if err != nil {
		return nil, err
	}
	if r.Verdict == Skipped {
		return skippedFor(r.Reason, j, s), nil
	}
	for i := range s.Requests {
		expect := s.Requests[i].expectOn(j.Name())
		if expect != nil && !slices.Contains(r.Judged, Expected) {
			r.Judged = append(r.Judged, Expected)
		}
		if expect != nil && expect.unmet(&r.Requests[i]) != "" && !r.Violates(Expected) {
			r.Violations = append(r.Violations, Violation{Expected, fmt.Sprintf("request %d: %s", i, expect.unmet(&r.Requests[i]))})
		}
	}
	r.Scenario, r.Target, r.Reported = s.Name, j.Name(), reported(s.Faults)
	switch {
	case len(r.Violations) > 0:
		r.Verdict = Violated
	case slices.ContainsFunc(r.Fired, func(f faultinject.Firing) bool { return f.Count == 0 }):
		r.Verdict, r.Violations = Missed, []Violation{}
	default:
		r.Verdict, r.Violations = Held, []Violation{}
	}
	return r, nil
}

func reported(faults []faultinject.Fault) bool {
	return !slices.ContainsFunc(faults, func(f faultinject.Fault) bool { return !f.Reported() })
}
