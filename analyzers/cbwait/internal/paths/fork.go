package paths

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/waits"
)

// A fork is an edge that a failure takes and a success does not.
type fork struct {
	edge    edge
	failing ir.BlockSet // the blocks that only the failure reaches
	skips   bool        // a success goes on to work that the failure leaves out
}

func (w *walk) forkAt(e edge) *fork {
	if known := w.forks[e]; known != nil {
		return known
	}
	other := e.from.Succs[0]
	if other == e.to {
		other = e.from.Succs[1]
	}
	// The next turn of a loop is about another buffer.
	open := func(from, _ *ssa.BasicBlock) bool {
		return from != e.from && (w.site == nil || from != w.site.at.Block()) && !w.endsIn(from)
	}
	// In "if failed || other", the arm is still the failure's.
	sameTest := ir.Flood(other, func(from, to *ssa.BasicBlock) bool { return continuesTest(from) && continuesTest(to) })
	good := ir.Flood(other, func(from, to *ssa.BasicBlock) bool {
		return open(from, to) && (to != e.to || !sameTest[from] || !continuesTest(from))
	})
	bad := ir.Flood(e.to, open)

	f := &fork{edge: e, failing: ir.BlockSet{}}
	for block := range bad {
		f.failing[block] = !good[block]
	}
	for block := range good {
		f.skips = f.skips || !bad[block] && slices.ContainsFunc(block.Instrs, w.works)
	}
	w.forks[e] = f
	return f
}

// continuesTest reports whether block evaluates a later operand of && or ||, or
// a later value of a switch.
func continuesTest(block *ssa.BasicBlock) bool {
	_, tests := block.Instrs[len(block.Instrs)-1].(*ssa.If)
	return tests && (strings.HasPrefix(block.Comment, "cond.") || block.Comment == "switch.next")
}

func (w *walk) works(instr ssa.Instruction) bool {
	if at, ok := instr.(*ssa.Call); ok {
		if sent, _ := w.MessageOf(w.CallAt(at)); sent == waits.Status || sent == waits.Error {
			return false
		}
	}
	return w.acts(instr) && !w.endsAt(instr) || w.reads(instr)
}

// mark returns what is known of v, given that only a failure chooses it: the
// false in "if failed { ok = false }" tells of the outcome as the status does.
func (f *fork) mark(v ssa.Value, known value) value {
	def, _ := v.(ssa.Instruction)
	fresh := def != nil && f.failing[def.Block()]
	switch {
	case ir.IsError(v.Type()):
		if known.Bad == ir.Zero {
			return known
		}
		return failure
	case ir.IsBasic(v.Type(), types.IsBoolean):
		if known.Bad.Kind == ir.Unknown {
			return known
		}
		return value{known.Bad.Not(), known.Bad, true}
	case known.tells():
		return known
	case fresh && (ir.Increments(v) || ir.BuiltinArgs(v, "append") != nil):
		return failure
	case fresh || ir.ConstantLevel(v).Kind == ir.Exact:
		return value{Bad: known.Bad, Derived: true}
	}
	return known
}
