// Package kv keeps the pages that hold keys and values: a [Pool] is the budget
// that a model's sessions share, with their prompt cache, and a [Table] is one
// session's pages. It tracks memory only. Which positions really ran is for the
// caller to know, and to say through [Table.Share].
package kv

import (
	"container/list"
	"errors"
	"fmt"
	"sync"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/arch"
)

const pagePositions = device.PagePositions

// pagesFor is how many pages hold n positions.
func pagesFor(n int) int { return (n + pagePositions - 1) / pagePositions }

// A Pool hands out pages within a budget. It is safe for concurrent use.
type Pool struct {
	// Audited means that a table takes cached pages only through Adopt, after which
	// they are checked. Set it before use.
	Audited bool

	allocate func(device.BufferSpec) (device.Buffer, error)
	layout   device.KVLayout
	budget   int64

	// Each layer is full or, if it sees only window positions, sliding. The sizes
	// are those of a page over all such layers.
	allLayers, fullLayers, slidingLayers []int
	fullSize, slidingSize                int64
	window                               int

	mu   sync.Mutex
	live int // pages that exist
	idle int // of those, the ones that only the cache holds
	// used is the bytes that exist, and held those that tables hold.
	used, held int64
	maxIdle    int64
	cached     map[key]*page
	// recent orders the cached pages from most to least recently used. A page
	// always comes after its parent.
	recent list.List
}

// A page is pagePositions positions in every layer. Each layer has a buffer of
// its own, so that a command buffer for one layer binds only that layer's KV.
type page struct {
	// buffers are those of the full layers, and sliding is nil or the rest.
	buffers, sliding []device.Buffer
	// tables is how many hold it, and sliders how many of those hold sliding too.
	tables, sliders int
	spoiled         bool // a fault may have reached it
	key             key
	entry           *list.Element // nil unless cached
}

// NewPool returns an empty pool of budget bytes.
func NewPool(allocate func(device.BufferSpec) (device.Buffer, error), spec *arch.Spec, mode device.KVMode, budget int64) *Pool {
	p := &Pool{allocate: allocate, layout: spec.KVLayout(mode), budget: budget, maxIdle: LargestCache, window: spec.Sliding, cached: map[key]*page{}}
	for layer, slides := range spec.Slides {
		p.allLayers = append(p.allLayers, layer)
		if slides {
			p.slidingLayers = append(p.slidingLayers, layer)
		} else {
			p.fullLayers = append(p.fullLayers, layer)
		}
	}
	size := int64(p.layout.PageSize())
	p.fullSize, p.slidingSize = int64(len(p.fullLayers))*size, int64(len(p.slidingLayers))*size
	return p
}

// A BudgetError is a reservation that the pool's budget cannot cover.
type BudgetError struct {
	Needed, Available int64
	// Hopeless means that it would not fit even with the pool to itself.
	Hopeless bool
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("%v: %d bytes needed, %d bytes available", device.ErrKVExhausted, e.Needed, e.Available)
}

func (e *BudgetError) Unwrap() error { return device.ErrKVExhausted }

// PageSize is the size in bytes of a page, over all layers.
func (p *Pool) PageSize() int64 { return p.fullSize + p.slidingSize }

// Bound is the bytes that attention binds for rows rows from position pos: in all
// layers, and in the layer where that is most.
func (p *Pool) Bound(pos, rows int) (all, largest int64) {
	pages, open := int64(pagesFor(pos+rows)), int64(0)
	seen := pages - int64(p.firstSeen(pos))
	if p.layout.Mode == device.KVKivi {
		open = (pages - int64(pos/pagePositions)) * int64(p.openLayout().PageSize())
	}
	all = pages*p.fullSize + seen*p.slidingSize + open*int64(len(p.allLayers))
	if p.fullSize == 0 {
		pages = seen
	}
	return all, pages*int64(p.layout.PageSize()) + open
}

// CanHold reports whether the budget covers the pages of one context, while rows
// rows from position pos are written.
func (p *Pool) CanHold(pos, rows int) bool {
	pages := pagesFor(pos + rows)
	return int64(pages)*p.fullSize+int64(pages-p.keptFor(pos).From)*p.slidingSize <= p.budget
}

func (p *Pool) openLayout() device.KVLayout {
	return device.KVLayout{Mode: device.KVF16, Heads: p.layout.Heads, HeadDim: p.layout.HeadDim}
}

// Pages counts the pages that tables hold, and those that only the cache holds.
func (p *Pool) Pages() (held, idle int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.live - p.idle, p.idle
}

// makeRoom evicts what only the cache holds until more bytes fit, for a table that
// has some already. If they cannot fit it evicts nothing.
func (p *Pool) makeRoom(has, more int64) error {
	if available := p.budget - p.held; more > available {
		return &BudgetError{Needed: more, Available: available, Hopeless: has+more > p.budget}
	}
	for p.used+more > p.budget {
		p.evictOldest()
	}
	return nil
}

// newPage allocates the page with the given index, but for its sliding part.
func (p *Pool) newPage(index int, spec device.BufferSpec) (*page, error) {
	buffers, err := p.newPart(p.fullLayers, index, spec)
	if err != nil {
		return nil, err
	}
	p.live++
	p.held += p.fullSize
	return &page{buffers: buffers, tables: 1}, nil
}

// newPart allocates some layers of a page. If the device is short of KV memory,
// the cache gives way.
func (p *Pool) newPart(layers []int, index int, spec device.BufferSpec) ([]device.Buffer, error) {
	spec.Positions = device.Range{From: index * pagePositions, To: (index + 1) * pagePositions}
	buffers, err := p.newBuffers(layers, p.layout, spec)
	for errors.Is(err, device.ErrKVExhausted) && p.used > p.held {
		p.evictOldest()
		buffers, err = p.newBuffers(layers, p.layout, spec)
	}
	p.used += int64(len(buffers)) * int64(p.layout.PageSize())
	return buffers, err
}

// newBuffers allocates a buffer for each of some layers, or none.
func (p *Pool) newBuffers(layers []int, layout device.KVLayout, spec device.BufferSpec) ([]device.Buffer, error) {
	spec.Role, spec.Size = device.RoleKV, layout.PageSize()
	buffers := make([]device.Buffer, 0, len(layers))
	for _, spec.Layer = range layers {
		buffer, err := p.allocate(spec)
		if err != nil {
			release(buffers)
			return nil, err
		}
		buffers = append(buffers, buffer)
	}
	return buffers, nil
}

// hold adds a table to those that hold a cached page.
func (p *Pool) hold(pg *page) {
	if pg.tables++; pg.tables == 1 {
		p.idle--
		p.held += p.fullSize
	}
}

// drop ends one table's hold on a page.
func (p *Pool) drop(pg *page) {
	if pg.tables--; pg.tables > 0 {
		return
	}
	p.held -= p.fullSize
	if pg.entry != nil {
		p.idle++
	} else {
		p.free(pg)
	}
}

// free hands a page back to the device. The pool never reuses one, because a
// command buffer that timed out may still write to it.
func (p *Pool) free(pg *page) {
	release(pg.buffers)
	p.live--
	p.used -= p.fullSize
}

func release(buffers []device.Buffer) {
	for _, buffer := range buffers {
		buffer.Release()
	}
}
