package model

import (
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/arch"
)

// The steps that the forward pass is made of. Each takes the row of the pass that
// its views start at.

// tensor is the one that has a role in the layer being encoded, or outside layers.
func (f *Forward) tensor(role arch.Role) *parameters { return f.Weights.at(f.layer, role) }

func (f *Forward) norm(row int, dst, src device.View, role arch.Role) {
	if gain := f.tensor(role).weight; gain.Buffer != nil {
		f.Dispatch(row, &device.Op{Kind: device.Norm, Dst: dst, Src: src, Arg: gain, Eps: float32(f.Weights.spec.Eps)})
	}
}

// normHeads normalises each head of x.
func (f *Forward) normHeads(x device.View, role arch.Role) {
	dim := f.Weights.spec.HeadDim
	x.Rows, x.Cols = x.Rows*x.Cols/dim, dim
	f.norm(0, x, x, role)
}

func (f *Forward) scale(row int, x device.View, by float64) {
	if by != 1 {
		f.Dispatch(row, &device.Op{Kind: device.Scale, Dst: x, Src: x, Value: float32(by)})
	}
}

// rotate applies RoPE to a sequence's rows of x.
func (f *Forward) rotate(row int, x device.View, seq Sequence) {
	s := f.Weights.spec
	for done := 0; done < seq.Rows; {
		angles := seq.Rope.rows(s.RopeOf(f.layer), seq.Pos+done, seq.Rows-done)
		f.Dispatch(row+done, &device.Op{Kind: device.Rope, Dst: x.Slice(row+done, angles.Rows), Arg: angles, Halves: s.Halves})
		done += angles.Rows
	}
}

// project is dst = src × matrixᵀ + bias.
func (f *Forward) project(row int, dst, src device.View, role arch.Role) {
	t := f.tensor(role)
	if !f.unfused || t.bias.Buffer == nil {
		f.Dispatch(row, &device.Op{Kind: device.MatMul, Dst: dst, Src: src, Arg: t.weight, Addend: t.bias})
		return
	}
	f.Dispatch(row, &device.Op{Kind: device.MatMul, Dst: dst, Src: src, Arg: t.weight})
	f.Dispatch(row, &device.Op{Kind: device.Add, Dst: dst, Src: dst, Addend: t.bias})
}

// accumulate projects src and adds it to the hidden state, in one op if nothing
// comes between the two.
func (f *Forward) accumulate(row int, a *Activations, src device.View, matrix, norm arch.Role) {
	t := f.tensor(matrix)
	if f.unfused || t.bias.Buffer != nil || f.tensor(norm).weight.Buffer != nil || f.Weights.spec.ResidualScale != 1 {
		f.project(row, a.normed, src, matrix)
		f.addResidual(row, a, norm)
		return
	}
	f.Dispatch(row, &device.Op{Kind: device.MatMul, Dst: a.Hidden, Src: src, Arg: t.weight, Addend: a.Hidden})
}

// addResidual adds a block's output, which is in a.normed, to the hidden state.
func (f *Forward) addResidual(row int, a *Activations, norm arch.Role) {
	f.norm(row, a.normed, a.normed, norm)
	f.scale(row, a.normed, f.Weights.spec.ResidualScale)
	f.Dispatch(row, &device.Op{Kind: device.Add, Dst: a.Hidden, Src: a.normed, Addend: a.Hidden})
}
