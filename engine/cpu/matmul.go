package cpu

import (
	"unsafe"

	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/device"
)

// matMuls runs the matmul at the head of steps, and with it those that follow on
// the same activations, as q, k and v do. They then share one quantisation and
// one wait for the pool. It returns how many it ran.
func (e *executor) matMuls(steps []step) int {
	n := 1
	for n < len(steps) && steps[n].joins(steps[:n]) {
		n++
	}
	products := kernel.Grow(&e.products, n)
	for i := range products {
		s, p := &steps[i], &products[i]
		p.Dst, p.Stride, p.Weights, p.Packed = s.dst.floats(), s.dst.Cols, s.arg.data, s.packed
		if s.kind == device.MatMul {
			p.Addend = s.addend.floats()
		}
		if s.addend.Rows > 1 {
			p.AddendStride = s.dst.Cols
		}
	}
	if head := &steps[0]; head.kind == device.Experts {
		e.mixture.Multiply(head.src.floats(), head.addend.words(), head.addend.Cols, head.arg.Shape, products)
	} else {
		e.multiplier.Multiply(head.src.floats(), head.src.Rows, head.arg.Type, products)
	}
	clear(products)
	return n
}

// joins reports whether s gives the same result at the same time as the matmuls
// before it as it would after them.
func (s *step) joins(before []step) bool {
	head := &before[0]
	if s.kind != head.kind || s.faults || s.arg.Type != head.arg.Type || (s.packed == nil) != (head.packed == nil) ||
		s.src.Shape != head.src.Shape || &s.src.data[0] != &head.src.data[0] {
		return false
	}
	if s.kind == device.Experts && (s.arg.Shape != head.arg.Shape || s.dst.Shape != head.dst.Shape ||
		s.addend.Shape != head.addend.Shape || &s.addend.data[0] != &head.addend.data[0]) {
		return false
	}
	for i := range before {
		if s.touches(&before[i].dst) || before[i].touches(&s.dst) {
			return false
		}
	}
	return true
}

func (s *step) touches(o *operand) bool {
	return s.dst.overlaps(o) || s.src.overlaps(o) || s.arg.overlaps(o) || s.addend.overlaps(o)
}

func (o *operand) overlaps(other *operand) bool {
	a, b := uintptr(unsafe.Pointer(unsafe.SliceData(o.data))), uintptr(unsafe.Pointer(unsafe.SliceData(other.data)))
	return a < b+uintptr(len(other.data)) && b < a+uintptr(len(o.data))
}
