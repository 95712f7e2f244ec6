// Package matmul cuts matrix products into tasks for the pool, and packs
// quantised weights. Float weights are read where they lie, so
// they cost no time to load and no memory beyond the file's pages.
package matmul

import (
	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/cpu/internal/pool"
	"github.com/sputter/sputter/engine/device"
)

const (
	// shareAbove is the fewest multiplications worth a second thread.
	shareAbove = 1 << 17
	// stripBytes is about how many bytes of weights a task takes. They stay in
	// the nearest caches while the task's rows pass over them.
	stripBytes = 40 << 10
	// bandTiles is the most tiles of rows that a task takes.
	bandTiles = 16
	// tasksEach is how many tasks a worker needs for all to end together.
	tasksEach = 8
)

// A Product is one matrix of weights, and where its results go. The matrix has
// Output.Stride rows.
type Product struct {
	kernel.Output
	Weights []byte
	// Packed is nil if the weights have no packed form.
	Packed []byte

	strips int
}

// A Multiplier runs one set of products at a time.
//
// Rows of activations are cut into tiles, which a kernel takes at once, and
// tiles are gathered into bands. Rows of weights are cut into strips. A task is
// one band times one strip.
type Multiplier struct {
	Set  *kernel.Set
	Pool *pool.Pool

	src        []float32
	rows, cols int
	typ        device.Type
	format     kernel.Format
	products   []Product

	// unit is how many rows of weights the kernel takes at a time, a power of
	// two. Rows left over go to the reference kernel, as all do if unit is 0.
	unit                 int
	height, tiles, bands int
	stripRows, strips    int

	blocks []kernel.Block
	spares [][]float32 // one for each worker
}

// Multiply multiplies the rows of src by each product's weights, which have
// type t. Either all are packed or none is.
func (m *Multiplier) Multiply(src []float32, rows int, t device.Type, products []Product) {
	m.src, m.rows, m.cols, m.typ, m.products = src, rows, len(src)/rows, t, products
	outputs := 0
	for i := range products {
		outputs += products[i].Stride
	}
	run, workers := m.Pool.Run, m.Pool.Workers()
	if len(src)*outputs < shareAbove {
		run, workers = pool.RunAlone, 1
	}
	m.plan(outputs, workers)
	if products[0].Packed != nil {
		m.blocks = kernel.Grow(&m.blocks, len(src)/kernel.BlockLanes)
		if m.tiles > 2 {
			run((*quantising)(m), m.tiles)
		} else {
			pool.RunAlone((*quantising)(m), m.tiles)
		}
	}
	run((*multiplying)(m), m.bands*m.strips)
	m.src, m.products = nil, nil
}

// plan chooses the kernel and the cuts, for that many rows of weights in all.
func (m *Multiplier) plan(outputs, workers int) {
	m.format, _ = kernel.FormatOf(m.typ)
	m.unit, m.height = kernelFor(m.Set, &m.products[0], m.typ, m.cols)
	m.tiles = ceilDiv(m.rows, m.height)
	m.bands = ceilDiv(m.tiles, bandTiles)

	// Whole cache lines of output keep threads from writing to the same one.
	step := max(m.unit, 16)
	most := stripBytes / m.typ.RowSize(m.cols)
	if workers > 1 {
		most = min(most, m.bands*outputs/(workers*tasksEach))
	}
	m.stripRows, m.strips = max(step, most&-step), 0
	for i := range m.products {
		p := &m.products[i]
		p.strips = ceilDiv(p.Stride, m.stripRows)
		m.strips += p.strips
	}
	if m.spares == nil {
		m.spares = make([][]float32, m.Pool.Workers())
	}
}

// kernelFor is the unit and the height of the kernel that suits a product.
func kernelFor(set *kernel.Set, p *Product, t device.Type, cols int) (unit, height int) {
	switch {
	case p.Packed != nil:
		return set.PanelRows, set.PanelHeight
	case set.HasDots(t, cols):
		return kernel.DotRows, set.DotHeight
	default:
		return 0, 4
	}
}

func (m *Multiplier) floats(row, rows int) []float32 { return m.src[row*m.cols:][:rows*m.cols] }

func (m *Multiplier) quantised(row, rows int) []kernel.Block {
	blocks := m.cols / kernel.BlockLanes
	return m.blocks[row*blocks:][:rows*blocks]
}

// quantising is the job whose tasks each quantise a tile.
type quantising Multiplier

func (job *quantising) Run(_, task int) {
	m := (*Multiplier)(job)
	row := task * m.height
	rows := min(m.height, m.rows-row)
	m.Set.Quantise(m.quantised(row, rows), m.floats(row, rows), m.cols, m.format)
}

// multiplying is the job whose tasks are a band times a strip. The tasks of a
// band are consecutive, so a thread mostly keeps to the rows that it quantised.
type multiplying Multiplier

func (job *multiplying) Run(worker, task int) {
	m := (*Multiplier)(job)
	band, strip := task/m.strips, task%m.strips
	p := &m.products[0]
	for i := 1; strip >= p.strips; i++ {
		strip, p = strip-p.strips, &m.products[i]
	}
	from, to := band*m.tiles/m.bands*m.height, min((band+1)*m.tiles/m.bands*m.height, m.rows)
	col := strip * m.stripRows
	cols := min(m.stripRows, p.Stride-col)

	t := kernel.Tile{Row: from, Rows: to - from, Col: col, Cols: cols & -m.unit}
	if t.Cols > 0 && p.Packed != nil {
		m.Set.Panels(&p.Output, t, m.quantised(from, t.Rows), p.Packed, m.format)
	} else if t.Cols > 0 {
		m.Set.Dots(&p.Output, t, m.floats(from, t.Rows), p.Weights, m.typ)
	}
	if t.Col, t.Cols = col+t.Cols, cols-t.Cols; t.Cols > 0 {
		kernel.Reference(&p.Output, t, m.floats(from, t.Rows), p.Weights, m.typ, kernel.Grow(&m.spares[worker], m.cols))
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
