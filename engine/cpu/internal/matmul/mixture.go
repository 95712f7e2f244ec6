package matmul

import (
	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/cpu/internal/pool"
	"github.com/sputter/sputter/engine/device"
)

// A Mixture runs [device.Experts] ops, one set at a time.
//
// The choices are sorted by matrix, and cut into bands that have one matrix each.
// A task is one band times some strips of its matrix. The worker gathers the
// band's rows into memory of its own, and scatters the results.
type Mixture struct {
	Set  *kernel.Set
	Pool *pool.Pool

	src      []float32
	stack    device.Shape
	format   kernel.Format
	products []Product
	// A matrix has outputs rows, and share choices have each row of src.
	outputs, share int
	// unit and height are as in a [Multiplier].
	unit, height int

	// blocks is src quantised, if its rows are each gathered several times.
	blocks []kernel.Block

	ends   []int // where each matrix's choices end in sorted
	sorted []int
	bands  []band
	// Each product has strips strips, and a band's are dealt into parts tasks.
	stripRows, strips, parts int
	workers                  []gathered
}

type band struct {
	matrix  int
	choices []int
}

// gathered is a worker's copy of one band's rows.
type gathered struct {
	band           *band
	blocks         []kernel.Block
	floats         []float32
	results, spare []float32
}

// Multiply multiplies src by the matrices that choices name, k for each row, in
// each product's stack. The stacks have one shape, and all are packed or none.
func (m *Mixture) Multiply(src []float32, choices []int32, k int, stack device.Shape, products []Product) {
	m.src, m.stack, m.products = src, stack, products
	m.outputs, m.share = products[0].Stride/k, len(choices)*stack.Cols/len(src)
	m.format, _ = kernel.FormatOf(stack.Type)
	m.unit, m.height = kernelFor(m.Set, &products[0], stack.Type, stack.Cols)
	m.sort(choices)
	if m.workers == nil {
		m.workers = make([]gathered, m.Pool.Workers())
	}
	for i := range m.workers {
		m.workers[i].band = nil
	}

	step := max(m.unit, 16)
	m.stripRows = max(step, stripBytes/stack.Type.RowSize(stack.Cols)&-step)
	m.strips = ceilDiv(m.outputs, m.stripRows)
	m.parts = min(len(products)*m.strips, ceilDiv(2*tasksEach*len(m.workers), max(len(m.bands), 1)))
	if rows := len(src) / stack.Cols; products[0].Packed != nil && m.share > 1 {
		m.blocks = kernel.Grow(&m.blocks, len(src)/kernel.BlockLanes)
		m.run((*quantisingOnce)(m), rows, 8*len(src))
	}
	m.run(m, len(m.bands)*m.parts, len(choices)*stack.Cols*m.outputs*len(products))
	m.src, m.products = nil, nil
}

// run shares a job out if it is worth about that many multiplications.
func (m *Mixture) run(job pool.Job, tasks, work int) {
	if work < shareAbove {
		pool.RunAlone(job, tasks)
	} else {
		m.Pool.Run(job, tasks)
	}
}

// quantisingOnce is the job whose tasks each quantise a row of src.
type quantisingOnce Mixture

func (m *quantisingOnce) Run(_, row int) {
	cols := m.stack.Cols
	m.Set.QuantiseRow(m.blocks[row*cols/kernel.BlockLanes:], 1, m.src[row*cols:][:cols], m.format)
}

// sort makes the bands, leaving out the choices that are outside the stack.
func (m *Mixture) sort(choices []int32) {
	matrices := m.stack.Rows / m.outputs
	ends, sorted := kernel.Grow(&m.ends, matrices+1), kernel.Grow(&m.sorted, len(choices))
	clear(ends)
	for _, matrix := range choices {
		if uint(matrix) < uint(matrices) {
			ends[matrix+1]++
		}
	}
	m.bands = m.bands[:0]
	for matrix := range matrices {
		ends[matrix+1] += ends[matrix]
		all := sorted[ends[matrix]:ends[matrix+1]]
		tiles := ceilDiv(len(all), m.height)
		for i, bands := 0, ceilDiv(tiles, 2*bandTiles); i < bands; i++ {
			m.bands = append(m.bands, band{matrix, all[i*tiles/bands*m.height : min((i+1)*tiles/bands*m.height, len(all))]})
		}
	}
	for i, matrix := range choices {
		if uint(matrix) < uint(matrices) {
			sorted[ends[matrix]] = i
			ends[matrix]++
		}
	}
}

// Run makes a Mixture a job.
func (m *Mixture) Run(worker, task int) {
	w, b, part := &m.workers[worker], &m.bands[task/m.parts], task%m.parts
	if w.band != b {
		m.gather(w, b)
	}
	strips := len(m.products) * m.strips
	for strip := part * strips / m.parts; strip < (part+1)*strips/m.parts; strip++ {
		m.multiply(w, &m.products[strip/m.strips], strip%m.strips*m.stripRows)
	}
}

func (m *Mixture) gather(w *gathered, b *band) {
	cols, blocks := m.stack.Cols, m.stack.Cols/kernel.BlockLanes
	w.band = b
	for i, choice := range b.choices {
		row := m.src[choice/m.share*cols:][:cols]
		if m.products[0].Packed == nil {
			w.floats = kernel.Grow(&w.floats, len(b.choices)*cols)
			copy(w.floats[i*cols:], row)
			continue
		}
		tile := i / m.height * m.height
		w.blocks = kernel.Grow(&w.blocks, len(b.choices)*blocks)
		dst, stride := w.blocks[tile*blocks+i-tile:], min(m.height, len(b.choices)-tile)
		if m.share == 1 {
			m.Set.QuantiseRow(dst, stride, row, m.format)
			continue
		}
		src := m.blocks[choice/m.share*blocks:][:blocks]
		for j := range src {
			dst[j*stride] = src[j]
		}
	}
}

// multiply computes the strip of the gathered band's matrix that starts at a row.
func (m *Mixture) multiply(w *gathered, p *Product, from int) {
	choices, cols := w.band.choices, min(m.stripRows, m.outputs-from)
	out := kernel.Output{Dst: kernel.Grow(&w.results, len(choices)*cols), Stride: cols}
	t, row := kernel.Tile{Rows: len(choices), Cols: cols & -m.unit}, w.band.matrix*m.outputs+from
	weights := p.Weights[row*m.stack.Type.RowSize(m.stack.Cols):]
	if p.Packed != nil {
		m.Set.Panels(&out, t, w.blocks, p.Packed[row*(len(p.Packed)/m.stack.Rows):], m.format)
	} else if t.Cols > 0 {
		m.Set.Dots(&out, t, w.floats, weights, m.stack.Type)
	}
	if t.Col, t.Cols = t.Cols, cols-t.Cols; t.Cols > 0 {
		kernel.Reference(&out, t, w.floats, weights, m.stack.Type, kernel.Grow(&w.spare, m.stack.Cols))
	}
	for i, choice := range choices {
		copy(p.Dst[choice*m.outputs+from:], out.Dst[i*cols:][:cols])
	}
}
