package witness

import (
	"encoding/binary"
	"hash/maphash"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/trace"
)

// none is the gap of a pass that read only stored positions.
const none = math.MaxInt

func sound(p trace.Pass) bool { return p.Ran && !p.Holed && !p.Unloaded && p.Flaw == "" }

// Pass is the pass that a request's token after this position came from.
func (w *Witness) Pass(request, position int) trace.Pass {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.request(request).passes[position]
}

// Pinned notes that a request's session holds only a pin of n positions. Its passes
// past that were of an older pin, and none of its tokens comes from them.
func (w *Witness) Pinned(request, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.request(request).passes, func(position int, _ trace.Pass) bool { return position >= n })
}

// follow notes what one dispatch did, or would have done.
func (w *Witness) follow(c *Command, op *device.Op, ran bool) {
	switch {
	case op.Kind == device.Store:
		store(op, ran)
	case op.Kind == device.Attention:
		if r, _ := w.rowOf(c, op.Row); r != nil {
			r.attend(op)
		}
	case op.Kind == device.LoadExpert:
		recordOf(op.Dst.Buffer).load(op.Pos, ran)
	case op.Kind == device.Experts && ran:
		w.experts(c, op)
	case yields(op) && !c.repeats:
		w.vocabulary = op.Dst.Cols
		for row := range op.Dst.Rows {
			w.logits(c, op, row, ran)
		}
	}
}

func yields(op *device.Op) bool { return op.Kind == device.MatMul && isResult(&op.Dst) }

// rowOf is the request and position of a row of a command buffer's label.
func (w *Witness) rowOf(c *Command, row int) (*request, int) {
	for _, span := range c.label.Spans {
		if row < span.Rows {
			return w.request(span.Request), span.Pos + row
		}
		row -= span.Rows
	}
	return nil, 0
}

// ownPage is where the op's own rows in page i are written and read.
func ownPage(op *device.Op, i int) *Buffer {
	if op.KV.Mode == device.KVKivi {
		return pageAt(op.KV.Open, i-op.Pos/device.PagePositions)
	}
	return pageAt(op.KV.Pages, i)
}

// below has a bit for each position of page i that is below position.
func below(position, i int) uint32 {
	n := min(max(position-i*device.PagePositions, 0), device.PagePositions)
	return uint32(uint64(1)<<n - 1)
}

// forgetTaint clears the pages that a store fills from their start.
func forgetTaint(op *device.Op) {
	bound := op.PageRange()
	for i := bound.From; i < bound.To; i++ {
		if below(op.Pos, i) == 0 {
			ownPage(op, i).taint, pageAt(op.KV.Pages, i).taint = 0, 0
		}
	}
}

// store makes whatever a page held from the op's position on stale, whether or
// not the op ran: it belongs to a rolled-back draft or to another session.
func store(op *device.Op, ran bool) {
	bound, end := op.PageRange(), op.Pos+op.Src.Rows
	for i := bound.From; i < bound.To; i++ {
		page := ownPage(op, i)
		page.stored &= below(op.Pos, i)
		if ran {
			page.stored |= below(end, i) &^ below(op.Pos, i)
		}
		if quantised := pageAt(op.KV.Pages, i); below(end, i) == math.MaxUint32 {
			quantised.stored = page.stored
			quantised.taint |= page.taint
		}
	}
}

func (r *request) attend(op *device.Op) {
	if op.Layer == 0 {
		r.gap, r.unloaded = none, false
	}
	end := op.Pos + op.Src.Rows
	for i := op.PageRange().From; i < op.PageRange().To; i++ {
		page := pageAt(op.KV.Pages, i)
		if i >= op.Pos/device.PagePositions {
			page = ownPage(op, i)
		}
		r.touched |= page.taint
		if missing := below(end, i) &^ below(op.FirstVisible(0), i) &^ page.stored; missing != 0 {
			r.gap = min(r.gap, i*device.PagePositions+bits.TrailingZeros32(missing))
		}
	}
}

// load notes whether the latest copy into a slot ran.
func (b *Buffer) load(slot int, ran bool) {
	b.unloaded = slices.DeleteFunc(b.unloaded, func(other int) bool { return other == slot })
	if !ran {
		b.unloaded = append(b.unloaded, slot)
	}
}

// experts notes the rows that use a slot whose latest copy did not run.
func (w *Witness) experts(c *Command, op *device.Op) {
	unloaded := recordOf(op.Arg.Buffer).unloaded
	if len(unloaded) == 0 {
		return
	}
	choices := make([]byte, op.Addend.Size())
	if op.Addend.Buffer.Inspect(op.Addend.Offset, choices) != nil {
		return // released, so no token can come from it
	}
	for i := range len(choices) / 4 {
		slot := int(binary.LittleEndian.Uint32(choices[4*i:]))
		if r, _ := w.rowOf(c, op.Row+i/op.Addend.Cols); r != nil && slices.Contains(unloaded, slot) {
			r.unloaded = true
		}
	}
}

func (w *Witness) logits(c *Command, op *device.Op, row int, ran bool) {
	r, position := w.rowOf(c, op.Row+row)
	if r == nil {
		return
	}
	pass := trace.Pass{Ran: ran, Unloaded: r.unloaded}
	if r.gap <= position {
		pass.Holed, pass.Gap = true, r.gap
	}
	if ran {
		w.inspect(op.Dst.Slice(row, 1), &pass)
	}
	// A prefill over old positions rebuilds the cache, and yields no token there. But
	// a sound one where the request had got no further is a retry, and does.
	retries := sound(pass) && r.reach <= position+1
	if c.label.Phase != device.PhasePrefill || !sound(r.passes[position]) || retries {
		r.passes[position] = pass
	}
}

var seed = maphash.MakeSeed()

// inspect judges a logits row on its bits, apart from any scan in the engine.
func (w *Witness) inspect(row device.View, pass *trace.Pass) {
	w.row = slices.Grow(w.row[:0], row.Size())[:row.Size()]
	if row.Buffer.Inspect(row.Offset, w.row) != nil {
		return // released, so no token can come from it
	}
	top := float32(math.Inf(-1))
	for rest := w.row; len(rest) >= 4; rest = rest[4:] {
		lane := math.Float32frombits(binary.LittleEndian.Uint32(rest))
		if lane <= top {
			continue
		}
		if top = lane; math.IsNaN(float64(lane)) {
			pass.Flaw = "a NaN"
			return
		}
	}
	switch {
	case math.IsInf(float64(top), 1):
		pass.Flaw = "a +Inf"
	case math.IsInf(float64(top), -1):
		pass.Flaw = "no finite lane"
	}
	pass.Digest, pass.Top = maphash.Bytes(seed, w.row), top
}
