package paths

import (
	"go/types"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/naming"
)

// holds reports whether p is the buffer, or something that holds it.
func (w *walk) holds(p naming.Place) bool {
	return slices.ContainsFunc(w.names, func(name naming.Place) bool {
		_, ok := name.Within(p)
		return ok
	})
}

// isBuffer reports whether p is the buffer, or a field of it such as its id.
func (w *walk) isBuffer(p naming.Place) bool {
	return slices.ContainsFunc(w.names, func(name naming.Place) bool {
		rest, ok := p.Within(name)
		return ok && !strings.Contains(rest, "[")
	})
}

// isSubscript reports whether the variable at address indexes one of the names.
func (w *walk) isSubscript(address ssa.Value) bool {
	if !ir.IsBasic(ir.Pointee(address.Type()), types.IsInteger) {
		return false
	}
	index := w.Spell(address, nil)
	return slices.ContainsFunc(w.names, func(name naming.Place) bool { return mentions(name.Path, index) })
}

// findDefinitions notes the values from which the buffer's names are made. When
// a loop computes one of them again, the names mean another buffer.
func (w *walk) findDefinitions(at ssa.Instruction) {
	w.defines = map[ssa.Value]bool{}
	if at == nil {
		return
	}
	for instr := range ir.Each[ssa.Instruction](w.fn) {
		v, ok := instr.(ssa.Value)
		if !ok || !ir.Precedes(instr, at) {
			continue
		}
		subscript := w.fn.Name() + "/" + v.Name()
		w.defines[v] = slices.ContainsFunc(w.names, func(name naming.Place) bool {
			return name.Root == v || mentions(name.Path, subscript)
		})
	}
}

// mentions reports whether a path has a subscript that uses the spelt value.
func mentions(path, spelt string) bool {
	for _, after := range strings.Split(path, spelt)[1:] {
		if after == "" || !unicode.IsLetter(rune(after[0])) && !unicode.IsDigit(rune(after[0])) && after[0] != '.' {
			return true
		}
	}
	return false
}

// findSweeps notes the loops, other than the wait's own, that go through a
// collection that holds the buffer. Such a loop is sure to meet the buffer, so
// the walk enters it and takes its first element to be the one that failed.
func (w *walk) findSweeps() {
	w.sweeps = map[*ssa.BasicBlock]ssa.Value{}
	for instr := range ir.Each[ssa.Instruction](w.fn) {
		collection, index := naming.Subscripted(instr)
		counter := naming.LoopCounter(index)
		if counter == nil || w.defines[counter] {
			continue
		}
		if w.holds(w.PlaceOf(collection).Then("[" + naming.AnyIndex + "]")) {
			w.sweeps[counter.(ssa.Instruction).Block()] = counter
		}
	}
}

// mustEnter reports whether the branch that ends block is the test before a
// sweep's first turn.
func (w *walk) mustEnter(block *ssa.BasicBlock, s *state) bool {
	const testedAbove = "rangeint.body" // "for i := range n" has no header block
	if body := block.Succs[0]; body.Comment == testedAbove && w.sweeps[body] != nil {
		return !body.Dominates(block)
	}
	counter := w.sweeps[block]
	return counter != nil && block.Comment != testedAbove && s.bound[counter].Path == naming.AnyIndex
}
