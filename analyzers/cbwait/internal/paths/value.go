package paths

import (
	"go/types"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/waits"
)

// A value is what an expression comes to if the command buffer completed, and
// if it failed.
type value struct {
	Good, Bad ir.Level
	Derived   bool // it depends on the outcome
}

var (
	// opaque depends on the outcome in a way that the analyzer cannot compute.
	opaque = value{Derived: true}
	// failure is the buffer's error.
	failure = value{Good: ir.Zero, Bad: ir.NotZero, Derived: true}
)

func always(l ir.Level) value { return value{Good: l, Bad: l} }

// tells reports whether the value may tell a failure from a success.
func (v value) tells() bool { return v.Derived && (v.Bad.Kind != ir.Exact || v.Bad != v.Good) }

func (v value) join(other value) value {
	return value{v.Good.Join(other.Good), v.Bad.Join(other.Bad), v.Derived && other.Derived}
}

// outcomeAs returns the buffer's outcome as a status or an error of type t.
func outcomeAs(asked waits.Message, t types.Type) value {
	if asked == waits.Error || ir.IsError(t) {
		return failure
	}
	good, bad := ir.StatusConstant(t, ir.CompletedName), ir.StatusConstant(t, ir.FailedName)
	switch {
	case good != nil && bad != nil:
		return value{ir.LevelOf(good.Val()), ir.LevelOf(bad.Val()), true}
	case good != nil && ir.LevelOf(good.Val()) != ir.Exactly(ir.MetalCompleted):
		return value{ir.LevelOf(good.Val()), ir.Exactly(ir.LevelOf(good.Val()).N + 1), true}
	case ir.IsBasic(t, types.IsInteger) || ir.IsHandle(t):
		return value{ir.Exactly(ir.MetalCompleted), ir.Exactly(ir.MetalError), true}
	}
	return opaque
}
