package faultinject

import "github.com/sputter/sputter/engine/device"

// pageOf is the page in which an attention's rows read a position, and its layout.
// It is nil if the op lacks that page.
func pageOf(attention *device.Op, position int) (*buffer, device.KVLayout) {
	layout, pages, i := attention.KV.KVLayout, attention.KV.Pages, position/device.PagePositions
	if open := attention.Pos / device.PagePositions; layout.Mode == device.KVKivi && i >= open {
		layout.Mode, pages, i = device.KVF16, attention.KV.Open, i-open
	}
	if i >= len(pages) {
		return nil, layout
	}
	page, _ := pages[i].(*buffer)
	return page, layout
}

// noteStore records how far a store fills each of its pages.
func noteStore(store *device.Op) {
	bound, end := store.PageRange(), store.Pos+store.Src.Rows
	for i := bound.From; i < min(bound.To, len(store.KV.Pages)); i++ {
		filled := int32(min(end-i*device.PagePositions, device.PagePositions))
		if page, _ := pageOf(store, i*device.PagePositions); page != nil {
			page.holds(i, filled)
		}
		if sealed, ok := store.KV.Pages[i].(*buffer); ok && filled == device.PagePositions {
			sealed.holds(i, filled)
		}
	}
}

func (b *buffer) holds(page int, positions int32) {
	b.first.Store(int32(page * device.PagePositions))
	b.stored.Store(positions)
}

// copies reports whether b is that page itself, or its owner's second copy of it.
func (b *buffer) copies(page *buffer) bool {
	return b.spec.Owner == page.spec.Owner && b.spec.Layer == page.spec.Layer && b.first.Load() == page.first.Load()
}

// words is some bytes of a buffer, as one row.
func words(b device.Buffer, offset, size int) device.View {
	return device.View{Buffer: b, Offset: offset, Shape: device.Shape{Type: device.I32, Rows: 1, Cols: size / 4}}
}
