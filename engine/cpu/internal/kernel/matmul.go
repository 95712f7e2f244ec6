package kernel

import "github.com/sputter/sputter/engine/device"

const (
	// BlockLanes is the number of columns in a [Block].
	BlockLanes = 32
	// DotRows is how many rows of weights Dots takes at a time.
	DotRows = 4

	// lookahead is how many bytes before their one use panels are prefetched.
	lookahead = 4096
)

// A Block is 32 quantised activations.
type Block struct {
	Codes [BlockLanes]int8
	// Scale is not finite if any of the activations was not.
	Scale float32
	// Start is where an integer dot product starts, to cancel the weights' zero
	// point. Low and High are its shares for each half of the block.
	Start, Low, High int32
}

// An Output is where a product goes.
type Output struct {
	Dst []float32
	// Addend is empty if there is none.
	Addend []float32
	// The strides are the lanes from one row to the next.
	Stride, AddendStride int
}

// A Tile is part of an output: so many rows and columns from a row and column.
type Tile struct{ Row, Rows, Col, Cols int }

func (o *Output) addresses(t Tile) (dst, addend *float32) {
	if len(o.Addend) > 0 {
		addend = first(o.Addend[t.Row*o.AddendStride+t.Col:], (t.Rows-1)*o.AddendStride+t.Cols)
	}
	return first(o.Dst[t.Row*o.Stride+t.Col:], (t.Rows-1)*o.Stride+t.Cols), addend
}

// Quantise prepares up to [Set.PanelHeight] rows for weights of format f. The
// rows take turns in dst, a block each.
func (s *Set) Quantise(dst []Block, src []float32, cols int, f Format) {
	rows := len(src) / cols
	for r := range rows {
		s.QuantiseRow(dst[r:], rows, src[r*cols:][:cols], f)
	}
}

// QuantiseRow is one row of a Quantise of that many rows, from its first block.
func (s *Set) QuantiseRow(dst []Block, rows int, src []float32, f Format) {
	zero := layouts[f].zero
	if f == Bits8 && s.unsigned {
		zero = 128
	}
	blocks := len(src) / BlockLanes
	s.quantise(first(dst, (blocks-1)*rows+1), rows, &src[0], blocks, -zero)
}

// Panels computes a tile that is whole panels wide and any number of rows high,
// from what Quantise made of each [Set.PanelHeight] of its rows.
//
// It passes over the same weights once for each such group. The passes share out
// the prefetching of the weights that follow, so that memory is never idle.
func (s *Set) Panels(out *Output, t Tile, src []Block, weights []byte, f Format) {
	blocks, blockSize := len(src)/t.Rows, s.PanelRows*layouts[f].size()
	rowSize := blocks * layouts[f].size()
	size := t.Cols * rowSize
	panels := first(weights[t.Col*rowSize:], size)
	for done := 0; done < t.Rows; done += s.PanelHeight {
		rows := min(s.PanelHeight, t.Rows-done)
		ahead, pace := lookahead, blockSize
		if rows < t.Rows {
			ahead, pace = size+size*done/t.Rows, blockSize*rows/t.Rows
		}
		dst, addend := out.addresses(Tile{t.Row + done, rows, t.Col, t.Cols})
		s.panels[f][rows](dst, out.Stride, addend, out.AddendStride, panels, &src[done*blocks], blocks, t.Cols/s.PanelRows, ahead, pace)
	}
}

// HasDots reports whether Dots takes rows of that type and width.
func (s *Set) HasDots(t device.Type, cols int) bool {
	lanes, _ := t.Block()
	return lanes == 1 && s.takes(cols)
}

// Dots computes a tile that is a multiple of [DotRows] wide, from its rows and an
// F32, F16 or BF16 matrix. It rounds neither.
func (s *Set) Dots(out *Output, t Tile, src []float32, weights []byte, typ device.Type) {
	kind := f32
	switch typ {
	case device.F16:
		kind = f16
	case device.BF16:
		kind = bf16
	}
	cols := len(src) / t.Rows
	size := typ.RowSize(cols)
	quads := first(weights[t.Col*size:], t.Cols*size)
	for done := 0; done < t.Rows; done += s.DotHeight {
		rows := min(s.DotHeight, t.Rows-done)
		dst, addend := out.addresses(Tile{t.Row + done, rows, t.Col, t.Cols})
		s.dots[kind][rows](dst, out.Stride, addend, out.AddendStride, quads, &src[done*cols], cols, t.Cols/DotRows)
	}
}

// Reference computes any tile in plain Go, from its rows and a matrix of any
// type. It decodes each row of weights into spare, which is as long as one.
func Reference(out *Output, t Tile, src []float32, weights []byte, typ device.Type, spare []float32) {
	cols := len(spare)
	for col := t.Col; col < t.Col+t.Cols; col++ {
		typ.Decode(spare, weights[col*typ.RowSize(cols):])
		for r := range t.Rows {
			sum := dot(spare, src[r*cols:][:cols])
			if len(out.Addend) > 0 {
				sum += out.Addend[(t.Row+r)*out.AddendStride+col]
			}
			out.Dst[(t.Row+r)*out.Stride+col] = sum
		}
	}
}

// dot keeps four sums, so that no addition waits for the one before.
func dot(x, y []float32) float32 {
	var a, b, c, d float32
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a += x[0] * y[0]
		b += x[1] * y[1]
		c += x[2] * y[2]
		d += x[3] * y[3]
	}
	for i := range x {
		a += x[i] * y[i]
	}
	return (a + b) + (c + d)
}
