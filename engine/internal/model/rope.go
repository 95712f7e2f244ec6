package model

import (
	"fmt"
	"math"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/arch"
)

// Rope is the rotary tables, in segments of equal length. Growing them appends
// a segment and moves nothing, so a Rope taken earlier stays valid. A segment's
// view is of its first table, and those of other rotations follow in its buffer.
type Rope []device.View

// A rotation is an [arch.Rope], worked out.
type rotation struct {
	frequencies []float32
	magnitude   float64
}

func (f *File) findRotations() error {
	pairs := f.spec.HeadDim / 2
	if t, ok := f.source.Tensor(arch.RopeDivisors); ok {
		if err := checkShape(t, []int{pairs}); err != nil {
			return err
		}
		f.spec.Rope.Divisors = decode(t)
		for _, divisor := range f.spec.Rope.Divisors {
			if !(divisor > 0) {
				return fmt.Errorf("tensor %s holds %v, which is no RoPE scale", t.Name, divisor)
			}
		}
	}
	for _, rope := range f.spec.Ropes() {
		f.rotations = append(f.rotations, rotation{rope.Frequencies(pairs), rope.Magnitude})
	}
	return nil
}

// Positions is how many positions the tables cover.
func (r Rope) Positions() int {
	if len(r) == 0 {
		return 0
	}
	return len(r) * r[0].Rows
}

// RopeSize is the size in bytes of the segments, each of length positions, that
// n rows from pos bind.
func (f *File) RopeSize(length, pos, n int) int64 {
	segments := (pos+n-1)/length - pos/length + 1
	return int64(segments) * int64(length) * int64(len(f.rotations)*device.F32.RowSize(f.spec.HeadDim))
}

// rows is one rotation's angles for up to n positions from pos, as far as their
// segment goes. Past the last segment the view is out of bounds.
func (r Rope) rows(rotation, pos, n int) device.View {
	length := r[0].Rows
	index := min(pos/length, len(r)-1)
	from := pos - index*length
	if index < len(r)-1 {
		n = min(n, length-from)
	}
	return r[index].Slice(rotation*length+from, n)
}

// GrowRope appends a segment of length positions to r. The spec says what the
// buffer is for.
func (f *File) GrowRope(r Rope, length int, allocate Allocator, spec device.BufferSpec) (Rope, error) {
	spec.Data = Bytes(f.angles(device.Range{From: r.Positions(), To: r.Positions() + length}))
	spec.Role, spec.Size, spec.Layer = device.RoleWeights, len(spec.Data), device.NoLayer
	buffer, err := allocate(spec)
	if err != nil {
		return r, err
	}
	shape := device.Shape{Type: device.F32, Rows: length, Cols: f.spec.HeadDim}
	return append(r, device.View{Buffer: buffer, Shape: shape}), nil
}

// Release gives the tables back to the device.
func (r Rope) Release() {
	for _, segment := range r {
		segment.Buffer.Release()
	}
}

// angles is the cosines and sines of a range of positions. The file keeps the
// first segment, because a sweep loads one file thousands of times.
func (f *File) angles(positions device.Range) []float32 {
	if table, ok := f.firstAngles.Load(positions); ok {
		return table.([]float32)
	}
	table := make([]float32, 0, len(f.rotations)*positions.Len()*f.spec.HeadDim)
	for _, r := range f.rotations {
		for pos := positions.From; pos < positions.To; pos++ {
			for _, frequency := range r.frequencies {
				// The product is rounded to f32, as it was when the model was trained.
				sin, cos := math.Sincos(float64(float32(float32(pos) * frequency)))
				table = append(table, float32(r.magnitude*cos), float32(r.magnitude*sin))
			}
		}
	}
	if positions.From == 0 {
		f.firstAngles.Store(positions, table)
	}
	return table
}
