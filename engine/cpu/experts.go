package cpu

import (
	"math"
	"slices"

	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/device"
)

// route is one row of a [device.Route].
func route(chosen []int32, logits []float32) {
	n := 0
	for lane, x := range logits {
		if x-x != 0 {
			for i := range chosen {
				chosen[i] = device.Sentinel
			}
			return
		}
		at := n
		for at > 0 && x > logits[chosen[at-1]] {
			at--
		}
		if at < len(chosen) {
			n = min(n+1, len(chosen))
			copy(chosen[at+1:n], chosen[at:])
			chosen[at] = int32(lane)
		}
	}
}

// combine is one row of a [device.Combine].
func (e *executor) combine(s *step, r int) {
	dst, parts, logits, chosen := s.dst.row(r), s.src.row(r), s.arg.row(r), s.addend.wordRow(r)
	if slices.ContainsFunc(chosen, func(lane int32) bool { return lane < 0 || int(lane) >= len(logits) }) {
		for i := range dst {
			dst[i] = float32(math.NaN())
		}
		return
	}
	peak, total := slices.Max(logits), float32(0)
	if s.renormalise {
		for _, lane := range chosen {
			total += kernel.Exp(logits[lane] - peak)
		}
	} else {
		for _, x := range logits {
			total += kernel.Exp(x - peak)
		}
	}
	clear(dst)
	for i, lane := range chosen {
		e.set.Blend(dst, dst, parts[i*len(dst):][:len(dst)], 1, kernel.Exp(logits[lane]-peak)/total)
	}
}

func (e *executor) loadExpert(s *step) {
	if s.packed == nil {
		e.pool.Run((*copying)(e), (len(s.loaded)+copyBytes-1)/copyBytes)
	} else {
		e.pool.Run((*packing)(e), len(s.loaded)/s.dst.Type.RowSize(s.dst.Cols)/e.set.PanelRows)
	}
	s.arg.words()[0] = s.word
}

// copyBytes is the size of a task of copying.
const copyBytes = 128 << 10

// copying is the job of a [device.LoadExpert] whose stack is not packed.
type copying executor

func (job *copying) Run(_, task int) {
	s, from := job.step, task*copyBytes
	copy(s.dst.data[s.pos*len(s.loaded)+from:], s.loaded[from:min(from+copyBytes, len(s.loaded))])
}

// packing is the job of one whose stack is. A task is a panel.
type packing executor

func (job *packing) Run(_, panel int) {
	s := job.step
	given := job.set.PanelRows * s.dst.Type.RowSize(s.dst.Cols)
	packed := len(s.packed) / (len(s.dst.data) / given)
	job.set.Pack(s.packed[(s.pos*len(s.loaded)/given+panel)*packed:], s.loaded[panel*given:], s.dst.Type, s.dst.Cols)
}
