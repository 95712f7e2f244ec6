package paths

import (
	"fmt"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/waits"
	"github.com/sputter/sputter/analyzers/internal/rule"
)

// findBareWaits reports the waits in fn, checked or not, if it is neither the
// funnel nor the implementation of a wait.
func (c *checker) findBareWaits(fn *ssa.Function) {
	owner := ir.Outermost(fn)
	if len(c.Funnel) == 0 || c.Funnel.Has(owner.Object()) || c.implementsWait(owner) {
		return
	}
	for _, wait := range c.sitesIn(fn) {
		if wait.kind == bare {
			c.add(wait.pos, rule.BareWait, fmt.Sprintf("only %s may wait on a command buffer; call it instead", &c.Funnel))
		}
	}
}

// findPredecessors reports a buffer that fn commits and never checks, on a path
// where it waits for a later one. A queue runs its buffers in order, but the
// failure of one does not fail the next.
func (c *checker) findPredecessors(fn *ssa.Function) {
	if !c.Predecessors || len(c.sitesIn(fn)) == 0 {
		return
	}
	for at := range ir.Each[*ssa.Call](fn) {
		k := c.CallAt(at)
		sent, object := c.MessageOf(k)
		if sent != waits.Commit || !ir.IsHandle(object.Type()) && !ir.CanWait(object.Type()) {
			continue
		}
		w := c.walkFrom(&site{at: at, call: k, kind: committed, object: object, buffer: c.PlaceOf(object), pos: at.Pos()})
		if slices.ContainsFunc(w.flaws(), func(e ending) bool { return !e.running }) {
			c.add(at.Pos(), rule.UncheckedPredecessor, "only a later command buffer is waited for, and this one can fail by itself; keep it and test its status after that wait")
		}
	}
}
