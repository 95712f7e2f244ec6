package paths

import (
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/naming"
	"github.com/sputter/sputter/analyzers/cbwait/internal/waits"
)

// maxDepth is how many helpers deep an outcome is followed as an argument.
const maxDepth = 4

// helperEffect returns what k does about the failure, if k is given the buffer
// or the outcome and its body is known.
func (w *walk) helperEffect(k *ir.Call, s *state) (effect, bool) {
	if s.running {
		return effect{}, false
	}
	if w.Checks.Has(k.Object) && slices.ContainsFunc(k.Args, func(arg ssa.Value) bool {
		at := w.Resolve(arg, s.bound)
		return w.holds(at) || w.isBuffer(at)
	}) {
		return declaredEffect(k), true
	}
	if k.Body != nil && w.depth < maxDepth && (w.given(k, s) || capturesOutcome(k.Body, s)) {
		return w.inline(k, s), true
	}
	if w.searchesOutcomes(k, s) {
		return effect{Results: []value{opaque}}, true
	}
	for _, known := range w.summariesOf(k) {
		for _, check := range known.Checks {
			if at, ok := w.PlaceAt(k, check.Buffer, s.bound); ok && w.isBuffer(at) {
				return check.Effect, true
			}
		}
		for _, check := range known.Tests {
			if i := check.Buffer.Param; i < len(k.Args) && w.valueOf(k.Args[i], s) == outcomeAs(waits.Status, k.Args[i].Type()) {
				return check.Effect, true
			}
		}
	}
	return effect{}, false
}

// searchesOutcomes recognises slices.ContainsFunc(cbs, failed).
func (w *walk) searchesOutcomes(k *ir.Call, s *state) bool {
	if !k.Is("slices", "ContainsFunc", "IndexFunc") || !w.holds(w.Resolve(k.Args[0], s.bound).Then("["+naming.AnyIndex+"]")) {
		return false
	}
	for _, predicate := range k.HandedOver() {
		for _, known := range w.summariesOf(predicate) {
			if slices.ContainsFunc(known.Checks, func(c check) bool { return c.Effect.verdict() >= 0 }) {
				return true
			}
		}
	}
	return false
}

// given reports whether an argument of k depends on the outcome.
func (w *walk) given(k *ir.Call, s *state) bool {
	return slices.ContainsFunc(k.Args, func(arg ssa.Value) bool { return w.valueOf(arg, s).tells() })
}

func capturesOutcome(fn *ssa.Function, s *state) bool {
	return len(fn.FreeVars) > 0 && slices.ContainsFunc(slices.Collect(maps.Values(s.memory)), value.tells)
}

// inline walks the body of k with the values that this path gives it.
func (w *walk) inline(k *ir.Call, s *state) effect {
	entry := newState()
	for i, param := range k.Body.Params {
		if i < len(k.Args) {
			entry.set(param, w.valueOf(k.Args[i], s))
		}
	}
	if k.Body.Parent() != nil {
		entry.memory = maps.Clone(s.memory)
	}
	w.touched = true
	var buffers []naming.Place
	for _, check := range w.summarise(k.Body).Checks {
		if at, ok := w.PlaceAt(k, check.Buffer, s.bound); ok && w.isBuffer(at) {
			root := check.Buffer.Outer
			if root == nil {
				root = k.Body.Params[check.Buffer.Param]
			}
			buffers = append(buffers, naming.Place{Root: root, Path: check.Buffer.Path})
		}
	}
	return w.effectOf(k.Body, buffers, entry, w.depth+1)
}

// apply carries a helper's effect into its caller.
func (w *walk) apply(k *ir.Call, does effect, s *state) bool {
	if does.Reads && s.read == nil {
		s.read, s.readLate = k.At, s.tested || does.ReadsLate
	}
	s.learned = true
	s.tested = s.tested || does.Tests
	if does.Ends {
		w.stop(k.At, s)
		return false
	}
	s.handed = s.handed || does.Hands
	if !k.Used() && s.failing(k.At.Block()) && !w.idle(k) {
		s.handed = true
	}
	w.keep(k, does, s)
	if !k.Used() && does.verdict() >= 0 && !does.Hands {
		s.dropped = k
	}
	return true
}

// keep records the results and the stores of a call.
func (w *walk) keep(k *ir.Call, does effect, s *state) {
	for _, kept := range does.Stores {
		if at, ok := w.PlaceAt(k, kept.At, s.bound); ok {
			s.store(at, kept.Value)
			s.handed = s.handed || w.site != nil && kept.At.Outer != nil && at.Root.Parent() != w.fn
		}
	}
	if result := k.At.Value(); result != nil {
		s.setResults(result, does.Results)
	}
}
