package faultinject

import "github.com/sputter/sputter/engine/device"

// A fill is a dispatch that a fault adds.
type fill struct {
	// before is the index of the engine's dispatch that it runs just before.
	before  int
	op      device.Op
	by      *armed
	request int
	// span is the index of the label's span that it is for.
	span int
	// page is a KV page that op overwrites through a view.
	page *buffer
}

// appendFills shows add each dispatch that works on rows which a selects, with a
// fill that would run just before it, and those rows counted from its first. It
// reports whether add appended any fill.
func (c *command) appendFills(a *armed, add func(f fill, op *device.Op, rows device.Range)) bool {
	kept, first := len(c.fills), 0
	for k, span := range c.label.Spans {
		rows := a.rowsOf(c.work[k], first)
		first += span.Rows
		for i := 0; i < len(c.ops) && rows.Len() > 0; i++ {
			op := &c.ops[i]
			hit := overlap(device.Range{From: rows.From - op.Row, To: rows.To - op.Row}, device.Range{To: op.Src.Rows})
			if hit.Len() > 0 {
				write := device.Op{Layer: op.Layer, Row: op.Row + hit.From, Value: a.Value.Float32(), Word: int32(a.ID)}
				add(fill{before: i, op: write, by: a, request: span.Request, span: k}, op, hit)
			}
		}
	}
	return len(c.fills) > kept
}

// rowsOf is the rows that f hits in some work that starts at row first.
func (f *Fault) rowsOf(w Work, first int) device.Range {
	if !f.Selects(w) {
		return device.Range{}
	}
	rows := device.Range{From: first, To: first + w.Positions.Len()}
	if f.Position != Any {
		rows = overlap(rows, only(first+f.Position-w.Positions.From))
	}
	if f.Row != Any {
		rows = overlap(rows, only(f.Row))
	}
	return rows
}

// fillOutput overwrites some rows of what a dispatch wrote, just after it.
func (c *command) fillOutput(f fill, op *device.Op, rows device.Range) {
	f.before++
	c.fillView(f, op.Dst.Slice(rows.From, rows.Len()))
}

func writesLogits(op *device.Op) bool {
	return op.Kind == device.MatMul && hasRole(op.Dst.Buffer, device.RoleResult)
}

// entersLayer reports whether dispatch i is the norm that a layer starts with.
func (c *command) entersLayer(i int) bool {
	op := &c.ops[i]
	return op.Kind == device.Norm && op.Layer != device.NoLayer && (i == 0 || c.ops[i-1].Layer != op.Layer)
}

func (c *command) fillView(f fill, view device.View) { c.fillLanes(f, view, view.Cols) }

// fillLanes is fillView for the first width lanes of each row.
func (c *command) fillLanes(f fill, view device.View, width int) {
	f.op.Kind, f.op.Dst, f.op.Lanes = device.Fill, view, f.by.lanesOf(width)
	if f.op.Lanes.Len() > 0 {
		c.fills = append(c.fills, f)
	}
}

func (c *command) fillKV(f fill, attention *device.Op, positions device.Range) {
	layout := attention.KV.KVLayout
	f.op.Kind, f.op.Lanes = device.FillKV, f.by.lanesOf(layout.Heads*layout.HeadDim)
	if positions.Len() == 0 || f.op.Lanes.Len() == 0 {
		return
	}
	f.op.KV = device.KV{KVLayout: layout, Pages: attention.KV.Pages}
	f.op.Pos, f.op.Count = positions.From, positions.Len()
	c.fills = append(c.fills, f)

	// Kivi reads a query's own page from its f16 copy.
	open := attention.Pos / device.PagePositions * device.PagePositions
	if layout.Mode == device.KVKivi && positions.To > open {
		f.op.KV.Mode, f.op.KV.Pages = device.KVF16, attention.KV.Open
		f.op.Pos = max(positions.From-open, 0)
		f.op.Count = positions.To - open - f.op.Pos
		c.fills = append(c.fills, f)
	}
}

// lanesOf is the lanes that f hits in a row of this width.
func (f *Fault) lanesOf(width int) device.Range {
	if f.Lanes.Len() == 0 {
		return device.Range{To: width}
	}
	return overlap(f.Lanes, device.Range{To: width})
}

func only(n int) device.Range { return device.Range{From: n, To: n + 1} }

func overlap(a, b device.Range) device.Range {
	from := max(a.From, b.From)
	return device.Range{From: from, To: max(from, min(a.To, b.To))}
}
