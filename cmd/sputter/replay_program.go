package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/program"
	"github.com/sputter/sputter/scenarios"
)

// run spares a program what the catalogue would ask of it unfairly.
func (r *replayCommand) run(c *console, runner *harness.Runner, target harness.Target, s *harness.Scenario) (*harness.Result, error) {
	if target.Name() != r.programTarget() {
		return runner.Run(c.ctx, target, s)
	}
	s = withoutStubbedScan(s)
	skip := func(reason string) (*harness.Result, error) { return runner.Run(c.ctx, skipping{target, reason}, s) }
	if reason := cmp.Or(target.Skip(s), r.holdBack(s)); reason != "" {
		return skip(reason)
	}
	result, err := runner.Run(c.ctx, target, s)
	_, failsClean := errors.AsType[*harness.Error](err)
	switch {
	case !r.wholeCatalogue():
	case failsClean && (r.programWorks || target.Name() == "openai"):
		return skip(err.Error())
	case errors.Is(err, program.ErrUnattached) && target.Name() == "openai":
		r.unattached = err
		return skip("no interposer attached")
	case err == nil && result.Verdict == harness.Missed:
		return skip("the program's GPU work has no site for its fault")
	}
	r.programWorks = r.programWorks || (err == nil && result.Verdict != harness.Skipped)
	return result, err
}

// holdBack says why a scenario that the program can express is not to run, or is empty.
func (r *replayCommand) holdBack(s *harness.Scenario) string {
	unreported := slices.IndexFunc(s.Faults, func(f faultinject.Fault) bool { return !f.Reported() })
	switch {
	case unreported >= 0 && r.wholeCatalogue() && !r.Silent:
		return fmt.Sprintf("no API reports %s: add --silent to try it", s.Faults[unreported].Kind)
	case r.programTarget() == "openai" && s.Engine.Ctx > 0 && r.Ctx == 0 && !r.takes("{ctx}") && slices.Contains(scenarios.Names(), s.Name):
		return "it needs the server's window: give --ctx"
	}
	return ""
}

// fitWindow moves a scenario to a server's window. Each prompt of a set length
// stays as far from the window's end as it was.
func (r *replayCommand) fitWindow(s *harness.Scenario) {
	if r.programTarget() != "openai" || s.Engine.Ctx == 0 || (r.Ctx == 0 && !r.takes("{ctx}")) {
		return
	}
	const padding = 256 // llama.cpp rounds a window up to this
	window := cmp.Or(int(r.Ctx), (s.Engine.Ctx+padding-1)/padding*padding)
	for i := range s.Requests {
		if length := &s.Requests[i].PromptTokens; *length > 0 {
			*length = max(1, *length+window-s.Engine.Ctx)
		}
	}
	s.Engine.Ctx = window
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
