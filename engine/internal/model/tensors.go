package model

import (
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/arch"
	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/tokenizer"
)

// A tensor is one of the architecture's, with its data. Vectors are F32 whatever
// the file holds.
type tensor struct {
	arch.Tensor
	stored gguf.Tensor
}

// findTensors matches the file's tensors to the architecture's. One left over is
// refused, since running without it would give wrong text and no error.
func (f *File) findTensors() error {
	unused := map[string]bool{}
	for _, t := range f.source.Tensors() {
		unused[t.Name] = t.Name != arch.RopeDivisors
	}
	for wanted := range f.spec.Tensors() {
		t, ok := f.source.Tensor(wanted.Name)
		if !ok && wanted.Optional {
			continue
		}
		if !ok {
			return fmt.Errorf("tensor %s is missing", wanted.Name)
		}
		if err := checkShape(t, wanted.Shape); err != nil {
			return err
		}
		if len(t.Dims) == 1 {
			t.Type, t.Data = gguf.F32, Bytes(decode(t))
		}
		f.tensors = append(f.tensors, tensor{wanted, t})
		unused[t.Name] = false
	}
	for _, t := range f.source.Tensors() {
		if unused[t.Name] {
			return fmt.Errorf("tensor %s is no part of the %s architecture as sputter runs it", t.Name, f.spec.Name)
		}
	}
	return f.checkTail()
}

func checkShape(t gguf.Tensor, shape []int) error {
	want := slices.Clone(shape)
	slices.Reverse(want)
	if !slices.Equal(t.Dims, want) {
		return fmt.Errorf("tensor %s has shape %v, but the metadata calls for %v", t.Name, t.Dims, want)
	}
	return nil
}

// checkTail refuses a file whose last weights are zeros. A downloader that makes
// the file at its full size leaves it so, and it would run and give wrong text.
// Biases may well be zero, and so may the rows of special tokens.
func (f *File) checkTail() error {
	for _, last := range slices.Backward(f.source.Tensors()) {
		i := slices.IndexFunc(f.tensors, func(t tensor) bool { return t.Name == last.Name })
		if i < 0 || f.tensors[i].Bias {
			continue
		}
		size := device.Type(last.Type).RowSize(last.Dims[0])
		row := len(last.Data)/size - 1
		if role := f.tensors[i].Role; role == arch.Embedding || role == arch.Output {
			kinds, _ := f.source.Int32s("tokenizer.ggml.token_type") // The tokenizer has checked them.
			for row > 0 && kinds != nil && kinds[row] != tokenizer.KindNormal {
				row--
			}
		}
		if !slices.ContainsFunc(last.Data[row*size:], func(b byte) bool { return b != 0 }) {
			return fmt.Errorf("the file ends in zeros, in tensor %s: is its download unfinished?", last.Name)
		}
		break
	}
	return nil
}

// decode is a tensor of one row as f32.
func decode(t gguf.Tensor) []float32 {
	values := make([]float32, t.Dims[0])
	device.Type(t.Type).Decode(values, t.Data)
	return values
}
