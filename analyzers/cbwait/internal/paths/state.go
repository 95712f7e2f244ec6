package paths

import (
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/naming"
)

// A state is what is known at one point of one path.
type state struct {
	progress
	values map[ssa.Value]value
	tuples map[ssa.Value][]value
	memory map[naming.Place]value
	bound  naming.Bindings
}

// progress is how far a path has come in dealing with the failure.
type progress struct {
	running  bool            // the buffer may not have ended yet, so its status means nothing
	learned  bool            // the outcome has been read
	tested   bool            // a branch, here or in a helper, has depended on it
	handed   bool            // the failure has been stored, sent or passed on
	left     []naming.Place  // the places that no longer lead to the buffer
	lapped   bool            // a loop has come round to the wait again
	fork     *fork           // where the path last left the path of a success
	read     ssa.Instruction // the first read of results
	readLate bool            // that read came after a test
	dropped  *ir.Call        // a helper whose verdict was thrown away
}

func newState() *state {
	return &state{values: map[ssa.Value]value{}, tuples: map[ssa.Value][]value{}, memory: map[naming.Place]value{}, bound: naming.Bindings{}}
}

func (s *state) clone() *state {
	return &state{s.progress, maps.Clone(s.values), maps.Clone(s.tuples), maps.Clone(s.memory), maps.Clone(s.bound)}
}

// key is equal for states from which the rest of the walk is the same.
func (s *state) key() string {
	var facts []string
	for v, known := range s.values {
		facts = append(facts, fmt.Sprint(v.Name(), known))
	}
	for v, known := range s.tuples {
		facts = append(facts, fmt.Sprint(v.Name(), known))
	}
	for at, known := range s.memory {
		facts = append(facts, fmt.Sprintf("%p%s%v", at.Root, at.Path, known))
	}
	for v, at := range s.bound {
		facts = append(facts, fmt.Sprintf("%s=%p%s", v.Name(), at.Root, at.Path))
	}
	for _, at := range s.left {
		facts = append(facts, fmt.Sprintf("%p%s", at.Root, at.Path))
	}
	slices.Sort(facts)
	flags := []bool{s.running, s.learned, s.tested, s.handed, s.lapped, s.read != nil, s.readLate, s.dropped != nil}
	return fmt.Sprintf("%v%p%s", flags, s.fork, strings.Join(facts, ";"))
}

func (s *state) set(v ssa.Value, known value) {
	if known == (value{}) {
		delete(s.values, v)
	} else {
		s.values[v] = known
	}
}

// setResults records what a call returns.
func (s *state) setResults(call ssa.Value, results []value) {
	if len(results) == 1 {
		s.set(call, results[0])
	} else if len(results) > 1 {
		s.tuples[call] = results
	}
}

func (s *state) store(at naming.Place, known value) {
	maps.DeleteFunc(s.memory, func(old naming.Place, _ value) bool {
		_, inside := old.Within(at)
		return inside
	})
	if known != (value{}) {
		s.memory[at] = known
	}
}

// load returns what is at a place. Something that holds the outcome, or is part
// of something that does, is opaque.
func (s *state) load(at naming.Place) value {
	if known, ok := s.memory[at]; ok {
		return known
	}
	for other, known := range s.memory {
		_, inside := naming.AnyElement(other).Within(naming.AnyElement(at))
		_, around := at.Within(other)
		if known.tells() && (inside || around && known.Bad.Kind == ir.Unknown) {
			return opaque
		}
	}
	return value{}
}

// vacate notes that a place which led to the buffer has been assigned.
func (s *state) vacate(at naming.Place) {
	if !slices.Contains(s.left, at) {
		s.left = append(slices.Clip(s.left), at)
	}
}

func (s *state) restore(at naming.Place) {
	s.left = slices.DeleteFunc(slices.Clone(s.left), func(old naming.Place) bool { return old == at })
}

func (s *state) vacated(at naming.Place) bool {
	return slices.ContainsFunc(s.left, func(old naming.Place) bool {
		_, inside := at.Within(old)
		return inside && (at == old || old.Path != "")
	})
}

// failing reports whether only a failure leads to block.
func (s *state) failing(block *ssa.BasicBlock) bool { return s.fork != nil && s.fork.failing[block] }

// valueOf returns what is known of v on this path.
func (w *walk) valueOf(v ssa.Value, s *state) value {
	if known, ok := s.values[v]; ok {
		return known
	}
	switch v := v.(type) {
	case *ssa.Const:
		return always(ir.ConstantLevel(v))
	case *ssa.Alloc, *ssa.Slice, *ssa.MakeSlice:
		if held := s.load(w.Resolve(v, s.bound)); held.tells() {
			return opaque
		}
	}
	if w.isFailure(v, 0) || w.refersToBuffer(v, s) {
		return always(ir.NotZero)
	}
	return value{}
}

// refersToBuffer reports whether v leads to the buffer, and so is not nil.
func (w *walk) refersToBuffer(v ssa.Value, s *state) bool {
	if ir.IsHandle(v.Type()) {
		return w.isBuffer(w.Resolve(v, s.bound))
	}
	switch v.Type().Underlying().(type) {
	case *types.Pointer, *types.Interface, *types.Slice, *types.Map:
		return w.holds(w.Resolve(v, s.bound))
	}
	return false
}

// isFailure reports whether v is an error that is never nil.
func (c *checker) isFailure(v ssa.Value, depth int) bool {
	if depth > 3 || !ir.IsError(v.Type()) {
		return false
	}
	switch v := v.(type) {
	case *ssa.Alloc:
		return true
	case *ssa.MakeInterface:
		_, pointer := v.X.Type().Underlying().(*types.Pointer)
		return !pointer || c.isFailure(v.X, depth)
	case *ssa.UnOp:
		global, ok := v.X.(*ssa.Global)
		return ok && sentinelName.MatchString(global.Name())
	case *ssa.Call:
		k := c.CallAt(v)
		if k.Body == nil {
			// Code returns ctx.Err() once it has seen that the context is done.
			return makerName.MatchString(k.Name) || k.Is("context", "Err", "Cause") && !comparedWithNil(v) && v.Block().Index > 0
		}
		for exit := range ir.Each[*ssa.Return](k.Body) {
			if !c.isFailure(exit.Results[0], depth+1) {
				return false
			}
		}
		return true
	}
	return false
}

func comparedWithNil(v ssa.Value) bool {
	return slices.ContainsFunc(ir.Referrers(v), func(use ssa.Instruction) bool {
		test, ok := use.(*ssa.BinOp)
		return ok && ir.ConstantLevel(test.Y) == ir.Zero
	})
}

// assume records that v is at the given level, and what follows from that.
// Without it, a path could take "if err != nil" and then return a nil err.
func (w *walk) assume(v ssa.Value, is ir.Level, s *state, rememberFlags bool) {
	known := w.valueOf(v, s)
	if known.Bad.Kind != ir.Unknown {
		return
	}
	known.Bad = is
	if !known.Derived {
		known.Good = is
	}
	s.set(v, known)
	switch v := v.(type) {
	case *ssa.UnOp:
		if v.Op == token.NOT {
			w.assume(v.X, is.Not(), s, rememberFlags)
		} else if v.Op == token.MUL && (rememberFlags || ir.IsError(v.Type())) {
			s.memory[w.Resolve(v.X, s.bound)] = known
		}
	case *ssa.BinOp:
		other := ir.ConstantLevel(v.Y)
		if v.Op != token.EQL && v.Op != token.NEQ || other.Kind != ir.Exact {
			return
		}
		if equal := is.IsSet() == (v.Op == token.EQL); equal {
			w.assume(v.X, other, s, rememberFlags)
		} else if other == ir.Zero {
			w.assume(v.X, ir.NotZero, s, rememberFlags)
		}
	}
}

// assumeArrival records the conditions that hold whenever block is reached.
func (w *walk) assumeArrival(block *ssa.BasicBlock, s *state) {
	for ; block.Idom() != nil; block = block.Idom() {
		above := block.Idom()
		if branch, ok := above.Instrs[len(above.Instrs)-1].(*ssa.If); ok && len(block.Preds) == 1 {
			w.assume(branch.Cond, ir.Truth(above.Succs[0] == block), s, true)
		}
	}
	maps.DeleteFunc(s.memory, func(at naming.Place, _ value) bool { return w.storedTo(at) })
}

// storedTo reports whether the function assigns to a place anywhere.
func (w *walk) storedTo(at naming.Place) bool {
	for store := range ir.Each[*ssa.Store](w.fn) {
		if w.PlaceOf(store.Addr) == at {
			return true
		}
	}
	return false
}

// forgetDead drops values that nothing from block onwards uses, so that paths
// which differ only in them are walked once.
func (w *walk) forgetDead(block *ssa.BasicBlock, s *state) {
	ahead := w.Reach(block)
	dead := func(v ssa.Value) bool {
		if def, ok := v.(ssa.Instruction); ok && !def.Block().Dominates(block) {
			return true
		}
		return !slices.ContainsFunc(ir.Referrers(v), func(use ssa.Instruction) bool {
			def, _ := v.(ssa.Instruction)
			// A use beside the definition is reached only by defining v anew.
			renewed := def != nil && use.Block() == def.Block() && def.Block() != block && !ir.IsPhi(use)
			return ahead[use.Block()] && !renewed
		})
	}
	maps.DeleteFunc(s.values, func(v ssa.Value, _ value) bool { return dead(v) })
	maps.DeleteFunc(s.tuples, func(v ssa.Value, _ []value) bool { return dead(v) })
	maps.DeleteFunc(s.memory, func(at naming.Place, _ value) bool {
		array, ok := at.Root.(*ssa.Alloc)
		return ok && array.Comment == "varargs" && array.Parent() == w.fn
	})
}
