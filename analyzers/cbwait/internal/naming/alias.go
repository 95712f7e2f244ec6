package naming

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// Aliases returns the places at which fn can find the buffer that is at first
// when the instruction at runs.
func (c *Namer) Aliases(fn *ssa.Function, first Place, at ssa.Instruction) []Place {
	const limit = 16
	names := []Place{first}
	add := func(p Place) {
		if !slices.Contains(names, p) && len(names) < limit {
			names = append(names, p)
		}
	}
	for i := range limit {
		if i == len(names) {
			break
		}
		name := names[i]
		add(AnyElement(name))
		for instr := range ir.Each[ssa.Instruction](fn) {
			for _, copied := range c.copies(instr) {
				if rest, ok := name.Within(copied.from); ok && !c.overwritten(instr, copied.to, at) {
					add(copied.to.Then(rest))
				}
				if rest, ok := name.Within(copied.to); ok && i == 0 && at != nil && ir.Precedes(instr, at) && !c.overwritten(instr, copied.to, at) {
					add(copied.from.Then(rest))
				}
			}
		}
	}
	return names
}

type copying struct{ from, to Place }

// copies lists the objects that an instruction puts in a second place.
func (c *Namer) copies(instr ssa.Instruction) []copying {
	switch instr := instr.(type) {
	case *ssa.Store:
		if _, constant := instr.Val.(*ssa.Const); !constant {
			return []copying{{c.PlaceOf(instr.Val), c.PlaceOf(instr.Addr)}}
		}
	case *ssa.MapUpdate:
		return []copying{{c.PlaceOf(instr.Value), c.PlaceOf(instr.Map).Then("[" + c.Spell(instr.Key, nil) + "]")}}
	case *ssa.Call:
		if args := ir.BuiltinArgs(instr, "append"); len(args) == 2 {
			const element = "[" + AnyIndex + "]"
			return []copying{{c.PlaceOf(args[1]).Then(element), c.PlaceOf(instr).Then(element)}}
		}
	}
	return nil
}

// overwritten reports whether target is assigned again between two instructions.
func (c *Namer) overwritten(first ssa.Instruction, target Place, last ssa.Instruction) bool {
	if last == nil {
		return false
	}
	for store := range ir.Each[*ssa.Store](last.Parent()) {
		if ir.Precedes(first, store) && ir.Precedes(store, last) && c.PlaceOf(store.Addr) == target {
			return true
		}
	}
	return false
}

// AnyElement rewrites the last subscript of p as anyIndex.
func AnyElement(p Place) Place {
	end := strings.LastIndexByte(p.Path, ']')
	depth := 0
	for i := end; i >= 0; i-- {
		switch p.Path[i] {
		case ']':
			depth++
		case '[':
			if depth--; depth == 0 {
				return Place{p.Root, p.Path[:i+1] + AnyIndex + p.Path[end:]}
			}
		}
	}
	return p
}

// Listed returns the buffers in the literal list of which p is an element, as
// in waitAll(a, b), or nil.
func (c *Namer) Listed(p Place) []Place {
	var members []Place
	if rest, ok := strings.CutPrefix(p.Path, "["+AnyIndex+"]"); ok {
		for _, element := range ir.Elements(p.Root) {
			members = append(members, c.PlaceOf(element).Then(rest))
		}
	}
	return members
}
