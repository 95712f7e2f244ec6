package explore

import (
	"context"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
)

// maxShrinkRuns bounds the scenarios that one Shrink tries.
const maxShrinkRuns = 5000

var (
	whose       = regexp.MustCompile(`^(request \d+|the repeated request): `)
	particulars = regexp.MustCompile(`(load|prefill|decode|verify)[^(]*\(path \w+\)|"[^"]*"|-?\d+`)
)

// Symptom is a violation, less all that says where it happened. It is equal for
// violations that are alike, and is not meant to be read.
func Symptom(v harness.Violation) string {
	gist, _, _ := strings.Cut(whose.ReplaceAllString(v.Detail, ""), ": ")
	return string(v.Invariant) + ": " + particulars.ReplaceAllString(gist, "_")
}

// Shrink cuts a case that violates an invariant down to the fewest faults,
// requests and tokens that still show the same [Symptom], and puts back the
// defaults that make no difference. It ends when no single cut will do. If ctx is
// done first, it returns the smallest case so far.
func (e *Explorer) Shrink(ctx context.Context, c Case, invariant harness.Invariant) Case {
	i := slices.IndexFunc(c.Result.Violations, func(v harness.Violation) bool { return v.Invariant == invariant })
	if i < 0 {
		return c
	}
	s := &shrinker{explorer: e, symptom: Symptom(c.Result.Violations[i]), best: c}
	for s.cut(ctx) {
	}
	s.best.Number = c.Number
	return s.best
}

type shrinker struct {
	explorer *Explorer
	symptom  string
	best     Case
	runs     int
}

// cut takes the first smaller scenario that still shows the violation, and
// reports whether there was one. Each is smaller by a measure that cannot fall
// for ever: first the workload, and then the plan.
func (s *shrinker) cut(ctx context.Context) bool {
	if p, ok := s.explorer.Target.(program); ok {
		return s.cutProgram(ctx, p)
	}
	scenario := s.best.Scenario
	if s.try(ctx, scenario, fewerFaults(scenario.Faults)) {
		return true
	}
	for smaller := range smallerWorkloads(scenario) {
		if s.try(ctx, smaller, reaimed(smaller.Faults)) {
			return true
		}
	}
	return s.try(ctx, scenario, plainerFaults(scenario.Faults))
}

// try runs a workload under each plan, until one shows the violation. A scenario
// that cannot be run does not show it.
func (s *shrinker) try(ctx context.Context, scenario *harness.Scenario, plans iter.Seq[[]faultinject.Fault]) bool {
	if ctx.Err() != nil || s.runs >= maxShrinkRuns {
		return false
	}
	w, err := s.explorer.record(ctx, scenario)
	if err != nil {
		return false
	}
	for plan := range plans {
		s.runs++
		c, err := w.run(ctx, plan...)
		if err != nil {
			return false
		}
		if slices.ContainsFunc(c.Result.Violations, func(v harness.Violation) bool { return Symptom(v) == s.symptom }) {
			s.best = c
			return true
		}
	}
	return false
}

func without[T any](list []T, i int) []T { return slices.Concat(list[:i], list[i+1:]) }

// below yields numbers from least up to n-1, in steps that halve.
func below(least, n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for gap := n - least; gap > 0; gap /= 2 {
			if !yield(n - gap) {
				return
			}
		}
	}
}

func fewerFaults(plan []faultinject.Fault) iter.Seq[[]faultinject.Fault] {
	return func(yield func([]faultinject.Fault) bool) {
		for i := range plan {
			if !yield(without(plan, i)) {
				return
			}
		}
	}
}

// reaimed yields a plan, and then the plan with its faults at other sites. A cut
// in the workload moves the sites after it, so the same plan seldom does.
func reaimed(plan []faultinject.Fault) iter.Seq[[]faultinject.Fault] {
	// nearest is how many of the first sites are tried, one by one.
	const nearest = 8
	return func(yield func([]faultinject.Fault) bool) {
		if !yield(plan) || len(plan) == 0 {
			return
		}
		everywhere := slices.Clone(plan)
		for i := range everywhere {
			f := &everywhere[i]
			f.Position, f.Nth, f.Times, f.P = faultinject.Any, 1, faultinject.Forever, 0
		}
		if !yield(everywhere) {
			return
		}
		for i, f := range plan {
			for nth := 1; nth < f.Nth; nth++ {
				moved := slices.Clone(plan)
				moved[i].Nth = nth
				if (nth <= nearest || nth >= f.Nth-nearest) && !yield(moved) {
					return
				}
			}
		}
	}
}

// plainerFaults yields the plan with one key of one fault nearer its default.
func plainerFaults(plan []faultinject.Fault) iter.Seq[[]faultinject.Fault] {
	return func(yield func([]faultinject.Fault) bool) {
		for i, f := range plan {
			for _, plainer := range plainer(f) {
				edited := slices.Clone(plan)
				edited[i] = plainer
				if plainer != f && !yield(edited) {
					return
				}
			}
		}
	}
}

func plainer(f faultinject.Fault) []faultinject.Fault {
	var list []faultinject.Fault
	edit := func(change func(f *faultinject.Fault)) {
		edited := f
		change(&edited)
		list = append(list, edited)
	}
	edit(func(f *faultinject.Fault) { f.P = 0 })
	edit(func(f *faultinject.Fault) { f.Times = 1 })
	for nth := range below(1, f.Nth) {
		edit(func(f *faultinject.Fault) { f.Nth = nth })
	}
	edit(func(f *faultinject.Fault) { f.Request = faultinject.Any })
	edit(func(f *faultinject.Fault) { f.Position = faultinject.Any })
	edit(func(f *faultinject.Fault) { f.Layer = faultinject.Any })
	edit(func(f *faultinject.Fault) { f.Phase = "" })
	edit(func(f *faultinject.Fault) { f.Cache, f.MinRows = "", 0 })
	edit(func(f *faultinject.Fault) { f.Ran, f.RanPercent = 0, false })
	edit(func(f *faultinject.Fault) { f.Row = faultinject.Any })
	return list
}
