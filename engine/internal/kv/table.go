package kv

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// A Table is one session's pages. One goroutine at a time may use it.
type Table struct {
	pool  *Pool
	pages []*page
	// shared counts the leading pages that have been in the prompt cache. They
	// are full, and nothing may write to them.
	shared int
	// adopted is those of them that [Table.TakeAdopted] has yet to return.
	adopted device.Range
	// sliding lists the pages whose sliding part it holds.
	sliding []int

	// The same buffers again, by layer and then by page, as ops take them.
	buffers [][]device.Buffer
	// open is laid out like buffers, and holds kivi's f16 pages where there
	// are any. opened lists those pages.
	open   [][]device.Buffer
	opened []int
}

// NewTable returns a table with no pages.
func (p *Pool) NewTable() *Table {
	return &Table{pool: p, buffers: make([][]device.Buffer, len(p.allLayers)), open: make([][]device.Buffer, len(p.allLayers))}
}

// Layer is the cache of one layer, for an op whose rows start at pos.
func (t *Table) Layer(layer, pos int) device.KV {
	cache := device.KV{KVLayout: t.pool.layout, Pages: t.buffers[layer]}
	if cache.Mode == device.KVKivi {
		open := t.open[layer]
		cache.Open = open[min(pos/pagePositions, len(open)):]
	}
	return cache
}

// Reserve grows the table to hold n positions, or leaves it as it was. The spec
// says what the pages are for. Only the first few get their sliding parts, which is
// enough for any decode pass: Open takes the rest.
func (t *Table) Reserve(n int, spec device.BufferSpec) error {
	had, want := len(t.pages), pagesFor(n)
	if want <= had {
		return nil
	}
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	more := int64(want-had)*t.pool.fullSize + int64(want-max(had, t.pool.keptFor(n).From))*t.pool.slidingSize
	if err := t.pool.makeRoom(t.size(), more); err != nil {
		return err
	}
	for index := had; index < want; index++ {
		pg, err := t.pool.newPage(index, spec)
		if err != nil {
			t.keep(had)
			return err
		}
		t.push(pg)
	}
	err := t.takeSliding(device.Range{From: had, To: min(want, had+2)}, spec)
	if err != nil {
		t.keep(had)
	}
	return err
}

// size is the bytes that the table holds.
func (t *Table) size() int64 {
	return int64(len(t.pages))*t.pool.fullSize + int64(len(t.sliding))*t.pool.slidingSize
}

func (t *Table) push(pg *page) {
	t.pages = append(t.pages, pg)
	for layer := range t.buffers {
		t.buffers[layer] = append(t.buffers[layer], nil)
		t.open[layer] = append(t.open[layer], nil)
	}
	t.bind(len(t.pages)-1, t.pool.fullLayers, pg.buffers)
}

// bind gives ops the buffers of some layers of a page.
func (t *Table) bind(index int, layers []int, buffers []device.Buffer) {
	for i, layer := range layers {
		t.buffers[layer][index] = buffers[i]
	}
}

// Truncate gives up the pages that the first n positions do not need. Position
// n must not lie inside a shared page.
func (t *Table) Truncate(n int) {
	if want := pagesFor(n); want < len(t.pages) {
		t.pool.mu.Lock()
		defer t.pool.mu.Unlock()
		t.keep(want)
	}
}

func (t *Table) keep(pages int) {
	t.closePages(func(index int) bool { return index >= pages })
	t.dropSliding(func(index int) bool { return index >= pages }, true)
	t.pool.touch(t.pages[:t.shared])
	for _, pg := range t.pages[pages:] {
		t.pool.drop(pg)
	}
	t.pool.trim()
	t.pages = slices.Delete(t.pages, pages, len(t.pages))
	t.shared, t.adopted.To = min(t.shared, pages), min(t.adopted.To, pages)
	for layer := range t.buffers {
		t.buffers[layer] = slices.Delete(t.buffers[layer], pages, len(t.buffers[layer]))
		t.open[layer] = t.open[layer][:pages]
	}
}

// Open makes reserved positions writable. In kivi that takes an f16 page for
// each of their pages. These come and go like scratch, outside the budget.
func (t *Table) Open(positions device.Range, spec device.BufferSpec) error {
	pages := device.Range{From: positions.From / pagePositions, To: min(pagesFor(positions.To), len(t.pages))}
	if err := t.openSliding(pages, spec); err != nil || t.pool.layout.Mode != device.KVKivi {
		return err
	}
	for index := pages.From; index < pages.To; index++ {
		if t.open[0][index] != nil {
			continue
		}
		buffers, err := t.pool.newBuffers(t.pool.allLayers, t.pool.openLayout(), spec)
		if err != nil {
			return err
		}
		for layer, buffer := range buffers {
			t.open[layer][index] = buffer
		}
		t.opened = append(t.opened, index)
	}
	return nil
}

// Seal gives up kivi's f16 pages that end at or before position n, but for
// those with a mark inside: a length that the table may yet go back to.
func (t *Table) Seal(n int, marks ...int) {
	t.closePages(func(index int) bool {
		for _, mark := range marks {
			if mark/pagePositions == index && mark%pagePositions != 0 {
				return false
			}
		}
		return index < n/pagePositions
	})
}

func (t *Table) closePages(closes func(index int) bool) {
	t.opened = slices.DeleteFunc(t.opened, func(index int) bool {
		if !closes(index) {
			return false
		}
		for _, open := range t.open {
			open[index].Release()
			open[index] = nil
		}
		return true
	})
}
