package paths

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// An ending is one path's last word on the failure.
type ending struct {
	*state
	at      ssa.Instruction
	results []value // nil unless the path returns
	stopped bool    // the path goes no further: a panic, an exit, a retry
	told    bool    // the failure leaves by a different way than a success
}

func (e ending) flawed() bool { return !e.told || e.read != nil }

func (w *walk) stop(at ssa.Instruction, s *state) {
	excuseDiagnosis(s)
	w.endings = append(w.endings, ending{state: s, at: at, stopped: true, told: true})
}

// excuseDiagnosis forgets a read that only a failure makes. Call it on a path that
// reports the failure, where such a read serves the message.
func excuseDiagnosis(s *state) {
	if s.read != nil && s.failing(s.read.Block()) {
		s.read = nil
	}
}

// exit ends a path at a call that does not return.
func (w *walk) exit(k *ir.Call, s *state) {
	if k.Is("os", "Exit") && w.valueOf(k.Args[0], s).Bad == ir.Zero {
		w.endings = append(w.endings, ending{state: s, at: k.At, stopped: true, told: s.handed})
		return
	}
	if k.Is("log", "Panic", "Panicf", "Panicln") {
		w.panics(k.At, s)
		return
	}
	w.stop(k.At, s)
}

// leftQuietly reports whether a path with nothing to return dealt with the
// failure, by passing it on or by leaving out the work that follows a success.
func leftQuietly(s *state) bool { return s.handed || s.fork != nil && s.fork.skips }

// comesRound handles a loop's return to the wait, and reports whether the path
// goes on. It does while something may yet deal with this turn's failure.
func (w *walk) comesRound(s *state) bool {
	if w.site.deferred() {
		return true
	}
	if s.failing(w.site.at.Block()) {
		w.stop(w.site.at, s) // a retry
		return false
	}
	s.lapped = true
	canReturn := false
	for exit := range ir.Each[*ssa.Return](w.fn) {
		canReturn = canReturn || w.Reach(w.site.at.Block())[exit.Block()] && !w.alwaysFails(exit)
	}
	if canReturn || w.site.kind == committed || len(w.sweeps) > 0 {
		return true
	}
	w.endings = append(w.endings, ending{state: s, at: w.site.at, told: leftQuietly(s)})
	return false
}

// alwaysFails reports whether a return statement's error is never nil.
func (w *walk) alwaysFails(exit *ssa.Return) bool {
	i := ir.ErrorResult(w.fn.Signature.Results())
	if i < 0 {
		return false
	}
	arrival := newState()
	w.assumeArrival(exit.Block(), arrival)
	return w.valueOf(exit.Results[i], arrival).Bad.IsSet()
}

// returns ends a path at a return statement.
func (w *walk) returns(exit *ssa.Return, s *state) {
	end := ending{state: s, at: exit, results: make([]value, len(exit.Results))}
	for i, result := range exit.Results {
		known := w.valueOf(result, s)
		w.touched = w.touched || known.Derived
		if s.failing(exit.Block()) && w.differsOnSuccess(i, result, s) {
			known = s.fork.mark(result, known)
		}
		end.results[i] = known
	}
	end.told = s.handed || w.resultsTell(exit, end.results) || w.failedAnyway(s)
	if i := ir.ErrorResult(w.fn.Signature.Results()); i >= 0 && len(end.results) == 1 && end.results[i].Bad.IsSet() {
		excuseDiagnosis(s)
	} else if i < 0 && !end.told {
		end.told = leftQuietly(s) && (len(exit.Results) == 0 || s.failing(exit.Block()))
	}
	w.endings = append(w.endings, end)
}

// differsOnSuccess reports whether a success can return something else.
func (w *walk) differsOnSuccess(i int, result ssa.Value, s *state) bool {
	for other := range ir.Each[*ssa.Return](w.fn) {
		if !s.failing(other.Block()) && w.Reach(s.fork.edge.from)[other.Block()] && !ir.SameValue(other.Results[i], result) {
			return true
		}
	}
	return ir.IsError(result.Type())
}

// resultsTell reports whether a caller can see from the results that all is not
// well. Beside a nil error, a zero does not tell it.
func (w *walk) resultsTell(exit *ssa.Return, results []value) bool {
	errorAt := ir.ErrorResult(w.fn.Signature.Results())
	for i, known := range results {
		flag := ir.IsBasic(exit.Results[i].Type(), types.IsBoolean)
		switch {
		case i == errorAt:
			if known.Bad.IsSet() || known == opaque {
				return true
			}
		case known.tells():
			if known.Bad.Kind == ir.Unknown && known.Good.Kind == ir.Exact {
				continue // it tells of some failures only
			}
			if errorAt < 0 || flag || known.Bad != ir.Zero {
				return true
			}
		case flag && i > 0 && i == len(results)-1 && known.Bad == ir.Zero:
			return true // "return nil, false" claims no success
		}
	}
	return false
}

// failedAnyway reports whether the path has seen an earlier error in a variable
// or field that outlives it, as in "if s.err == nil { s.err = cb.Err() }".
func (w *walk) failedAnyway(s *state) bool {
	for load := range ir.Each[*ssa.UnOp](w.fn) {
		if ir.IsError(load.Type()) && ir.Outlasts(load.X) && w.storedTo(w.PlaceOf(load.X)) &&
			s.memory[w.Resolve(load.X, s.bound)].Bad.IsSet() {
			return true
		}
	}
	return false
}

// reconcile accepts a path that returns just what a failure does, such as false
// or -1, though for a reason of its own.
func (w *walk) reconcile() {
	for i, end := range w.endings {
		if end.told || len(end.results) != 1 || end.results[0].Bad.Kind != ir.Exact {
			continue
		}
		for _, other := range w.endings {
			if other.told && len(other.results) == 1 && other.results[0].tells() && other.results[0].Bad == end.results[0].Bad && !end.learned {
				w.endings[i].told, w.endings[i].results = true, other.results
			}
		}
	}
}

func (w *walk) flaws() []ending {
	return slices.DeleteFunc(slices.Clone(w.endings), func(e ending) bool { return !e.flawed() })
}

// panics ends a path at a panic, unless the function swallows it. Then it returns
// its results as they stand.
func (w *walk) panics(at ssa.Instruction, s *state) {
	if ir.ErrorResult(w.fn.Signature.Results()) >= 0 && w.swallowsPanic(at) {
		w.follow(w.fn.Recover, 0, s)
	} else {
		w.stop(at, s)
	}
}

// swallowsPanic reports whether a pending deferred call recovers, and no deferred
// call does anything that could report the panic.
func (w *walk) swallowsPanic(at ssa.Instruction) bool {
	recovered := false
	for deferred := range ir.Each[*ssa.Defer](w.fn) {
		k := w.CallAt(deferred)
		if k.Body == nil {
			if !w.idle(k) {
				return false
			}
			continue
		}
		if slices.ContainsFunc(slices.Collect(ir.Each[ssa.Instruction](k.Body)), w.acts) {
			return false
		}
		recovered = recovered || ir.Precedes(deferred, at) && recovers(k.Body)
	}
	return recovered
}

func recovers(fn *ssa.Function) bool {
	for at := range ir.Each[*ssa.Call](fn) {
		if builtin, ok := at.Call.Value.(*ssa.Builtin); ok && builtin.Name() == "recover" {
			return true
		}
	}
	return false
}
