package kv

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// LargestCache is the limit, in bytes, of a new pool's prompt cache.
const LargestCache = 1 << 30

// NoToken stands for a position that came from an embedding. Nothing from its
// page on can be shared.
const NoToken = -1

// A key names a full page by all that went into it.
type key struct {
	parent *page
	tokens [pagePositions]int32
}

// keyAt is the key of the page that follows the shared ones, if they are still
// cached and tokens, which start at that page, fill it.
func (t *Table) keyAt(tokens []int32) (key, bool) {
	if len(tokens) < pagePositions {
		return key{}, false
	}
	k := key{tokens: [pagePositions]int32(tokens)}
	if t.shared > 0 {
		k.parent = t.pages[t.shared-1]
	}
	return k, (k.parent == nil || k.parent.entry != nil) && !slices.Contains(k.tokens[:], NoToken)
}

// Adopt extends a table of n positions with the cached pages that hold the
// start of tokens, and returns how many positions it added.
func (t *Table) Adopt(n int, tokens []int32) int {
	if n != t.shared*pagePositions || t.shared != len(t.pages) {
		return 0
	}
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	for {
		k, ok := t.keyAt(tokens[t.shared*pagePositions-n:])
		pg := t.pool.cached[k]
		if !ok || pg == nil {
			break
		}
		t.pool.hold(pg)
		t.push(pg)
		t.shared++
	}
	t.resume(n / pagePositions)
	t.adopted = device.Range{From: n / pagePositions, To: t.shared}
	return t.shared*pagePositions - n
}

// TakeAdopted returns, once, the buffers that the table has from the last Adopt.
func (t *Table) TakeAdopted() []device.Buffer {
	var buffers []device.Buffer
	for _, layer := range t.buffers {
		for index := t.adopted.From; index < t.adopted.To; index++ {
			if layer[index] != nil {
				buffers = append(buffers, layer[index])
			}
		}
	}
	t.adopted = device.Range{}
	return buffers
}

// Share puts the full pages that hold tokens, the start of the table, in the
// prompt cache. The caller vouches for those positions, and never goes back to
// a length inside them.
func (t *Table) Share(tokens []int32) {
	if len(tokens)/pagePositions <= t.shared {
		return
	}
	pool := t.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for {
		k, ok := t.keyAt(tokens[t.shared*pagePositions:])
		twin := pool.cached[k]
		if !ok || twin != nil && pool.window == 0 || t.pages[t.shared].spoiled {
			return
		}
		if twin != nil && pool.Audited {
			pool.evictAll(func(pg *page) bool { return pg == twin || pg.orphaned() })
		} else if twin != nil {
			t.merge(twin)
			t.shared++
			continue
		}
		pg := t.pages[t.shared]
		pg.key, pool.cached[k] = k, pg
		if k.parent == nil {
			pg.entry = pool.recent.PushFront(pg)
		} else {
			pg.entry = pool.recent.InsertAfter(pg, k.parent.entry)
		}
		t.shared++
	}
}

// Spoil marks every page of the table as unfit to share, and evicts those that
// are cached, with all that was computed from them. Otherwise one NaN in a
// cached page would ruin every later request with that prefix.
func (t *Table) Spoil() {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	for _, pg := range t.pages {
		pg.spoiled = true
	}
	t.pool.evictAll(func(pg *page) bool { return pg.spoiled || pg.orphaned() })
}

func (pg *page) orphaned() bool { return pg.key.parent != nil && pg.key.parent.entry == nil }

// Spoiled reports whether this table or another has spoiled one of its pages.
func (t *Table) Spoiled() bool {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	return slices.ContainsFunc(t.pages, func(pg *page) bool { return pg.spoiled })
}

// LimitCache sets the most, in bytes, that the prompt cache keeps for no session.
func (p *Pool) LimitCache(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.maxIdle = bytes
	p.trim()
}

// DropCache empties the prompt cache. Tables keep the pages that they hold.
func (p *Pool) DropCache() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.evictAll(func(*page) bool { return true })
}

// touch makes a chain of pages the most recently used.
func (p *Pool) touch(chain []*page) {
	for _, pg := range slices.Backward(chain) {
		if pg.entry != nil {
			p.recent.MoveToFront(pg.entry)
		}
	}
}

func (p *Pool) trim() {
	for int64(p.idle)*p.PageSize() > p.maxIdle {
		p.evictOldest()
	}
}

// evictOldest frees the least recently used page or sliding part that no table
// holds, of which there must be one. Such a page has no cached child: that would
// be idle too, and come after it.
func (p *Pool) evictOldest() {
	for entry := p.recent.Back(); ; entry = entry.Prev() {
		pg := entry.Value.(*page)
		if pg.tables == 0 {
			p.evict(pg)
			return
		}
		if p.freeSliding(pg) {
			return
		}
	}
}

// evictAll visits parents before their children.
func (p *Pool) evictAll(unwanted func(*page) bool) {
	for entry := p.recent.Front(); entry != nil; {
		pg := entry.Value.(*page)
		entry = entry.Next()
		if unwanted(pg) {
			p.evict(pg)
		}
	}
}

func (p *Pool) evict(pg *page) {
	p.recent.Remove(pg.entry)
	delete(p.cached, pg.key)
	pg.entry, pg.key = nil, key{}
	p.freeSliding(pg)
	if pg.tables == 0 {
		p.idle--
		p.free(pg)
	}
}
