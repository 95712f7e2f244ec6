package model

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// Activations are the views of a scratch buffer that a forward pass works in.
type Activations struct {
	// Hidden is the residual stream: the input of a layer, and its output.
	Hidden device.View

	normed, query, key, value, attended, gate, up device.View
	// A mixture has these too. Its gate and up have a part for each choice.
	router, chosen, expertGate, expertUp, expertOut device.View
}

// ScratchSize is the size in bytes of the scratch buffer for rows rows.
func (w *Weights) ScratchSize(rows int) int {
	last := w.Activations(nil, rows).expertOut
	return last.Offset + last.Size()
}

// Activations lays rows rows out in a scratch buffer.
func (w *Weights) Activations(scratch device.Buffer, rows int) Activations {
	s, offset := w.spec, 0
	next := func(cols int) device.View {
		view := device.View{Buffer: scratch, Offset: offset, Shape: device.Shape{Type: device.F32, Rows: rows, Cols: cols}}
		offset += view.Size()
		return view
	}
	dense := 0
	if slices.Contains(s.Mixes, false) {
		dense = s.FeedForward
	}
	a := Activations{
		Hidden:     next(s.Width),
		normed:     next(s.Width),
		query:      next(s.Heads * s.HeadDim),
		key:        next(s.KVHeads * s.HeadDim),
		value:      next(s.KVHeads * s.HeadDim),
		attended:   next(s.Heads * s.HeadDim),
		gate:       next(dense),
		up:         next(dense),
		router:     next(s.Experts),
		chosen:     next(s.Chosen),
		expertGate: next(s.Chosen * s.ExpertWidth),
		expertUp:   next(s.Chosen * s.ExpertWidth),
		expertOut:  next(s.Chosen * s.Width),
	}
	a.chosen.Type = device.I32
	return a
}

// Slice is the n rows that start at row from.
func (a Activations) Slice(from, n int) Activations {
	if from == 0 && n == a.Hidden.Rows {
		return a
	}
	for _, view := range [...]*device.View{
		&a.Hidden, &a.normed, &a.query, &a.key, &a.value, &a.attended, &a.gate, &a.up,
		&a.router, &a.chosen, &a.expertGate, &a.expertUp, &a.expertOut,
	} {
		*view = view.Slice(from, n)
	}
	return a
}
