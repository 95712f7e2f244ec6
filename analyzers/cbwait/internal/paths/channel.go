package paths

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// send notes a value leaving on a channel. A send that only a failure makes is a
// signal in itself. Any other reports nothing if its value is thrown away.
func (w *walk) send(at ssa.Instruction, channel, v ssa.Value, s *state) {
	made, local := ir.Definition(channel).(*ssa.MakeChan)
	if s.failing(at.Block()) || !local || mayBeHeard(made) {
		w.deliver(at, v, s)
	}
}

// mayBeHeard reports whether anything can use what is sent on a channel. The
// value is the channel, or a variable that holds it.
func mayBeHeard(channel ssa.Value) bool {
	return slices.ContainsFunc(ir.Referrers(channel), func(use ssa.Instruction) bool {
		switch use := use.(type) {
		case *ssa.Send:
			return use.X == channel
		case *ssa.Select:
			return selectHears(use, channel)
		case *ssa.Store:
			variable, local := use.Addr.(*ssa.Alloc)
			return use.Addr != channel && (!local || mayBeHeard(variable))
		case *ssa.MakeClosure:
			return mayBeHeard(use.Fn.(*ssa.Function).FreeVars[slices.Index(use.Bindings, channel)])
		case *ssa.UnOp:
			if use.Op != token.ARROW {
				return mayBeHeard(use)
			}
			return use.CommaOk && partUsed(use, 0) || !use.CommaOk && len(ir.Referrers(use)) > 0
		case ssa.CallInstruction:
			builtin, ok := use.Common().Value.(*ssa.Builtin)
			return !ok || builtin.Name() != "close"
		}
		return true
	})
}

func selectHears(choice *ssa.Select, channel ssa.Value) bool {
	received := 2 // the values follow the chosen index and the ok flag
	for _, arm := range choice.States {
		if arm.Dir == types.SendOnly {
			if arm.Send == channel {
				return true
			}
			continue
		}
		if arm.Chan == channel && partUsed(choice, received) {
			return true
		}
		received++
	}
	return false
}

func partUsed(tuple ssa.Value, index int) bool {
	return slices.ContainsFunc(ir.Referrers(tuple), func(use ssa.Instruction) bool {
		part, ok := use.(*ssa.Extract)
		return ok && part.Index == index && len(ir.Referrers(part)) > 0
	})
}
