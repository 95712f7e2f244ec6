package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
)

// run spares a program what the whole catalogue would ask of it unfairly:
// unreported faults, and requests that it does not take even with no fault.
func (r *replayCommand) run(c *console, runner *harness.Runner, target harness.Target, s *harness.Scenario) (*harness.Result, error) {
	if target.Name() != r.programTarget() {
		return runner.Run(c.ctx, target, s)
	}
	if s = withoutStubbedScan(s); !r.wholeCatalogue() {
		return runner.Run(c.ctx, target, s)
	}
	unreported := slices.IndexFunc(s.Faults, func(f faultinject.Fault) bool { return !f.Reported() })
	if unreported >= 0 && !r.Silent && target.Skip(s) == "" {
		return runner.Run(c.ctx, skipping{target, fmt.Sprintf("no API reports %s: add --silent to try it", s.Faults[unreported].Kind)}, s)
	}
	result, err := runner.Run(c.ctx, target, s)
	if _, failsClean := errors.AsType[*harness.Error](err); failsClean && r.programWorks {
		return runner.Run(c.ctx, skipping{target, err.Error()}, s)
	}
	r.programWorks = r.programWorks || (err == nil && result.Verdict != harness.Skipped)
	return result, err
}

// skipping is a target that skips everything.
type skipping struct {
	harness.Target
	reason string
}

func (s skipping) Skip(*harness.Scenario) string { return s.reason }

// withoutStubbedScan drops a fault that is there only to let another get past a
// guard of sputter's own engine.
func withoutStubbedScan(s *harness.Scenario) *harness.Scenario {
	rest := *s
	rest.Faults = slices.DeleteFunc(slices.Clone(s.Faults), func(f faultinject.Fault) bool { return f.Kind == faultinject.Stub && f.Op == device.Scan })
	if len(rest.Faults) == 0 {
		return s
	}
	return &rest
}
