package witness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/trace"
)

// A Command is the notes on one committed command buffer.
type Command struct {
	label device.Label
	event int
	// ended numbers it among those that have ended, from 1.
	ended  int
	failed bool
	// yields says that it computes logits, and repeats that it is an audit's second
	// run of them, from which no token comes.
	yields, repeats bool
}

// Commit notes a command buffer as the engine encoded it.
func (w *Witness) Commit(label device.Label, ops []device.Op, matched, fired trace.Faults) *Command {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	label.Spans = slices.Clone(label.Spans)
	c := &Command{label: label, event: len(w.events)}
	e := trace.Event{
		Kind: "command", Label: label, Dispatches: len(ops), Request: device.NoRequest,
		Matched: matched.Indexes(), Fired: fired.Indexes(),
	}
	for _, span := range label.Spans {
		r := w.request(span.Request)
		r.warm = r.warm || (r.reach == 0 && span.Pos > 0)
		r.reach = max(r.reach, span.Pos+span.Rows)
	}
	if len(label.Spans) == 1 {
		e.Request = label.Spans[0].Request
	}
	for i := range ops {
		op := &ops[i]
		switch {
		case op.Layer == device.NoLayer:
		case e.Layers.Len() == 0:
			e.Layers = device.Range{From: op.Layer, To: op.Layer + 1}
		default:
			e.Layers.To = max(e.Layers.To, op.Layer+1)
		}
		if op.Kind == device.Store {
			forgetTaint(op)
		} else if isResult(&op.Dst) {
			c.yields = c.yields || op.Kind == device.MatMul
			dst, bytes := recordOf(op.Dst.Buffer), device.Range{From: op.Dst.Offset, To: op.Dst.Offset + op.Dst.Size()}
			dst.forget(bytes)
			dst.writes = append(dst.writes, write{bytes, c})
		}
	}
	c.repeats, w.latest = w.repeats(c), c
	w.log(e)
	return c
}

// repeats reports whether c computes the same logits as the command buffer just
// before it, which the host has not waited for. A retry would have.
func (w *Witness) repeats(c *Command) bool {
	first := w.latest
	return first != nil && first.event == c.event-1 && first.yields && c.yields && !first.repeats &&
		(first.ended == 0 || first.ended > w.seen) && slices.Equal(first.label.Spans, c.label.Spans)
}

// Hold notes that a command buffer is stalled, or waits behind one that is.
func (w *Witness) Hold(c *Command) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events[c.event].Outcome = "stalled"
}

// Hang notes a wait on a held command buffer that nothing would have ended.
func (w *Witness) Hang(c *Command) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	note(&w.findings.Hang, "%v stalled, and the host waited for it with no deadline", c.label)
}

// Seen notes that the host knows that a command buffer has ended.
func (w *Witness) Seen(c *Command) {
	if w == nil || c == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = max(w.seen, c.ended)
}

// End notes how a command buffer ended. The engine is told outcome, and the
// device itself said genuine.
func (w *Witness) End(c *Command, ops []device.Op, withheld []bool, outcome, genuine error) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended++
	c.ended, c.failed = w.ended, outcome != nil

	reached := len(ops)
	if genuine != nil {
		reached = w.blame(c, ops, withheld, genuine)
	}
	e := &w.events[c.event]
	for i := range ops {
		ran := i < reached && !withheld[i]
		if ran && e.Ran < e.Dispatches { // a fault may have cut one in parts
			e.Ran++
		}
		w.follow(c, &ops[i], ran)
	}
	if e.Outcome != "" {
		e.Outcome += ", then "
	}
	e.Outcome += describe(outcome)
}

func describe(outcome error) string {
	if outcome == nil {
		return "completed"
	}
	if failure, ok := errors.AsType[*device.Error](outcome); ok {
		return fmt.Sprintf("error code %d", failure.Code)
	}
	return "error"
}

// blame finds the dispatch at which the device really failed, and returns how
// many came before it. If it cannot tell, none is taken to have run.
func (w *Witness) blame(c *Command, ops []device.Op, withheld []bool, genuine error) int {
	if failure, ok := errors.AsType[*device.Error](genuine); !ok || failure.Code != device.CodePageFault {
		return 0
	}
	for i := range ops {
		op := &ops[i]
		if withheld[i] {
			continue
		}
		if !op.InBounds() {
			note(&w.findings.Overrun, "%v page-faulted: its %v op reaches past the end of a buffer", c.label, op.Kind)
			return i
		}
		if id, bad := badID(op); bad {
			note(&w.findings.BadID, "%v looked up token id %d, outside the vocabulary of %d", c.label, id, op.Arg.Rows)
			return i
		}
	}
	note(&w.findings.Overrun, "%v page-faulted", c.label)
	return 0
}

func badID(op *device.Op) (id int32, bad bool) {
	if op.Kind != device.Embed {
		return 0, false
	}
	ids := make([]byte, op.Src.Size())
	if op.Src.Buffer.Inspect(op.Src.Offset, ids) != nil {
		return 0, false
	}
	for word := range slices.Chunk(ids, 4) {
		if id := int32(binary.LittleEndian.Uint32(word)); id < 0 || int(id) >= op.Arg.Rows {
			return id, true
		}
	}
	return 0, false
}
