package pass

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/model"
)

// maxOversize is how many times larger than it need be a buffer may stay. It
// lets the longest chain and a single row share one.
const maxOversize = 64

// A frame is the buffers that one pass works in, and the host's copy of its
// results. The result buffer holds, in 4-byte words:
//
//	receipt | a pick an output | a verdict an output | an id a row | logits
type frame struct {
	scratch, result device.Buffer
	// routing is for streamed experts only: see [model.Routing].
	routing device.Buffer
	// pages is where an audit copies KV, for the host to compare.
	pages device.Buffer

	vocabulary      int
	header          []int32 // the receipt, picks and verdicts
	picks, verdicts []int32 // parts of header
	rows            int
	row             []float32
}

func (m *Model) resultSize(rows, outputs int) int {
	return 4 * (1 + 2*outputs + rows + outputs*m.spec.Vocabulary)
}

// fit makes the buffers large enough for a cut.
func (f *frame) fit(m *Model, why Purpose, c Cut) error {
	f.vocabulary, f.rows = m.spec.Vocabulary, c.Rows
	f.header = slices.Grow(f.header[:0], 1+2*c.outputs)[:1+2*c.outputs]
	f.picks, f.verdicts = f.header[1:1+c.outputs], f.header[1+c.outputs:]

	spec := why.BufferSpec()
	spec.Role, spec.Size = device.RoleScratch, m.weights.ScratchSize(c.Rows)
	if err := m.resize(&f.scratch, spec, c.slack/2); err != nil {
		return err
	}
	spec.Role, spec.Size = device.RoleResult, m.resultSize(c.Rows, c.outputs)
	if err := m.resize(&f.result, spec, c.slack/2); err != nil {
		return err
	}
	if spec.Size = m.weights.RoutingSize(c.Rows); spec.Size == 0 {
		return nil
	}
	return m.resize(&f.routing, spec, 0)
}

// resize replaces a buffer that is too small, or wastes more than slack bytes.
// It also replaces one much too large, so that decoding does not hold on to the
// scratch of a prefill.
func (m *Model) resize(buffer *device.Buffer, spec device.BufferSpec, slack int64) error {
	if *buffer != nil {
		size := (*buffer).Size()
		if size >= spec.Size && size <= maxOversize*spec.Size && int64(size-spec.Size) <= slack {
			return nil
		}
		(*buffer).Release()
		*buffer = nil
	}
	fresh, err := m.allocate(spec)
	if err != nil {
		return err
	}
	*buffer = fresh
	return nil
}

func (f *frame) release() {
	for _, buffer := range [...]device.Buffer{f.scratch, f.result, f.routing, f.pages} {
		if buffer != nil {
			buffer.Release()
		}
	}
	f.scratch, f.result, f.routing, f.pages = nil, nil, nil, nil
}

// clear erases the last results, so that a slot which nothing writes cannot
// pass for an answer.
func (f *frame) clear() error {
	clear(f.header)
	for i := range f.picks {
		f.picks[i] = device.Sentinel
	}
	return f.result.Write(0, model.Bytes(f.header))
}

func (f *frame) readHeader() error { return f.result.Read(0, model.Bytes(f.header)) }

func (f *frame) receipt() int32 { return f.header[0] }

// readLogits returns an output's logits, valid until the next call.
func (f *frame) readLogits(output int) ([]float32, error) {
	f.row = slices.Grow(f.row[:0], f.vocabulary)[:f.vocabulary]
	return f.row, f.result.Read(f.logitsView().Slice(output, 1).Offset, model.Bytes(f.row))
}

func (f *frame) receiptView() device.View  { return f.words(0, 1) }
func (f *frame) picksView() device.View    { return f.words(1, len(f.picks)) }
func (f *frame) verdictsView() device.View { return f.words(1+len(f.picks), len(f.picks)) }
func (f *frame) idsView() device.View      { return f.words(len(f.header), f.rows) }

func (f *frame) logitsView() device.View {
	view := f.words(len(f.header)+f.rows, len(f.picks))
	view.Type, view.Cols = device.F32, f.vocabulary
	return view
}

func (f *frame) words(from, n int) device.View {
	return device.View{Buffer: f.result, Offset: 4 * from, Shape: device.Shape{Type: device.I32, Rows: n, Cols: 1}}
}
