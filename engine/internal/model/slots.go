package model

import (
	"slices"
	"sync"

	"github.com/sputter/sputter/engine/internal/arch"
	"github.com/sputter/sputter/engine/internal/gguf"
)

// NoExpert is a choice that no expert serves, and what an empty slot holds.
const NoExpert = -1

// stacks is the matrices that make up an expert.
var stacks = [...]arch.Role{arch.GateExperts, arch.UpExperts, arch.DownExperts}

// Slots is which experts the device will hold once all the work that has been
// committed has run. So that this order is the queue's, hold the lock from
// [Forward.Resume] until its command buffer is committed.
type Slots struct {
	sync.Mutex
	file   *File
	each   int // how many slots a layer has
	layers []layerSlots
	clock  uint64
}

type layerSlots struct {
	slots []slot
	// stored is the layer's stacks in the file.
	stored [len(stacks)]gguf.Tensor
}

type slot struct {
	// expert is NoExpert from when a copy is encoded until it is confirmed.
	expert int32
	// copied and used are times on the clock.
	copied, used uint64
}

// A Copy is one expert on its way into a slot.
type Copy struct {
	Layer  int
	Expert int32
	slot   int
	time   uint64
	// wave is the number of the wave that it is for.
	wave int
}

func newSlots(f *File, n int) *Slots {
	s := &Slots{file: f, each: n, layers: make([]layerSlots, f.spec.Layers)}
	for i := range f.tensors {
		if t := &f.tensors[i]; t.IsStack() {
			layer := &s.layers[t.Layer]
			layer.slots = slices.Repeat([]slot{{expert: NoExpert}}, n)
			layer.stored[slices.Index(stacks[:], t.Role)] = t.stored
		}
	}
	return s
}

// Confirm lets later work use the slots of copies that are known to have run,
// unless another copy has been encoded over them since.
func (s *Slots) Confirm(copies []Copy) {
	if len(copies) == 0 {
		return
	}
	layer := &s.layers[copies[0].Layer]
	for _, t := range layer.stored {
		s.file.source.Evict(t) // or the file's pages would add up to every expert
	}
	s.Lock()
	defer s.Unlock()
	for _, c := range copies {
		if slot := &layer.slots[c.slot]; slot.copied == c.time {
			slot.expert = c.Expert
		}
	}
}

// Empty has each expert that a slot holds copied again before its next use.
func (s *Slots) Empty() {
	s.Lock()
	defer s.Unlock()
	for _, layer := range s.layers {
		for i := range layer.slots {
			layer.slots[i].expert = NoExpert
		}
	}
}

// A place is where and when an expert is used.
type place struct {
	wanted     bool
	wave, slot int
}

// assign finds a place for each wanted expert of a layer, and appends the copies
// that this takes. Those already there go in the first wave. The others take the
// slots that were used longest ago, and start a new wave when none is left.
func (s *Slots) assign(layer int, places []place, copies []Copy) (_ []Copy, waves int) {
	slots := s.layers[layer].slots
	s.clock++
	for i := range slots {
		if e := slots[i].expert; e != NoExpert && places[e].wanted {
			places[e], slots[i].used = place{slot: i}, s.clock
		}
	}
	wave := 0
	for e := range places {
		if !places[e].wanted {
			continue
		}
		oldest := 0
		for i := range slots {
			if slots[i].used < slots[oldest].used {
				oldest = i
			}
		}
		if slots[oldest].used == s.clock {
			wave++
			s.clock++
		}
		slots[oldest] = slot{expert: NoExpert, copied: s.clock, used: s.clock}
		places[e] = place{wave: wave, slot: oldest}
		copies = append(copies, Copy{layer, int32(e), oldest, s.clock, wave})
	}
	return copies, wave + 1
}
