// Package ring keeps byte strings by key, in a bounded mapping outside the Go heap.
// New entries overwrite the oldest.
package ring

import (
	"sync"

	"github.com/sputter/sputter/engine/cpu/internal/host"
)

// A Ring is safe for concurrent use.
type Ring struct {
	mu sync.RWMutex
	// memory is the part of the mapping in use, and its capacity the whole.
	memory []byte
	next   int
	places map[uint64]place
	// order has the entries from the oldest.
	order []place
}

type place struct {
	key      uint64
	from, to int
}

// New maps limit bytes, and uses none until Grow is called.
func New(limit int) (*Ring, error) {
	memory, err := host.Map(limit)
	if err != nil {
		return nil, err
	}
	return &Ring{memory: memory[:0:limit], places: map[uint64]place{}}, nil
}

// Grow lets the ring use that many bytes, up to its limit.
func (r *Ring) Grow(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory = r.memory[:min(max(size, len(r.memory)), cap(r.memory))]
}

// Get fills parts from the entry that Put made of such parts, if it is still there.
func (r *Ring) Get(key uint64, parts [][]byte) bool {
	r.mu.RLock()
	p, ok := r.places[key]
	if ok = ok && p.to-p.from == size(parts); ok {
		rest := r.memory[p.from:]
		for _, part := range parts {
			rest = rest[copy(part, rest):]
		}
	}
	// An entry that is in use moves on before the ring comes round to it.
	doomed := ok && (p.from-r.next+len(r.memory))%len(r.memory) < len(r.memory)/8
	r.mu.RUnlock()
	if doomed {
		r.Put(key, parts)
	}
	return ok
}

// Put keeps a copy of parts, unless that would take over a quarter of the ring.
func (r *Ring) Put(key uint64, parts [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := size(parts)
	if n == 0 || n > len(r.memory)/4 {
		return
	}
	if r.next+n > len(r.memory) {
		r.evict(r.next, len(r.memory))
		r.next = 0
	}
	p := place{key, r.next, r.next + n}
	r.evict(p.from, p.to)
	for _, part := range parts {
		r.next += copy(r.memory[r.next:], part)
	}
	r.places[key], r.order = p, append(r.order, p)
}

// evict drops the entries that start in a range just ahead of the newest.
func (r *Ring) evict(from, to int) {
	for ; len(r.order) > 0 && from <= r.order[0].from && r.order[0].from < to; r.order = r.order[1:] {
		if oldest := r.order[0]; r.places[oldest.key] == oldest {
			delete(r.places, oldest.key)
		}
	}
}

// Close unmaps the ring, which must not be used afterwards.
func (r *Ring) Close() error { return host.Unmap(r.memory[:cap(r.memory)]) }

func size(parts [][]byte) (n int) {
	for _, part := range parts {
		n += len(part)
	}
	return n
}
