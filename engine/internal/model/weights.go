package model

import (
	"cmp"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/arch"
)

// An Allocator makes buffers, as [device.Device.NewBuffer] does.
type Allocator = func(device.BufferSpec) (device.Buffer, error)

// Weights are a model's tensors on a device.
type Weights struct {
	// Slots is nil unless experts are streamed. Each stack is then one of slots.
	Slots *Slots

	spec *arch.Spec
	// roles has the tensors outside the layers, and then each layer's.
	roles [][arch.Roles]*parameters

	buffers     []device.Buffer
	size, split int64
}

type parameters struct{ weight, bias device.View }

// absent stands for each tensor that a model lacks.
var absent parameters

func (w *Weights) at(layer int, role arch.Role) *parameters {
	return cmp.Or(w.roles[layer+1][role], &absent)
}

// Upload puts the weights on a device, with room for that many experts of each
// layer. The spec says what the buffers are for.
func (f *File) Upload(allocate Allocator, slots int, spec device.BufferSpec) (*Weights, error) {
	w := &Weights{spec: f.spec, roles: make([][arch.Roles]*parameters, f.spec.Layers+1)}
	w.buffers = make([]device.Buffer, 0, len(f.tensors))
	uploaded := make([]parameters, len(f.tensors))
	if slots < f.spec.Experts {
		w.Slots = newSlots(f, slots)
	}
	spec.Mapped = f.source.Mapped()
	layerSizes := make([]int64, f.spec.Layers)
	for i := range f.tensors {
		t := &f.tensors[i]
		buffer, shape := t.describe(spec, min(slots, f.spec.Experts))
		view := device.View{Shape: shape}
		var err error
		if view.Buffer, err = allocate(buffer); err != nil {
			w.Release()
			return nil, err
		}
		if lanes, _ := shape.Type.Block(); lanes > 1 {
			f.source.Evict(t.stored) // the device may now have a repacked copy
		}
		w.roles[t.Layer+1][t.Role] = cmp.Or(w.roles[t.Layer+1][t.Role], &uploaded[i])
		if t.Bias {
			w.at(t.Layer, t.Role).bias = view
		} else {
			w.at(t.Layer, t.Role).weight = view
		}
		w.buffers = append(w.buffers, view.Buffer)
		w.size += int64(buffer.Size)
		if t.Layer != device.NoLayer {
			layerSizes[t.Layer] += int64(buffer.Size)
		}
	}
	embedding, output := w.at(device.NoLayer, arch.Embedding), *w.at(device.NoLayer, arch.Output)
	if output.weight.Buffer == nil {
		output.weight = embedding.weight
		w.roles[0][arch.Output] = &output
	}
	layerSizes[0] += int64(embedding.weight.Size())
	layerSizes[len(layerSizes)-1] += int64(w.at(device.NoLayer, arch.OutputNorm).weight.Size() + output.weight.Size() + output.bias.Size())
	w.split = slices.Max(layerSizes)
	return w, nil
}

// describe completes the spec of a tensor's buffer. A stack that has fewer slots
// than experts starts empty.
func (t *tensor) describe(spec device.BufferSpec, slots int) (device.BufferSpec, device.Shape) {
	shape := device.Shape{Type: device.Type(t.stored.Type), Rows: 1, Cols: t.Shape[len(t.Shape)-1]}
	spec.Role, spec.Layer, spec.Data = device.RoleWeights, t.Layer, t.stored.Data
	switch {
	case t.IsStack():
		shape.Rows = slots * t.Shape[1]
		spec.Role, spec.Matrix, spec.Stack = device.RoleExpert, shape, slots
		if slots < t.Shape[0] {
			spec.Data = nil
		}
	case len(t.Shape) == 2:
		shape.Rows = t.Shape[0]
		spec.Matrix = shape
	}
	spec.Size = shape.Size()
	return spec, shape
}

// SlotsWithin is how many experts of each layer fit a device's budget, with the
// other weights and a quarter of it left for KV and scratch. It is at least 1 for
// a mixture, and 0 for any other model.
func (f *File) SlotsWithin(budget int64) int {
	if f.spec.Experts == 0 {
		return 0
	}
	room, each := budget/4*3, int64(0)
	for i := range f.tensors {
		if t := &f.tensors[i]; t.IsStack() {
			each += int64(len(t.stored.Data) / f.spec.Experts)
		} else {
			room -= int64(len(t.stored.Data))
		}
	}
	return int(min(max(room/each, 1), int64(f.spec.Experts)))
}

// Size is the size in bytes of all the weights.
func (w *Weights) Size() int64 { return w.size }

// SplitSize is the most that one layer binds, counting the embedding with the
// first layer and the head with the last.
func (w *Weights) SplitSize() int64 { return w.split }

// Release gives the weights back to the device.
func (w *Weights) Release() {
	for _, buffer := range w.buffers {
		buffer.Release()
	}
}
