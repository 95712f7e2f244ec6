// Package ring keeps byte strings by key, in a bounded mapping outside the Go heap.
// New entries overwrite the oldest.
package ring

import (
	"sync"
	"sync/atomic"

	"github.com/sputter/sputter/engine/cpu/internal/host"
)

// A Ring is safe for concurrent use. Bytes are copied outside its lock.
type Ring struct {
	mu sync.Mutex
	// memory is the part of the mapping in use, and its capacity the whole.
	memory  []byte
	next    int
	entries map[uint64]*entry
	// order has the entries from the oldest.
	order []*entry
}

type entry struct {
	key      uint64
	from, to int
	// users counts the copies to or from it that are under way.
	users atomic.Int32
}

// New maps limit bytes, and uses none until Grow is called.
func New(limit int) (*Ring, error) {
	memory, err := host.Map(limit)
	if err != nil {
		return nil, err
	}
	return &Ring{memory: memory[:0:limit], entries: map[uint64]*entry{}}, nil
}

// Grow lets the ring use that many bytes, up to its limit.
func (r *Ring) Grow(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory = r.memory[:min(max(size, len(r.memory)), cap(r.memory))]
}

// Get fills parts from the entry that Put made of such parts, if it is still there.
func (r *Ring) Get(key uint64, parts [][]byte) bool {
	r.mu.Lock()
	e := r.entries[key]
	if e == nil || e.to-e.from != size(parts) {
		r.mu.Unlock()
		return false
	}
	e.users.Add(1)
	rest := r.memory[e.from:e.to]
	// An entry that is in use moves on before the ring comes round to it.
	doomed := (e.from-r.next+len(r.memory))%len(r.memory) < len(r.memory)/8
	r.mu.Unlock()

	for _, part := range parts {
		rest = rest[copy(part, rest):]
	}
	e.users.Add(-1)
	if doomed {
		r.Put(key, parts)
	}
	return true
}

// Put keeps a copy of parts, unless that would take over a quarter of the ring, or
// the place of an entry that is being copied.
func (r *Ring) Put(key uint64, parts [][]byte) {
	e, rest := r.reserve(key, size(parts))
	if e == nil {
		return
	}
	for _, part := range parts {
		rest = rest[copy(rest, part):]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[key] = e
	e.users.Add(-1)
}

// reserve returns a new entry with one user, and its memory, or nil.
func (r *Ring) reserve(key uint64, n int) (*entry, []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n == 0 || n > len(r.memory)/4 {
		return nil, nil
	}
	if r.next+n > len(r.memory) {
		if !r.evict(r.next, len(r.memory)) {
			return nil, nil
		}
		r.next = 0
	}
	e := &entry{key: key, from: r.next, to: r.next + n}
	if !r.evict(e.from, e.to) {
		return nil, nil
	}
	e.users.Store(1)
	r.next, r.order = e.to, append(r.order, e)
	return e, r.memory[e.from:e.to]
}

// evict drops the entries that start in a range just ahead of the newest, and
// reports whether it could.
func (r *Ring) evict(from, to int) bool {
	for ; len(r.order) > 0 && from <= r.order[0].from && r.order[0].from < to; r.order = r.order[1:] {
		oldest := r.order[0]
		if oldest.users.Load() > 0 {
			return false
		}
		if r.entries[oldest.key] == oldest {
			delete(r.entries, oldest.key)
		}
	}
	return true
}

// Close unmaps the ring, which must not be used afterwards.
func (r *Ring) Close() error { return host.Unmap(r.memory[:cap(r.memory)]) }

func size(parts [][]byte) (n int) {
	for _, part := range parts {
		n += len(part)
	}
	return n
}
