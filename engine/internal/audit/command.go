package audit

import (
	"math"

	"github.com/sputter/sputter/engine/device"
)

// A command is the first run's command buffer, and encodes the second's beside it.
type command struct {
	device.CommandBuffer
	owner *Device
	twin  device.CommandBuffer
	// layer is that of the latest op.
	layer int
	pages []device.Buffer // scratch
}

// NewCommandBuffer starts both. Its status is the first's: see [Twin].
func (d *Device) NewCommandBuffer(label device.Label) (device.CommandBuffer, error) {
	first, err := d.Device.NewCommandBuffer(label)
	if err != nil {
		return nil, err
	}
	twin, err := d.Device.NewCommandBuffer(label)
	if err != nil {
		first.Release()
		return nil, err
	}
	return &command{CommandBuffer: first, owner: d, twin: twin, layer: device.NoLayer}, nil
}

// Twin is the second run's command buffer, to be waited for like the first.
func Twin(cb device.CommandBuffer) device.CommandBuffer { return cb.(*command).twin }

func (c *command) Dispatch(op *device.Op) error {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	for _, v := range op.Views() {
		if b, ok := v.Buffer.(*buffer); ok {
			if err := b.refresh(c.Label()); err != nil {
				return err
			}
		}
	}
	first := c.on(*op, func(b *buffer) device.Buffer { return b.Buffer })
	if err := c.CommandBuffer.Dispatch(&first); err != nil {
		return err
	}
	second := c.on(*op, func(b *buffer) device.Buffer { return b.twin })
	for _, part := range append(c.blank(&second), recut(second)...) {
		if err := c.twin.Dispatch(&part); err != nil {
			return err
		}
	}
	c.layer = op.Layer
	return nil
}

// on is an op with one copy of each buffer. It is valid until the next call.
func (c *command) on(op device.Op, copyOf func(*buffer) device.Buffer) device.Op {
	choose := func(b device.Buffer) device.Buffer {
		if doubled, ok := b.(*buffer); ok {
			return copyOf(doubled)
		}
		return b
	}
	for _, v := range op.Views() {
		v.Buffer = choose(v.Buffer)
	}
	c.pages = c.pages[:0]
	for _, pages := range [...][]device.Buffer{op.KV.Open, op.KV.Pages} {
		for _, page := range pages {
			c.pages = append(c.pages, choose(page))
		}
	}
	op.KV.Open, op.KV.Pages = c.pages[:len(op.KV.Open)], c.pages[len(op.KV.Open):]
	return op
}

// blank is the dispatch, if any, that sets to NaN what op is about to write. A
// kernel that always leaves some rows unwritten would otherwise leave the same
// stale numbers in both runs.
func (c *command) blank(op *device.Op) []device.Op {
	fill := device.Op{Layer: c.layer, Row: op.Row, Value: float32(math.NaN())}
	dst := op.Dst
	switch {
	case op.Kind == device.Store:
		fill.Kind, fill.KV, fill.Pos, fill.Count, fill.Lanes = device.FillKV, op.KV, op.Pos, op.Src.Rows, device.Range{To: op.Src.Cols}
		if op.KV.Mode == device.KVKivi {
			fill.KV.Mode, fill.KV.Pages, fill.Pos = device.KVF16, op.KV.Open, op.Pos%device.PagePositions
		}
	case dst.Type != device.F32 || dst.Buffer == nil, overlap(dst, op.Src) || overlap(dst, op.Arg) || overlap(dst, op.Addend):
		return nil
	case op.Kind == device.Rope || op.Kind == device.LoadExpert:
		return nil
	case op.Kind == device.Experts && op.Addend.Buffer != op.Src.Buffer:
		return nil // streamed experts write their parts a wave at a time
	default:
		fill.Kind, fill.Dst, fill.Lanes = device.Fill, dst, device.Range{To: dst.Cols}
	}
	return []device.Op{fill}
}

func overlap(a, b device.View) bool {
	return a.Buffer == b.Buffer && a.Offset < b.Offset+b.Size() && b.Offset < a.Offset+a.Size()
}

// recut is op or, for a tall matmul, two of other heights. A kernel that is wrong
// only for some shapes is then seldom wrong in the same way twice.
func recut(op device.Op) []device.Op {
	const tall = 96
	rows := op.Src.Rows
	if op.Kind != device.MatMul || rows < tall {
		return []device.Op{op}
	}
	part := func(from, n int) device.Op {
		p := op
		p.Row, p.Dst, p.Src = op.Row+from, op.Dst.Slice(from, n), op.Src.Slice(from, n)
		if op.Addend.Rows == rows {
			p.Addend = op.Addend.Slice(from, n)
		}
		return p
	}
	return []device.Op{part(0, rows/3), part(rows/3, rows-rows/3)}
}

func (c *command) Commit() {
	c.CommandBuffer.Commit()
	c.twin.Commit()
}

func (c *command) Release() {
	c.CommandBuffer.Release()
	c.twin.Release()
}
