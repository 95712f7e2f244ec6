package devicetest

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sputter/sputter/engine/device"
)

// margin is the number of bytes on each side of a view. They are all ones: NaN
// to a kernel that reads them, and checked in case one writes them.
const margin = 68

var (
	nan = float32(math.NaN())
	inf = float32(math.Inf(1))

	nonFinite = []float32{nan, inf, -inf}
)

// A rig is one subtest and its device.
type rig struct {
	*testing.T
	dev     device.Device
	random  *rand.Rand
	buffers []device.Buffer
	closed  bool
}

func (r *rig) close() {
	if r.closed {
		return
	}
	r.closed = true
	for _, b := range r.buffers {
		b.Release()
	}
	if err := r.dev.Close(); err != nil {
		r.Errorf("Close: %v", err)
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// buffer allocates a buffer that lasts as long as the subtest.
func (r *rig) buffer(spec device.BufferSpec) device.Buffer {
	r.Helper()
	b, err := r.dev.NewBuffer(spec)
	r.must(err)
	r.buffers = append(r.buffers, b)
	return b
}

// view puts values, a slice of float32 or int32, in a new buffer with margins.
func (r *rig) view(shape device.Shape, values any) device.View {
	r.Helper()
	data := bytes.Repeat([]byte{0xff}, shape.Size()+2*margin)
	_, err := binary.Encode(data[margin:], binary.LittleEndian, values)
	r.must(err)
	b := r.buffer(device.BufferSpec{Role: device.RoleResult, Size: len(data)})
	r.must(b.Write(0, data))
	return device.View{Buffer: b, Offset: margin, Shape: shape}
}

func (r *rig) floats(cols int, values []float32) device.View {
	return r.view(device.Shape{Type: device.F32, Rows: len(values) / cols, Cols: cols}, values)
}

func (r *rig) words(values ...int32) device.View {
	return r.view(device.Shape{Type: device.I32, Rows: len(values), Cols: 1}, values)
}

// blank is an output that starts as NaN.
func (r *rig) blank(rows, cols int) device.View {
	return r.floats(cols, slices.Repeat([]float32{nan}, rows*cols))
}

// read decodes the whole of what view made, and checks its margins.
func (r *rig) read(v device.View, values any) {
	r.Helper()
	data := make([]byte, v.Buffer.Size())
	r.must(v.Buffer.Read(0, data))
	if outside := slices.Concat(data[:margin], data[margin+v.Size():]); bytes.Count(outside, []byte{0xff}) != 2*margin {
		r.Errorf("a kernel wrote outside its %v view", v.Shape)
	}
	_, err := binary.Decode(data[margin:], binary.LittleEndian, values)
	r.must(err)
}

func (r *rig) readFloats(v device.View) []float32 {
	r.Helper()
	values := make([]float32, v.Rows*v.Cols)
	r.read(v, values)
	return values
}

func (r *rig) wantWords(what string, v device.View, want ...int32) {
	r.Helper()
	got := make([]int32, v.Rows*v.Cols)
	r.read(v, got)
	if !slices.Equal(got, want) {
		r.Errorf("%s: got %d, want %d", what, got, want)
	}
}

// noise returns n values between -1 and 1.
func (r *rig) noise(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = 2*r.random.Float32() - 1
	}
	return values
}

func label() device.Label {
	return device.Label{
		Phase: device.PhaseDecode, Path: device.PathStep, Timeout: 1000 * time.Hour,
		Spans: []device.Span{{Owner: device.Owner{Session: 1, Request: device.NoRequest}, Pos: 3, Rows: 1}},
	}
}

// encode returns a command buffer of ops, not yet committed.
func (r *rig) encode(ops ...device.Op) device.CommandBuffer {
	r.Helper()
	cb, err := r.dev.NewCommandBuffer(label())
	r.must(err)
	for i := range ops {
		r.must(cb.Dispatch(&ops[i]))
	}
	return cb
}

// run runs ops in one command buffer, which must complete.
func (r *rig) run(ops ...device.Op) {
	r.Helper()
	cb := r.encode(ops...)
	defer cb.Release()
	cb.Commit()
	r.must(device.Await(r.Context(), cb))
}

// wantNear checks each lane to within tolerance, relative above 1.
func (r *rig) wantNear(what string, got []float32, want []float64, tolerance float64) {
	r.Helper()
	for i := range want {
		if !(math.Abs(float64(got[i])-want[i]) <= tolerance*max(1, math.Abs(want[i]))) {
			r.Errorf("%s: lane %d of %d is %g, want %g", what, i, len(want), got[i], want[i])
			return
		}
	}
}

func (r *rig) wantSameBits(what string, got, want []float32) {
	r.Helper()
	for i := range want {
		if math.Float32bits(got[i]) != math.Float32bits(want[i]) {
			r.Errorf("%s: lane %d of %d is %g, want exactly %g", what, i, len(want), got[i], want[i])
			return
		}
	}
}

// wantPoisoned checks that exactly the lanes that depend on a NaN or Inf are
// not finite.
func (r *rig) wantPoisoned(what string, got []float32, depends func(lane int) bool) {
	r.Helper()
	for i, x := range got {
		if finite := x-x == 0; finite == depends(i) {
			r.Errorf("%s: lane %d of %d is %g; does it depend on that lane? %t", what, i, len(got), x, depends(i))
			return
		}
	}
}

// with returns a copy of values with one changed.
func with(values []float32, index int, value float32) []float32 {
	values = slices.Clone(values)
	values[index] = value
	return values
}
