package harness

import (
	"context"
	"fmt"
	"slices"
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
		if expect == nil {
			continue
		}
		if !slices.Contains(r.Judged, Expected) {
			r.Judged = append(r.Judged, Expected)
		}
		if unmet := expect.Unmet(r.Requests[i].traced()); unmet != "" && !r.Violates(Expected) {
			r.Violations = append(r.Violations, Violation{Expected, fmt.Sprintf("request %d: %s", i, unmet)})
		}
	}
	return r.conclude(j.Name(), s), nil
}
