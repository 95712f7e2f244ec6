package cpu

import (
	"slices"

	"github.com/sputter/sputter/engine/cpu/internal/arena"
	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/cpu/internal/kv"
	"github.com/sputter/sputter/engine/device"
)

// A program is what a command buffer has encoded.
type program struct {
	steps []step
	pages [][]byte       // the steps' page lists, end to end
	bound []*buffer      // the buffers of those pages
	held  []*arena.Block // retained until reset
}

// A step is an op with its buffers resolved to memory.
type step struct {
	kind device.Kind
	// faults marks an op that reaches memory that it may not.
	faults bool
	// viewsPrivate marks one with a view of a KV page or of slots for experts.
	viewsPrivate        bool
	halves, renormalise bool
	word                int32
	value               float32
	eps                 float32
	index, layer        int
	pos, count          int
	lanes               device.Range

	dst, src, arg, addend operand
	cache                 kv.Cache
	pages                 []*buffer // those of cache
	// packed is the matrix as the kernels read it, if that differs.
	packed []byte
	// loaded is what a LoadExpert copies.
	loaded []byte
}

// An operand is a view's memory.
type operand struct {
	data []byte
	device.Shape
	extent
}

func (s *step) operands() [4]*operand { return [...]*operand{&s.dst, &s.src, &s.arg, &s.addend} }

func (o *operand) floats() []float32 { return kernel.As[float32](o.data) }

func (o *operand) words() []int32 { return kernel.As[int32](o.data) }

func (o *operand) row(r int) []float32 { return o.floats()[r*o.Cols:][:o.Cols] }

func (o *operand) wordRow(r int) []int32 { return o.words()[r*o.Cols:][:o.Cols] }

// encode appends a valid op.
func (p *program) encode(owner *processor, op *device.Op) {
	p.steps = slices.Grow(p.steps, 1)[:len(p.steps)+1] // reset has cleared it
	s := &p.steps[len(p.steps)-1]
	s.kind, s.halves, s.word, s.value, s.eps = op.Kind, op.Halves, op.Word, op.Value, op.Eps
	s.pos, s.count, s.lanes, s.renormalise, s.loaded = op.Pos, op.Count, op.Lanes, op.Renormalise, op.Data
	s.index, s.layer = len(p.steps)-1, op.Layer
	first := len(p.bound)
	s.faults = !p.bind(owner, s, op)
	s.pages = p.bound[first:]
}

// bind resolves an op's buffers. It fails if one is too small, released or
// another device's, or if the op would write to weights.
func (p *program) bind(owner *processor, s *step, op *device.Op) bool {
	operands := s.operands()
	for i, view := range op.Views() {
		if view.Rows <= 0 {
			continue
		}
		b := p.hold(owner, view.Buffer)
		if b == nil || b.constant && (view == &op.Dst || op.Kind == device.LoadExpert) {
			return false
		}
		from, to := view.Offset, view.Offset+view.Size()
		if from < 0 || to > len(b.data) {
			return false
		}
		s.viewsPrivate = s.viewsPrivate || b.private
		o := operands[i]
		o.buffer, o.from, o.to = b, from, to
		o.data, o.Shape = b.data[from:to], view.Shape
		if b.packed && view.Shape == b.matrix {
			s.packed = b.block.Bytes
		}
	}
	bound := op.PageRange()
	if bound.Len() == 0 {
		return true
	}
	if !op.InBounds() {
		return false
	}
	s.cache.KVLayout, s.cache.Pos, s.cache.Sliding, s.cache.First = op.KV.KVLayout, op.Pos, op.Sliding, bound.From
	s.cache.Pages = p.bindPages(owner, op.KV.Pages[bound.From:bound.To])
	if op.KV.Mode != device.KVKivi || op.Kind == device.FillKV {
		return s.cache.Pages != nil
	}
	s.cache.Open = p.bindPages(owner, op.KV.Open[:bound.To-op.Pos/device.PagePositions])
	return s.cache.Pages != nil && s.cache.Open != nil
}

// bindPages returns the memory of each page, or nil if one cannot be used.
func (p *program) bindPages(owner *processor, pages []device.Buffer) [][]byte {
	from := len(p.pages)
	for _, page := range pages {
		b := p.hold(owner, page)
		if b == nil || b.constant {
			return nil
		}
		p.pages, p.bound = append(p.pages, b.data), append(p.bound, b)
	}
	return p.pages[from:]
}

// hold keeps a buffer's memory alive. It returns nil for anything but a live
// buffer of the owner's.
func (p *program) hold(owner *processor, bound device.Buffer) *buffer {
	b, ok := bound.(*buffer)
	if !ok || b.owner != owner || b.released.Load() {
		return nil
	}
	if b.block.Retain() {
		p.held = append(p.held, &b.block)
	}
	return b
}

// reset empties the program, and lets go of the memory that it bound.
func (p *program) reset() {
	for _, block := range p.held {
		block.Release()
	}
	clear(p.held)
	clear(p.steps)
	clear(p.pages)
	clear(p.bound)
	p.steps, p.pages, p.bound, p.held = p.steps[:0], p.pages[:0], p.bound[:0], p.held[:0]
}
