package ir

import (
	"go/token"
	"iter"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A BlockSet is a set of basic blocks.
type BlockSet map[*ssa.BasicBlock]bool

func withLiterals(fn *ssa.Function) []*ssa.Function {
	all := []*ssa.Function{fn}
	for _, literal := range fn.AnonFuncs {
		all = append(all, withLiterals(literal)...)
	}
	return all
}

// Each yields the instructions of type T in the functions.
func Each[T ssa.Instruction](functions ...*ssa.Function) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, fn := range functions {
			for _, block := range fn.Blocks {
				for _, instr := range block.Instrs {
					if match, ok := instr.(T); ok && !yield(match) {
						return
					}
				}
			}
		}
	}
}

// Referrers lists the instructions that use v.
func Referrers(v ssa.Value) []ssa.Instruction {
	if list := v.Referrers(); list != nil {
		return *list
	}
	return nil
}

// IndexIn returns the position of instr in its block.
func IndexIn(instr ssa.Instruction) int { return slices.Index(instr.Block().Instrs, instr) }

// Precedes reports whether a runs before b on every path to b.
func Precedes(a, b ssa.Instruction) bool {
	if a.Block() == b.Block() {
		return IndexIn(a) < IndexIn(b)
	}
	return a.Parent() == b.Parent() && a.Block().Dominates(b.Block())
}

// Flood returns start and the blocks that it leads to over the open edges.
func Flood(start *ssa.BasicBlock, open func(from, to *ssa.BasicBlock) bool) BlockSet {
	found := BlockSet{start: true}
	for queue := []*ssa.BasicBlock{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range queue[0].Succs {
			if !found[next] && open(queue[0], next) {
				found[next] = true
				queue = append(queue, next)
			}
		}
	}
	return found
}

// Reach returns start and every block that it leads to.
func (c *Package) Reach(start *ssa.BasicBlock) BlockSet {
	if c.reachable[start] == nil {
		c.reachable[start] = Flood(start, func(_, _ *ssa.BasicBlock) bool { return true })
	}
	return c.reachable[start]
}

// ClosureOf returns the instruction that binds a function literal's variables.
func ClosureOf(literal *ssa.Function) *ssa.MakeClosure {
	for _, use := range Referrers(literal) {
		if closure, ok := use.(*ssa.MakeClosure); ok {
			return closure
		}
	}
	return nil
}

// Captured returns the variable of the enclosing function that v stands for.
func Captured(v *ssa.FreeVar) ssa.Value {
	if closure := ClosureOf(v.Parent()); closure != nil {
		return closure.Bindings[slices.Index(v.Parent().FreeVars, v)]
	}
	return nil
}

// Assignments lists the stores to a variable, those in closures included.
func Assignments(variable ssa.Value) []*ssa.Store {
	var stores []*ssa.Store
	for _, use := range Referrers(variable) {
		switch use := use.(type) {
		case *ssa.Store:
			if use.Addr == variable {
				stores = append(stores, use)
			}
		case *ssa.MakeClosure:
			literal := use.Fn.(*ssa.Function)
			stores = append(stores, Assignments(literal.FreeVars[slices.Index(use.Bindings, variable)])...)
		}
	}
	return stores
}

// Unconverted strips the operations that change a value's type and no more.
func Unconverted(v ssa.Value) ssa.Value {
	for {
		switch op := v.(type) {
		case *ssa.ChangeType:
			v = op.X
		case *ssa.Convert:
			v = op.X
		case *ssa.MultiConvert:
			v = op.X
		case *ssa.MakeInterface:
			v = op.X
		case *ssa.ChangeInterface:
			v = op.X
		default:
			return v
		}
	}
}

// Elements returns what was put in a slice literal or a variadic argument.
func Elements(v ssa.Value) []ssa.Value {
	if slice, ok := v.(*ssa.Slice); ok {
		v = slice.X
	}
	array, ok := v.(*ssa.Alloc)
	if !ok {
		return nil
	}
	var values []ssa.Value
	for _, use := range Referrers(array) {
		if slot, ok := use.(*ssa.IndexAddr); ok {
			for _, store := range Assignments(slot) {
				values = append(values, store.Val)
			}
		}
	}
	return values
}

// BuiltinArgs returns the arguments, if v is a call of the named builtin.
func BuiltinArgs(v ssa.Value, name string) []ssa.Value {
	if result, ok := v.(*ssa.Call); ok {
		if builtin, ok := result.Call.Value.(*ssa.Builtin); ok && builtin.Name() == name {
			return result.Call.Args
		}
	}
	return nil
}

// SameValue reports whether a and b are one value, or equal constants.
func SameValue(a, b ssa.Value) bool {
	_, constA := a.(*ssa.Const)
	_, constB := b.(*ssa.Const)
	return a == b || constA && constB && a.Name() == b.Name()
}

// Outermost returns the declared function that holds fn.
func Outermost(fn *ssa.Function) *ssa.Function {
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	return fn
}

// IsPhi reports whether instr is a φ-node.
func IsPhi(instr ssa.Instruction) bool {
	_, ok := instr.(*ssa.Phi)
	return ok
}

// Increments reports whether v is something plus one.
func Increments(v ssa.Value) bool {
	sum, ok := v.(*ssa.BinOp)
	return ok && sum.Op == token.ADD && ConstantLevel(sum.Y) == Exactly(1)
}

// Outlasts reports whether a store to address can be seen outside the function.
func Outlasts(address ssa.Value) bool {
	switch address := address.(type) {
	case *ssa.Alloc:
		return false
	case *ssa.FieldAddr:
		return Outlasts(address.X)
	case *ssa.IndexAddr:
		return Outlasts(address.X)
	case *ssa.Slice:
		return Outlasts(address.X)
	case *ssa.MakeSlice:
		return false
	}
	return true
}
