package explore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"runtime"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/search"
)

// Depth is how many variants of a fault, such as the errors of fail, a sweep
// puts at each site.
type Depth int

const (
	// Rotating takes the variants in turn, from one site and configuration to
	// the next.
	Rotating Depth = iota
	// Exhaustive puts every variant at every site.
	Exhaustive
)

// A Sweep is a list of cases that have yet to run.
type Sweep struct {
	explorer *Explorer
	cases    []plannedCase
	omitted  []string
	// sample, unless it is nil, is the indexes of the only cases that run.
	sample []int
}

type plannedCase struct {
	workload *workload
	// placement is nil for the run with no fault.
	placement      *placement
	variant, times int
}

// Plan records the workloads and lists their cases. A workload that leaves its
// path or KV mode empty is swept in each; its own faults are ignored.
//
// Each configuration has one case with no fault, which is its only case if the
// target skips it. Each other case is one fault that starts at one site, and
// fires either once or for good.
func (e *Explorer) Plan(ctx context.Context, depth Depth, workloads ...*harness.Scenario) (*Sweep, error) {
	if err := e.checkKinds(); err != nil {
		return nil, err
	}
	var all []*harness.Scenario
	models := map[string]search.Subject{}
	p, isProgram := e.Target.(program)
	for _, s := range workloads {
		if isProgram {
			all = append(all, s)
			continue
		}
		if _, known := models[s.Engine.Model]; !known {
			model, err := e.describe(ctx, s.Engine.Model)
			if err != nil {
				return nil, err
			}
			models[s.Engine.Model] = model
		}
		all = append(all, e.configurations(s, models[s.Engine.Model].Experts)...)
	}
	plan := func(ctx context.Context, i int) (*Sweep, error) {
		if isProgram {
			return e.planProgram(ctx, p, all[i], depth)
		}
		if err := e.warm(ctx, all[i], e.workers()/len(all)); err != nil {
			return nil, fmt.Errorf("%s: %w", all[i].Name, err)
		}
		part, err := e.planOne(ctx, all[i], models[all[i].Engine.Model], depth, i)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", all[i].Name, err)
		}
		return part, nil
	}
	sweep := &Sweep{explorer: e}
	for part, err := range inOrder(ctx, e.workers(), len(all), plan) {
		if err != nil {
			return nil, err
		}
		sweep.cases = append(sweep.cases, part.cases...)
		sweep.omitted = append(sweep.omitted, part.omitted...)
	}
	slices.Sort(sweep.omitted)
	sweep.omitted = slices.Compact(sweep.omitted)
	return sweep, nil
}

// Len is the number of cases in the explorer's shard.
func (s *Sweep) Len() int { return s.explorer.Shard.Len(s.size()) }

// Omitted is the target's reasons for the faults that it cannot express, which
// therefore have no sites and no cases.
func (s *Sweep) Omitted() []string { return s.omitted }

// Run yields the cases in order. An error, such as the context's, is the last
// thing that it yields.
func (s *Sweep) Run(ctx context.Context) iter.Seq2[Case, error] {
	return s.explorer.cases(ctx, s.size(), func(ctx context.Context, number int) (Case, error) {
		if s.sample != nil {
			number = s.sample[number-1] + 1
		}
		planned := s.cases[number-1]
		var faults []faultinject.Fault
		var site Site
		if placement := planned.placement; placement != nil {
			faults, site = append(faults, placement.fault(planned.variant, planned.times)), placement.site
		}
		c, err := planned.workload.run(ctx, faults...)
		c.Number, c.Site = number, site
		return c, err
	})
}

// warm makes a clean run on threads that would be idle, for the memo to keep. The
// bits are the same on any number.
func (e *Explorer) warm(ctx context.Context, s *harness.Scenario, threads int) error {
	if e.Runner.Memo == 0 || threads < 2 || s.Engine.Threads > 1 {
		return nil
	}
	wide := *s
	wide.Engine.Threads = min(threads, runtime.GOMAXPROCS(0))
	_, err := e.record(ctx, &wide)
	return err
}

// planOne plans one configuration, which is the turn-th of the sweep.
func (e *Explorer) planOne(ctx context.Context, s *harness.Scenario, model search.Subject, depth Depth, turn int) (*Sweep, error) {
	w, err := e.record(ctx, s)
	if err != nil {
		return nil, err
	}
	sweep := &Sweep{cases: []plannedCase{{workload: w}}}
	if w.skip() != "" {
		return sweep, nil
	}
	var tried []effect
	tried, sweep.omitted = e.expressible(w, model)
	placements, err := w.placements(ctx, tried, model.Layers)
	if err != nil {
		return nil, err
	}
	for i := range placements {
		s := &placements[i]
		for lasting, times := range s.durations() {
			if depth == Rotating {
				variant := 2*turn + lasting + (s.nth - 1) + max(s.row, s.layer, 0)
				sweep.cases = append(sweep.cases, plannedCase{w, s, variant, times})
				continue
			}
			for variant := range s.variants {
				sweep.cases = append(sweep.cases, plannedCase{w, s, variant, times})
			}
		}
	}
	return sweep, nil
}

// expressible is the wanted effects, in the variants that the target can express,
// and its reason for each effect of which it can express none.
func (e *Explorer) expressible(w *workload, model search.Subject) (kept []effect, omitted []string) {
	model.Deadline = w.scenario.Engine.GPUTimeout
	for _, effect := range effects(model) {
		reason := ""
		effect.variants = slices.DeleteFunc(effect.variants, func(f faultinject.Fault) bool {
			if !e.wants(f, model) {
				return true
			}
			skip := w.skip(f)
			reason = cmp.Or(reason, skip)
			return skip != ""
		})
		if len(effect.variants) > 0 {
			kept = append(kept, effect)
		} else if reason != "" {
			omitted = append(omitted, reason)
		}
	}
	return kept, omitted
}

// placements is every site of each effect: command buffers, then allocations, then
// replies, each in the order of the clean run.
func (w *workload) placements(ctx context.Context, effects []effect, layers int) ([]placement, error) {
	control, err := w.run(ctx)
	if err != nil {
		return nil, err
	}
	trace := control.Result.Trace
	rows := logitsRows(trace)
	var probed, counted []placement
	for _, effect := range effects {
		switch {
		case effect.variants[0].Kind.Unit() == faultinject.Reply:
			counted = append(counted, placement{narrowed: effect.unnarrowed()})
		case traced(trace):
			for _, part := range effect.narrow(rows, layers) {
				probed = append(probed, placement{narrowed: part, phase: device.PhaseLoad}, placement{narrowed: part})
			}
		default:
			const apart = 1 << 20 // more than the sites of any phase
			for i, phase := range []device.Phase{device.PhaseLoad, device.PhasePrefill, device.PhaseDecode} {
				counted = append(counted, placement{narrowed: effect.unnarrowed(), phase: phase, order: i * apart})
			}
		}
	}

	skipped := func(s placement) bool { s.nth = 1; return w.skip(s.fault(0, 1)) != "" }
	placements, err := w.probe(ctx, slices.DeleteFunc(probed, skipped))
	if err != nil {
		return nil, err
	}
	for _, s := range slices.DeleteFunc(counted, skipped) {
		found, err := w.count(ctx, s)
		if err != nil {
			return nil, err
		}
		placements = append(placements, found...)
	}
	slices.SortStableFunc(placements, func(a, b placement) int { return cmp.Or(cmp.Compare(a.unit(), b.unit()), a.order-b.order) })
	return placements, nil
}
