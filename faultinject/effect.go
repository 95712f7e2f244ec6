package faultinject

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/trace"
)

// A fate is what the faults that fire on a command buffer make of it.
type fate struct {
	// runs is how many of its dispatches run.
	runs    int
	failure *Fault
	stall   *armed
	panics  bool
}

// applyFaults shows a recorded command buffer to every fault, and edits it as
// those that fire say. Each fault sees the dispatches as the engine encoded
// them, whatever the others do.
func (c *command) applyFaults() {
	c.fate = fate{runs: len(c.ops)}
	for _, a := range c.fire() {
		c.touch(a)
		if a.kind.apply != nil {
			a.kind.apply(c, a)
		}
	}
	c.touchSpoiled()
	if c.fate.runs < len(c.ops) {
		c.withhold(c.fate.runs)
	}
	slices.SortStableFunc(c.fills, func(a, b fill) int { return a.before - b.before })
	if failure := c.fate.failure; failure != nil {
		c.err = failure.MetalError()
		c.leaveResidue(failure.Residue, c.fate.runs)
	}
}

// fire counts the command buffer as a match of each fault that it can express,
// and returns those that fire. Their fills are then in c.fills.
func (c *command) fire() []*armed {
	var firing []*armed
	var matched, fired trace.Faults
	site := c.site()
	for _, a := range c.device.plan.armed {
		kept := len(c.fills)
		if !a.selects(site) || (a.kind.expresses != nil && !a.kind.expresses(c, a)) {
			continue
		}
		matched |= a.bit()
		if !a.count() {
			c.fills = c.fills[:kept]
			continue
		}
		fired |= a.bit()
		firing = append(firing, a)
	}
	c.record = c.device.witness.Commit(c.label, c.ops, matched, fired)
	return firing
}

func (c *command) site() *Site {
	site := &c.device.site
	*site = Site{Work: c.work}
	for i := range c.ops {
		if layer := c.ops[i].Layer; layer != device.NoLayer {
			if site.Layers.Len() == 0 {
				site.Layers.From = layer
			}
			site.Layers = device.Range{From: min(site.Layers.From, layer), To: max(site.Layers.To, layer+1)}
		}
	}
	// The working set is costly to find.
	if slices.ContainsFunc(c.device.plan.armed, func(a *armed) bool { return a.Kind == Memory }) {
		site.Memory = c.workingSet()
	}
	return site
}

func (c *command) has(wanted func(*device.Op) bool) bool {
	for i := range c.ops {
		if wanted(&c.ops[i]) {
			return true
		}
	}
	return false
}

// touch tells the witness which requests and pages a firing reaches: those of its
// fills or, if it has none, all of the command buffer's.
func (c *command) touch(a *armed) {
	filled := false
	for i := range c.fills {
		if f := &c.fills[i]; f.by == a {
			filled = true
			c.device.witness.Touch(f.request, a.bit())
			c.device.witness.Taint(&f.op, a.bit())
			if f.page != nil {
				c.device.witness.TaintPage(&f.page.record, a.bit())
			}
		}
	}
	if !filled {
		c.touchSpans(a.bit())
	}
}

func (c *command) touchSpans(faults trace.Faults) {
	for _, span := range c.label.Spans {
		c.device.witness.Touch(span.Request, faults)
	}
}

// withhold drops every dispatch from the one at index from.
func (c *command) withhold(from int) {
	for i := from; i < len(c.ops); i++ {
		c.withheld[i] = true
	}
	c.fills = slices.DeleteFunc(c.fills, func(f fill) bool { return f.before > from || from == 0 })
}

func hasRole(b device.Buffer, role device.Role) bool {
	wrapped, ok := b.(*buffer)
	return ok && wrapped.spec.Role == role
}

// bindings yields each buffer that a dispatch binds and whether it writes to
// it. A buffer may come more than once.
func (c *command) bindings(yield func(b *buffer, written bool) bool) {
	bind := func(b device.Buffer, written bool) bool {
		wrapped, ok := b.(*buffer)
		return !ok || yield(wrapped, written)
	}
	for i := range c.fills {
		if !bind(c.fills[i].op.Src.Buffer, false) {
			return
		}
	}
	for i := range c.ops {
		op := &c.ops[i]
		for _, v := range op.Views() {
			if !bind(v.Buffer, v == &op.Dst) {
				return
			}
		}
		first := min(op.PageRange().From, len(op.KV.Pages))
		for _, pages := range [][]device.Buffer{op.KV.Pages[first:], op.KV.Open} {
			for _, page := range pages {
				if !bind(page, op.Kind != device.Attention) {
					return
				}
			}
		}
	}
}

func (c *command) workingSet() Size {
	var size Size
	c.device.tallies++
	for b := range c.bindings {
		if b.tally != c.device.tallies {
			b.tally = c.device.tallies
			size += Size(b.spec.Size)
		}
	}
	return size
}
