package cpu

import (
	"hash/maphash"
	"math"
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/sputter/sputter/engine/cpu/internal/ring"
	"github.com/sputter/sputter/engine/device"
)

// A stretch is consecutive steps that a [Memo] may stand in for, or one that is run
// as it is.
type stretch struct {
	steps []step
	pure  bool
	// reads is what it reads and has not written first. kept is what it writes and
	// no later step overwrites unread: the rest need not be put back.
	reads, writes, kept extents
}

// A recaller runs steps with the help of a memo.
type recaller struct {
	*executor
	// byLayer takes a stretch that is not known whole. Its own byLayer is nil, and
	// its stretches end with their layers.
	byLayer   *recaller
	stretches []stretch
	dead      extents
	// For the stretch in hand: the words of its key, its buffers in the order in
	// which it binds them, the pages that it stores to, and its results.
	words   []uint64
	buffers []*buffer
	stored  []*buffer
	results [][]byte
}

var seed = maphash.MakeSeed()

// recall is run, but for the stretches whose results are known. It reports whether
// all were.
func (r *recaller) recall(known *ring.Ring, steps []step) (all bool, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // hashing reads the model's file too
	defer r.recoverFault(&err)
	r.divide(steps)
	all = true
	for i := 0; i < len(r.stretches) && err == nil; i++ {
		s := &r.stretches[i]
		if r.step = &s.steps[0]; !s.pure {
			s.steps[0].forgetDigests()
			err = r.run(s.steps)
		} else if key := r.describe(s); !known.Get(key, r.results) {
			all, err = false, r.learn(known, key, s.steps)
		}
	}
	return all, err
}

// learn finds the results of the stretch in hand, and keeps them. Those of several
// layers are a second copy, which is kept only for work that has come round again.
func (r *recaller) learn(known *ring.Ring, key uint64, steps []step) error {
	if r.byLayer != nil && !oneLayer(steps) {
		again, err := r.byLayer.recall(known, steps)
		if again && err == nil {
			known.Put(key, r.results)
		}
		return err
	}
	for _, page := range r.stored {
		page.digest = 0
	}
	if err := r.run(steps); err != nil {
		return err
	}
	for _, page := range r.stored {
		page.contents()
	}
	known.Put(key, r.results)
	return nil
}

func oneLayer(steps []step) bool {
	for i := range steps {
		if steps[i].layer != steps[0].layer {
			return false
		}
	}
	return true
}

// pure reports whether a step is costly, cannot fail, and reaches KV only by pages.
func (s *step) pure() bool {
	switch s.kind {
	case device.Norm, device.MatMul, device.Add, device.SwiGLU, device.GeGLU, device.Scale, device.Rope,
		device.Store, device.Attention, device.Route, device.Experts, device.Combine:
	default:
		return false
	}
	return !s.faults && !s.viewsPrivate && !slices.ContainsFunc(s.pages, func(b *buffer) bool { return b.role != device.RoleKV })
}

func (s *step) forgetDigests() {
	for _, page := range s.pages {
		page.digest = 0
	}
	if b := s.dst.buffer; b != nil {
		b.digest = 0
	}
}

// divide cuts steps into stretches, and works back from the last to find what each
// must keep.
func (r *recaller) divide(steps []step) {
	r.stretches = r.stretches[:0]
	for from, to := 0, 1; from < len(steps); from, to = to, to+1 {
		pure := steps[from].pure()
		for pure && to < len(steps) && (r.byLayer != nil || steps[to].layer == steps[from].layer) && steps[to].pure() {
			to++
		}
		r.stretches = slices.Grow(r.stretches, 1)[:len(r.stretches)+1]
		s := &r.stretches[len(r.stretches)-1]
		*s = stretch{steps: steps[from:to], pure: pure, reads: s.reads[:0], writes: s.writes[:0], kept: s.kept[:0]}
		for i := range s.steps {
			s.follow(&s.steps[i])
		}
	}
	r.dead = r.dead[:0]
	for i := len(r.stretches) - 1; i >= 0; i-- {
		s := &r.stretches[i]
		s.kept = append(s.kept, s.writes...)
		for _, x := range r.dead {
			s.kept.remove(x)
		}
		for _, x := range s.writes {
			r.dead.add(x)
		}
		for _, x := range s.reads {
			r.dead.remove(x)
		}
		// The command buffer may end here, or read any buffer as a page.
		if first := &s.steps[0]; first.faults || first.kind == device.Embed || !s.pure && len(first.pages) > 0 {
			r.dead = r.dead[:0]
		}
	}
}

// follow notes what a step reads and writes, KV and weights aside.
func (s *stretch) follow(step *step) {
	// These leave some of Dst as it is, or work in place.
	readsDst := !s.pure || step.kind == device.Rope || step.kind == device.Experts
	for i, o := range step.operands() {
		if o.buffer != nil && !o.buffer.constant && (i > 0 || readsDst) && !s.writes.covers(o.extent) {
			s.reads.add(o.extent)
		}
	}
	if s.pure && step.dst.buffer != nil {
		s.writes.add(step.dst.extent)
	}
}

// describe hashes all that a stretch's results depend on, and lists those results.
func (r *recaller) describe(s *stretch) uint64 {
	r.words, r.buffers, r.stored, r.results = r.words[:0], r.buffers[:0], r.stored[:0], r.results[:0]
	r.words = append(r.words, maphash.String(seed, r.set.Name))
	for i := range s.steps {
		r.describeStep(&s.steps[i])
	}
	for _, x := range s.reads {
		r.words = append(r.words, maphash.Bytes(seed, x.bytes()))
	}
	for _, x := range s.kept {
		r.words, r.results = append(r.words, r.number(x.buffer), pair(x.from, x.to)), append(r.results, x.bytes())
	}
	for _, page := range r.stored {
		r.results = append(r.results, page.data, bytesOf(unsafe.Slice(&page.digest, 1)))
	}
	return maphash.Bytes(seed, bytesOf(r.words))
}

func (r *recaller) describeStep(s *step) {
	flags := int(s.kind) << 3
	if s.packed != nil {
		flags |= 4
	}
	if s.halves {
		flags |= 1
	}
	if s.renormalise {
		flags |= 2
	}
	words := r.words
	words = append(words, pair(flags, s.pos), pair(int(math.Float32bits(s.value)), int(math.Float32bits(s.eps))))
	for _, o := range s.operands() {
		place, shape := uint64(o.from)<<8|uint64(o.Type), pair(o.Rows, o.Cols)
		switch b := o.buffer; {
		case b == nil:
			words = append(words, 0)
		case !b.constant:
			words = append(words, r.number(b), place, shape)
		case len(o.data) < len(b.data) && b.matrix == device.Shape{}: // some rows of a RoPE table
			words = append(words, maphash.Bytes(seed, o.data), uint64(o.Type), shape)
		default:
			words = append(words, b.contents(), place, shape)
		}
	}
	r.words = words
	if len(s.pages) > 0 {
		r.words = append(r.words, maphash.Comparable(seed, s.cache.KVLayout), uint64(s.cache.Sliding))
	}
	for _, page := range s.pages {
		r.words = append(r.words, r.number(page), page.contents())
		if s.kind == device.Store && !slices.Contains(r.stored, page) {
			r.stored = append(r.stored, page)
		}
	}
}

// number tells a stretch's buffers apart, in a way that is the same on any device.
func (r *recaller) number(b *buffer) uint64 {
	if b.number >= len(r.buffers) || r.buffers[b.number] != b {
		b.number, r.buffers = len(r.buffers), append(r.buffers, b)
	}
	return uint64(b.number + 1)
}

// contents is a hash of weights or of a KV page, which the host cannot write to.
func (b *buffer) contents() uint64 {
	if b.digest == 0 && b.mapped && b.matrix != (device.Shape{}) {
		b.digest = maphash.Comparable(seed, mappedMatrix{data: &b.data[0], matrix: b.matrix})
	} else if b.digest == 0 {
		b.digest = maphash.Bytes(seed, b.data)
	}
	return b.digest
}

func pair(a, b int) uint64 { return uint64(a)<<32 ^ uint64(b) }

func bytesOf(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}
