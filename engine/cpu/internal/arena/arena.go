// Package arena holds packed weights and KV pages outside the Go heap. There they
// can have huge pages, are reused as soon as they are free, and do not double the
// garbage that the collector allows.
package arena

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sputter/sputter/engine/cpu/internal/host"
)

const (
	// regionSize is address space: a page costs nothing until it is written.
	regionSize = 256 << 20
	// heapBelow keeps a tiny model from paying for a mapping and a huge page.
	heapBelow = 24 << 10
	// heapTotal bounds those blocks, or a prompt cache of them would take twice its size.
	heapTotal = 8 << 20
	cacheLine = 64
)

// An Arena suits blocks of a few sizes, since it reuses a block only at its own
// size. The zero Arena is ready, and it is safe for concurrent use.
type Arena struct {
	mu      sync.Mutex
	regions [][]byte
	unused  []byte // the rest of the last region
	free    map[int][][]byte
	live    int
}

// A Block is memory that lasts until its last Release. The zero Block is empty.
type Block struct {
	Bytes []byte
	users atomic.Int64
	arena *Arena // nil if the collector frees it
}

// Allocate makes b a block of zeros with one user, for a caller that holds that
// many bytes already.
func (a *Arena) Allocate(b *Block, size int, held int64) error {
	if size < heapBelow && held < heapTotal {
		b.Bytes = make([]byte, size)
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if free := a.free[size]; len(free) > 0 {
		b.Bytes, a.free[size] = free[len(free)-1], free[:len(free)-1]
		clear(b.Bytes)
	} else {
		padded := (size + cacheLine - 1) &^ (cacheLine - 1)
		if padded > len(a.unused) {
			region, err := host.Map(max(padded, regionSize))
			if err != nil {
				return err
			}
			a.regions, a.unused = append(a.regions, region), region
		}
		b.Bytes, a.unused = a.unused[:size], a.unused[padded:]
	}
	a.live++
	b.arena = a
	b.users.Store(1)
	return nil
}

// Retain adds a user. It returns false if the block needs no count of them.
func (b *Block) Retain() bool {
	if b.arena != nil {
		b.users.Add(1)
	}
	return b.arena != nil
}

// Release removes a user. The arena's memory goes back to the system with its
// last block.
func (b *Block) Release() {
	a := b.arena
	if a == nil || b.users.Add(-1) != 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.live--; a.live == 0 {
		_ = a.unmap() // it fails only for memory that is not mapped
		return
	}
	if a.free == nil {
		a.free = map[int][][]byte{}
	}
	a.free[len(b.Bytes)] = append(a.free[len(b.Bytes)], b.Bytes)
}

// Close unmaps every block. Afterwards they may only be released.
func (a *Arena) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.unmap()
}

func (a *Arena) unmap() (err error) {
	for _, region := range a.regions {
		err = errors.Join(err, host.Unmap(region))
	}
	a.regions, a.unused, a.free = nil, nil, nil
	return err
}
