package kv

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// A page's buffers for sliding layers, its sliding part, have a life of their
// own. A table takes the part just before it writes there, and gives it up once
// no length that it may go back to can see it. Nothing is overwritten in place,
// so a rejected draft cannot displace what the window still needs.

// firstSeen is the first page that a sliding layer reads for the row at pos.
func (p *Pool) firstSeen(pos int) int { return max(0, pos+1-p.window) / pagePositions }

// keptFor is the pages whose sliding parts let a context of length n go on. They
// also serve a prompt of that length, which the cache resumes from a page's start.
func (p *Pool) keptFor(n int) device.Range {
	return device.Range{From: p.firstSeen(max(n-1, 0) / pagePositions * pagePositions), To: pagesFor(n)}
}

// Slide gives up the sliding parts before position n that neither it nor a mark,
// a length that the table may yet go back to, can see.
func (t *Table) Slide(n int, marks ...int) {
	from := t.pool.keptFor(n).From
	unseen := func(index int) bool {
		for _, mark := range marks {
			if kept := t.pool.keptFor(mark); kept.From <= index && index < kept.To {
				return false
			}
		}
		return index < from
	}
	if !slices.ContainsFunc(t.sliding, unseen) {
		return
	}
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.dropSliding(unseen, false)
}

func (t *Table) openSliding(pages device.Range, spec device.BufferSpec) error {
	if t.pool.window == 0 {
		return nil
	}
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	return t.takeSliding(pages, spec)
}

// takeSliding gives new sliding parts to those of some pages that have none.
func (t *Table) takeSliding(pages device.Range, spec device.BufferSpec) error {
	pool := t.pool
	for index := pages.From; index < pages.To && pool.window > 0; index++ {
		if t.pages[index].sliding != nil {
			continue
		}
		if err := pool.makeRoom(t.size(), pool.slidingSize); err != nil {
			return err
		}
		buffers, err := pool.newPart(pool.slidingLayers, index, spec)
		if err != nil {
			return err
		}
		t.pages[index].sliding = buffers
		t.holdSliding(index)
	}
	return nil
}

// holdSliding adds the table to those that hold a page's sliding part.
func (t *Table) holdSliding(index int) {
	if slices.Contains(t.sliding, index) {
		return
	}
	pg := t.pages[index]
	if pg.sliders++; pg.sliders == 1 {
		t.pool.held += t.pool.slidingSize
	}
	t.sliding = append(t.sliding, index)
	t.bind(index, t.pool.slidingLayers, pg.sliding)
}

// dropSliding ends the table's hold on some sliding parts. With toCache, the last
// to hold that of a cached page leaves it there.
func (t *Table) dropSliding(drops func(index int) bool, toCache bool) {
	t.sliding = slices.DeleteFunc(t.sliding, func(index int) bool {
		if !drops(index) {
			return false
		}
		for _, layer := range t.pool.slidingLayers {
			t.buffers[layer][index] = nil
		}
		pg := t.pages[index]
		if pg.sliders--; pg.sliders == 0 {
			t.pool.held -= t.pool.slidingSize
			if !toCache || pg.entry == nil {
				t.pool.freeSliding(pg)
			}
		}
		return true
	})
}

// freeSliding frees a page's sliding part, if it has one that no table holds, and
// reports whether it did.
func (p *Pool) freeSliding(pg *page) bool {
	if pg.sliding == nil || pg.sliders > 0 {
		return false
	}
	release(pg.sliding)
	pg.sliding = nil
	p.used -= p.slidingSize
	return true
}

// resume keeps the longest run of a table's pages, of at least had, that ends in a
// whole window, and holds that window.
func (t *Table) resume(had int) {
	if t.pool.window == 0 {
		return
	}
	pages, missing := had, -1
	for index, pg := range t.pages {
		if pg.sliding == nil {
			missing = index
		}
		if index >= had && missing < t.pool.firstSeen((index+1)*pagePositions) {
			pages = index + 1
		}
	}
	for index := t.pool.firstSeen(pages * pagePositions); index < pages && pages > had; index++ {
		t.holdSliding(index)
	}
	t.keep(pages)
}

// merge replaces the table's first unshared page by its twin in the cache, which
// has the same bits. The table had to compute it again because the cache had no
// window to resume from, and only so can the window that it has now get there.
func (t *Table) merge(twin *page) {
	pool, index := t.pool, t.shared
	own, slides := t.pages[index], slices.Contains(t.sliding, index)
	t.dropSliding(func(i int) bool { return i == index && twin.sliding != nil }, false)
	if slides && twin.sliding == nil {
		twin.sliding, twin.sliders, own.sliding, own.sliders = own.sliding, 1, nil, 0
	}
	pool.hold(twin)
	pool.drop(own)
	t.pages[index] = twin
	t.bind(index, pool.fullLayers, twin.buffers)
	if slides {
		t.holdSliding(index)
	}
}
