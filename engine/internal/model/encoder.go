package model

import (
	"unsafe"

	"github.com/sputter/sputter/engine/device"
)

// An Encoder dispatches ops to a command buffer without allocating, and keeps
// the first error so that the forward pass need not check each.
type Encoder struct {
	// FirstRow is the row of the label at which the pass starts.
	FirstRow int

	cb      device.CommandBuffer
	unfused bool
	layer   int
	op      device.Op
	err     error
}

// Begin starts encoding into cb.
func (e *Encoder) Begin(cb device.CommandBuffer) {
	*e = Encoder{cb: cb, unfused: cb.Label().Path == device.PathComposed, layer: device.NoLayer}
}

// Dispatch encodes an op whose rows start at the given row of the pass.
func (e *Encoder) Dispatch(row int, op *device.Op) {
	if e.err == nil {
		e.op = *op
		e.op.Layer, e.op.Row = e.layer, e.FirstRow+row
		e.err = e.cb.Dispatch(&e.op)
	}
}

func (e *Encoder) leaveLayer() { e.layer = device.NoLayer }

// Err is the first error since Begin.
func (e *Encoder) Err() error { return e.err }

// Bytes is the memory of values, for copying to and from a buffer.
func Bytes[T int32 | float32](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}
