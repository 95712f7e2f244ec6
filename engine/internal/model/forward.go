package model

import (
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/arch"
)

// A Cache is where a sequence keeps its keys and values.
type Cache interface {
	// Layer is one layer's cache, for an op whose rows start at pos.
	Layer(layer, pos int) device.KV
}

// A Sequence is consecutive rows of one context.
type Sequence struct {
	Pos, Rows int
	Cache     Cache
	Rope      Rope
}

// Forward encodes the forward pass: Embed, each Layer, then Head. Its caller
// decides how those are cut into command buffers. A step whose tensor the
// architecture lacks, or whose scale is 1, is left out.
type Forward struct {
	Encoder
	Weights *Weights
	// Sequences share the rows of Activations, in order.
	Sequences   []Sequence
	Activations Activations
	// Outputs is how many of the last rows need logits. With several sequences
	// it is every row.
	Outputs int
	// Routing is for a model whose experts are streamed.
	Routing Routing
}

// Embed sets the hidden state to the embeddings of ids.
func (f *Forward) Embed(ids device.View) {
	f.Dispatch(0, &device.Op{Kind: device.Embed, Dst: f.Activations.Hidden, Src: ids, Arg: f.tensor(arch.Embedding).weight})
	f.scale(0, f.Activations.Hidden, f.Weights.spec.EmbeddingScale)
}

// Layer runs the hidden state through one transformer layer. If its experts are
// streamed, it stops after the router and returns false: see [Forward.Resume].
func (f *Forward) Layer(index int) (whole bool) {
	f.layer = index
	defer f.leaveLayer()
	s, a := f.Weights.spec, &f.Activations

	f.norm(0, a.normed, a.Hidden, arch.AttentionNorm)
	f.project(0, a.query, a.normed, arch.Query)
	f.project(0, a.key, a.normed, arch.Key)
	f.project(0, a.value, a.normed, arch.Value)
	f.normHeads(a.query, arch.QueryNorm)
	f.normHeads(a.key, arch.KeyNorm)
	f.scale(0, a.query, s.QueryScale())
	row, rest := f.needed()
	f.attend(row)
	f.accumulate(row, &rest, rest.attended, arch.AttentionOutput, arch.AfterAttentionNorm)

	f.norm(row, rest.normed, rest.Hidden, arch.FeedNorm)
	if s.Mixes[index] {
		return f.mixture(row, &rest)
	}
	f.project(row, rest.gate, rest.normed, arch.Gate)
	f.project(row, rest.up, rest.normed, arch.Up)
	f.Dispatch(row, &device.Op{Kind: s.Activation, Dst: rest.gate, Src: rest.gate, Arg: rest.up})
	f.accumulate(row, &rest, rest.gate, arch.Down, arch.AfterFeedNorm)
	return true
}

// Head turns the output rows of the hidden state into logits.
func (f *Forward) Head(logits device.View) {
	row := f.Activations.Hidden.Rows - f.Outputs
	a := f.Activations.Slice(row, f.Outputs)
	f.norm(row, a.normed, a.Hidden, arch.OutputNorm)
	f.scale(row, a.normed, 1/f.Weights.spec.LogitDivisor)
	f.project(row, logits, a.normed, arch.Output)
}

// needed is the rows that go on past attention. In the last layer, a row that
// needs no logits is done once its key and value are stored.
func (f *Forward) needed() (first int, rest Activations) {
	if f.layer == f.Weights.spec.Layers-1 {
		first = f.Activations.Hidden.Rows - f.Outputs
	}
	return first, f.Activations.Slice(first, f.Activations.Hidden.Rows-first)
}

// attend stores each sequence's keys and values, and attends from all but its
// first skip rows.
func (f *Forward) attend(skip int) {
	a, row, sliding := &f.Activations, 0, 0
	if f.Weights.spec.Slides[f.layer] {
		sliding = f.Weights.spec.Sliding
	}
	for _, seq := range f.Sequences {
		f.rotate(row, a.query, seq)
		f.rotate(row, a.key, seq)
		f.Dispatch(row, &device.Op{
			Kind: device.Store, Src: a.key.Slice(row, seq.Rows), Arg: a.value.Slice(row, seq.Rows),
			Pos: seq.Pos, KV: seq.Cache.Layer(f.layer, seq.Pos),
		})
		f.Dispatch(row+skip, &device.Op{
			Kind: device.Attention, Dst: a.attended.Slice(row+skip, seq.Rows-skip), Src: a.query.Slice(row+skip, seq.Rows-skip),
			Pos: seq.Pos + skip, KV: seq.Cache.Layer(f.layer, seq.Pos+skip), Sliding: sliding,
		})
		row += seq.Rows
	}
}

// mixture is the feed-forward block of a layer that has experts.
func (f *Forward) mixture(row int, a *Activations) (whole bool) {
	f.project(row, a.router, a.normed, arch.Router)
	if f.Weights.Slots != nil {
		f.Dispatch(row, &device.Op{Kind: device.Route, Dst: f.Routing.expect(a.chosen.Shape), Src: a.router})
		return false
	}
	f.Dispatch(row, &device.Op{Kind: device.Route, Dst: a.chosen, Src: a.router})
	f.experts(row, a, a.chosen)
	f.combine(row, a, a.chosen)
	return true
}

// experts runs each row through the matrices of the stacks that it has chosen.
func (f *Forward) experts(row int, a *Activations, chosen device.View) {
	multiply := func(dst, src device.View, stack arch.Role) {
		f.Dispatch(row, &device.Op{Kind: device.Experts, Dst: dst, Src: src, Arg: f.tensor(stack).weight, Addend: chosen})
	}
	multiply(a.expertGate, a.normed, arch.GateExperts)
	multiply(a.expertUp, a.normed, arch.UpExperts)
	f.Dispatch(row, &device.Op{Kind: f.Weights.spec.Activation, Dst: a.expertGate, Src: a.expertGate, Arg: a.expertUp})
	multiply(a.expertOut, a.expertGate, arch.DownExperts)
}

// combine adds what the chosen experts gave to the hidden state.
func (f *Forward) combine(row int, a *Activations, chosen device.View) {
	f.Dispatch(row, &device.Op{
		Kind: device.Combine, Dst: a.normed, Src: a.expertOut, Arg: a.router, Addend: chosen,
		Renormalise: f.Weights.spec.Renormalise,
	})
	f.addResidual(row, a, arch.AfterFeedNorm)
}
