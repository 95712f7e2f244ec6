package naming

import (
	"go/token"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// LoopCounter returns the value that steps a loop through a whole collection,
// if index is that loop's subscript: a φ-node, or a map's iterator.
func LoopCounter(index ssa.Value) ssa.Value {
	switch index := index.(type) {
	case *ssa.Next:
		return index
	case *ssa.Extract:
		if next, ok := index.Tuple.(*ssa.Next); ok && index.Index == 1 {
			return next
		}
	case *ssa.BinOp:
		if phi, ok := index.X.(*ssa.Phi); ok && phi.Comment == "rangeindex" {
			return phi
		}
	case *ssa.Phi:
		if slices.ContainsFunc(index.Edges, func(edge ssa.Value) bool { return stepsBy(edge, index) }) &&
			!slices.ContainsFunc(index.Edges, skipsFirst) {
			return index
		}
	}
	return nil
}

func stepsBy(next ssa.Value, counter *ssa.Phi) bool {
	step, ok := next.(*ssa.BinOp)
	return ok && step.X == counter && (step.Op == token.ADD || step.Op == token.SUB) && ir.ConstantLevel(step.Y) == ir.Exactly(1)
}

func skipsFirst(start ssa.Value) bool {
	first := ir.ConstantLevel(start)
	return first.Kind == ir.Exact && first.N > 0
}

// Subscripted returns the collection and the index of an element access.
func Subscripted(instr ssa.Instruction) (collection, index ssa.Value) {
	switch instr := instr.(type) {
	case *ssa.Index:
		return instr.X, instr.Index
	case *ssa.IndexAddr:
		return instr.X, instr.Index
	case *ssa.Lookup:
		return instr.X, instr.Index
	case *ssa.Next:
		return instr.Iter.(*ssa.Range).X, instr
	}
	return nil, nil
}

// EveryTurn binds each loop counter of fn to anyIndex.
func EveryTurn(fn *ssa.Function) Bindings {
	bound := Bindings{}
	for instr := range ir.Each[ssa.Instruction](fn) {
		if _, index := Subscripted(instr); index != nil {
			if counter := LoopCounter(index); counter != nil {
				bound[counter] = Place{counter, AnyIndex}
			}
		}
	}
	return bound
}
