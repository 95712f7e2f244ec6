package model

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// An Allocator makes buffers, as [device.Device.NewBuffer] does.
type Allocator = func(device.BufferSpec) (device.Buffer, error)

// Weights are a model's tensors on a device.
type Weights struct {
	spec *Spec

	embedding, outputNorm, output device.View
	layers                        []layer

	buffers     []device.Buffer
	size, split int64
}

type layer struct {
	attentionNorm                 device.View
	query, key, value, output     device.View
	queryBias, keyBias, valueBias device.View // qwen2
	queryNorm, keyNorm            device.View // qwen3
	feedNorm, gate, up, down      device.View
}

func newWeights(spec *Spec) *Weights {
	return &Weights{spec: spec, layers: make([]layer, spec.Layers)}
}

// Upload puts the weights on a device. The spec says what the buffers are for.
func (f *File) Upload(allocate Allocator, spec device.BufferSpec) (*Weights, error) {
	w := newWeights(&f.spec)
	spec.Mapped = f.source.Mapped()
	slots := w.slots()
	layerSizes := make([]int64, len(w.layers))
	for _, t := range f.tensors {
		slot := slots[t.slot]
		shape := device.Shape{Type: device.Type(t.Type), Rows: slot.rows, Cols: slot.cols}
		spec.Role, spec.Layer = device.RoleWeights, slot.layer
		spec.Data, spec.Size, spec.Matrix = t.Data, len(t.Data), device.Shape{}
		if slot.rows > 1 {
			spec.Matrix = shape
		}
		buffer, err := allocate(spec)
		if err != nil {
			w.Release()
			return nil, err
		}
		if slot.rows > 1 {
			f.source.Evict(t.Tensor) // the device may now have a repacked copy
		}
		*slot.view = device.View{Buffer: buffer, Shape: shape}
		w.buffers = append(w.buffers, buffer)
		w.size += int64(spec.Size)
		if slot.layer != device.NoLayer {
			layerSizes[slot.layer] += int64(spec.Size)
		}
	}
	if w.output.Buffer == nil {
		w.output = w.embedding
	}
	layerSizes[0] += int64(w.embedding.Size())
	layerSizes[len(layerSizes)-1] += int64(w.outputNorm.Size() + w.output.Size())
	w.split = slices.Max(layerSizes)
	return w, nil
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
