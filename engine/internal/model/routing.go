package model

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// Routing is the host's part in a layer whose experts are streamed. It reads the
// router's choices, and answers with waves: in each, some experts are copied into
// slots, and run for the rows that chose them. Its buffer holds, in 4-byte words:
//
//	the choices | a receipt for each matrix copied | each wave's choices, as slots
type Routing struct {
	// Buffer is a result buffer of [Weights.RoutingSize] bytes.
	Buffer device.Buffer
	// Choices is what ReadChoices read: an expert's number or NoExpert for each.
	Choices []int32
	// Copies is those that the last Resume encoded.
	Copies []Copy

	shape  device.Shape
	places []place
	answer []int32 // the receipts and the waves
}

// RoutingSize is the size in bytes of the routing buffer for rows rows, or 0 if
// they need none.
func (w *Weights) RoutingSize(rows int) int {
	if w.Slots == nil {
		return 0
	}
	choices, slots := rows*w.spec.Chosen, w.Slots.each
	experts := min(choices, w.spec.Experts)
	return 4 * (choices + len(stacks)*experts + (experts+slots-1)/slots*choices)
}

// expect is where a router is to write choices of this shape.
func (r *Routing) expect(shape device.Shape) device.View {
	r.shape = shape
	return r.Chosen()
}

// Chosen is where the latest router writes its choices.
func (r *Routing) Chosen() device.View { return r.view(0, r.shape) }

func (r *Routing) view(word int, shape device.Shape) device.View {
	return device.View{Buffer: r.Buffer, Offset: 4 * word, Shape: shape}
}

// ReadChoices reads what the router chose, once its command buffer has ended.
func (r *Routing) ReadChoices() error {
	r.Choices = sized(r.Choices, r.shape.Rows*r.shape.Cols)
	return r.Buffer.Read(0, Bytes(r.Choices))
}

// Receipts is where Copies write theirs.
func (r *Routing) Receipts() device.View {
	return r.view(len(r.Choices), device.Shape{Type: device.I32, Rows: len(stacks) * len(r.Copies), Cols: 1})
}

// ReadReceipts reads those of Copies, once their command buffer has ended and
// before its choices are read. It returns the first copy that lacks one, if any.
func (r *Routing) ReadReceipts(receipt int32) (*Copy, error) {
	receipts := r.answer[:len(stacks)*len(r.Copies)]
	if err := r.Buffer.Read(r.Receipts().Offset, Bytes(receipts)); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(receipts, func(word int32) bool { return word != receipt }); i >= 0 {
		return &r.Copies[i/len(stacks)], nil
	}
	return nil, nil
}

// plan sets Copies and writes the waves for Choices, and returns how many there are.
func (r *Routing) plan(w *Weights, layer int) (waves int, err error) {
	r.places = sized(r.places, w.spec.Experts)
	for _, expert := range r.Choices {
		if expert != NoExpert {
			r.places[expert].wanted = true
		}
	}
	r.Copies, waves = w.Slots.assign(layer, r.places, r.Copies[:0])

	receipts, n := len(stacks)*len(r.Copies), len(r.Choices)
	r.answer = sized(r.answer, receipts+waves*n)
	for i := range r.answer[receipts:] {
		r.answer[receipts+i] = NoExpert
	}
	for i, expert := range r.Choices {
		if expert != NoExpert {
			at := r.places[expert]
			r.answer[receipts+at.wave*n+i] = int32(at.slot)
		}
	}
	return waves, r.Buffer.Write(4*n, Bytes(r.answer))
}

// Resume encodes the rest of a layer that stopped at its router, for the choices
// that have been read. Each copy writes receipt as it runs. Its slot serves no
// later command buffer until [Slots.Confirm] is told of it.
func (f *Forward) Resume(layer int, receipt int32) {
	f.layer = layer
	defer f.leaveLayer()
	r := &f.Routing
	waves, err := r.plan(f.Weights, layer)
	if err != nil {
		f.err = err
		return
	}
	row, rest := f.needed()
	word, next := len(r.Choices), 0
	for wave := range waves {
		for ; next < len(r.Copies) && r.Copies[next].wave == wave; next++ {
			f.load(row, &r.Copies[next], r.view(word+len(stacks)*next, device.Shape{Type: device.I32, Rows: len(stacks), Cols: 1}), receipt)
		}
		f.experts(row, &rest, r.view(word+len(stacks)*len(r.Copies)+wave*len(r.Choices), r.shape))
	}
	f.combine(row, &rest, r.Chosen())
}

func (f *Forward) load(row int, c *Copy, receipts device.View, receipt int32) {
	for i, role := range stacks {
		data := f.Weights.Slots.layers[c.Layer].stored[i].Data
		size := len(data) / f.Weights.spec.Experts
		f.Dispatch(row, &device.Op{
			Kind: device.LoadExpert, Dst: f.tensor(role).weight, Pos: c.slot, Data: data[int(c.Expert)*size:][:size],
			Arg: receipts.Slice(i, 1), Word: receipt,
		})
	}
}

// sized is n zeros, in the memory of s if that is enough.
func sized[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}
