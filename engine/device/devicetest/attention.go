package devicetest

import (
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine/device"
)

const pagePositions = device.PagePositions

// A cache is one layer's pages. For kivi it keeps every page's open page.
type cache struct{ device.KV }

func (r *rig) cache(layout device.KVLayout, positions int) cache {
	c := cache{device.KV{KVLayout: layout}}
	for from := 0; from < positions; from += pagePositions {
		held := device.Range{From: from, To: from + pagePositions}
		c.Pages = append(c.Pages, r.buffer(device.BufferSpec{Role: device.RoleKV, Size: layout.PageSize(), Positions: held}))
		if layout.Mode == device.KVKivi {
			c.Open = append(c.Open, r.buffer(device.BufferSpec{Role: device.RoleKV, Size: c.opened().PageSize()}))
		}
	}
	return c
}

// at is the cache as an op on those rows sees it.
func (c cache) at(pos, rows int) device.KV {
	kv := c.KV
	if kv.Mode == device.KVKivi {
		kv.Open = kv.Open[pos/pagePositions : (pos+rows-1)/pagePositions+1]
	}
	return kv
}

// opened is kivi's open pages as an f16 cache.
func (c cache) opened() device.KV {
	return device.KV{KVLayout: device.KVLayout{Mode: device.KVF16, Heads: c.Heads, HeadDim: c.HeadDim}, Pages: c.Open}
}

// fill returns ops that set every lane from position from to the end.
func (c cache) fill(from int, value float32) []device.Op {
	op := device.Op{
		Kind: device.FillKV, KV: c.KV, Pos: from, Count: len(c.Pages)*pagePositions - from,
		Lanes: device.Range{To: c.Heads * c.HeadDim}, Value: value,
	}
	if c.Mode != device.KVKivi {
		return []device.Op{op}
	}
	open := op
	open.KV = c.opened()
	return []device.Op{op, open}
}

// A layer is a sequence on the device, with a cache and room for its output.
type layer struct {
	cache
	queries, keys, values, out device.View
}

func (r *rig) layer(s sequence) layer {
	cols := s.Heads * s.HeadDim
	return layer{
		cache:   r.cache(s.KVLayout, s.positions),
		queries: r.floats(s.group*cols, s.queries),
		keys:    r.floats(cols, s.keys),
		values:  r.floats(cols, s.values),
		out:     r.blank(s.positions, s.group*cols),
	}
}

func (l layer) store(pos, rows int) device.Op {
	return device.Op{Kind: device.Store, Src: l.keys.Slice(pos, rows), Arg: l.values.Slice(pos, rows), KV: l.at(pos, rows), Pos: pos}
}

func (l layer) attend(pos, rows int) device.Op {
	return device.Op{Kind: device.Attention, Dst: l.out.Slice(pos, rows), Src: l.queries.Slice(pos, rows), KV: l.at(pos, rows), Pos: pos}
}

// prefill runs a whole sequence as one chunk.
func (r *rig) prefill(s sequence) []float32 {
	r.Helper()
	l := r.layer(s)
	r.run(l.store(0, s.positions), l.attend(0, s.positions))
	return r.readFloats(l.out)
}

func checkAttention(r *rig, mode device.KVMode) {
	tolerance := 2e-3 // a device may round queries and weights to f16
	if mode == device.KVF32 {
		tolerance = 2e-5
	}
	for _, c := range []struct{ heads, dim, group, positions, rows int }{
		{heads: 2, dim: 16, group: 2, positions: 37, rows: 37},
		{heads: 3, dim: 20, group: 1, positions: 67, rows: 5},
		{heads: 1, dim: 128, group: 7, positions: 34, rows: 3},
		{heads: 1, dim: 64, group: 3, positions: 547, rows: 4},
	} {
		s := r.sequence(device.KVLayout{Mode: mode, Heads: c.heads, HeadDim: c.dim}, c.group, c.positions)
		l, pos := r.layer(s), c.positions-c.rows
		r.run(l.store(0, c.positions), l.attend(pos, c.rows))
		got := r.readFloats(l.out)[pos*l.out.Cols:]
		r.wantNear(fmt.Sprintf("%+v", c), got, s.attend(pos), tolerance)

		r.run(l.attend(c.positions-1, 1))
		r.wantSameBits(fmt.Sprintf("%+v, the last row alone", c), r.readFloats(l.out)[pos*l.out.Cols:], got)
	}
}

// small is the sequence of the checks that need no reference.
func (r *rig) small(mode device.KVMode, positions int) sequence {
	return r.sequence(device.KVLayout{Mode: mode, Heads: 2, HeadDim: 16}, 2, positions)
}

func checkChunking(r *rig, mode device.KVMode) {
	s := r.small(mode, 70)
	want := r.prefill(s)
	for _, chunks := range [][]int{{1, 1, 7, 22, 1, 1, 30, 1, 1, 5}, {33, 37}} {
		l, pos := r.layer(s), 0
		var ops []device.Op
		for _, rows := range chunks {
			ops = append(ops, l.store(pos, rows), l.attend(pos, rows))
			pos += rows
		}
		r.run(ops...)
		r.wantSameBits(fmt.Sprint("chunks of ", chunks), r.readFloats(l.out), want)
	}

	// A draft crosses the end of a page, and is then rolled back and replaced.
	l := r.layer(s)
	draft := l.store(29, 8)
	draft.Src, draft.Arg = draft.Arg, draft.Src
	r.run(l.store(0, 29), l.attend(0, 29), draft, l.store(29, 41), l.attend(29, 41))
	r.wantSameBits("after a rollback", r.readFloats(l.out), want)
}

func checkFreeKV(r *rig, mode device.KVMode) {
	s := r.small(mode, 43)
	want := r.prefill(s)
	for _, value := range nonFinite {
		l := r.layer(s)
		r.run(slices.Concat(
			l.fill(0, value), []device.Op{l.store(0, 38), l.attend(0, 38)},
			l.fill(38, value), []device.Op{l.store(38, 5), l.attend(38, 5)},
		)...)
		r.wantSameBits(fmt.Sprintf("%g in free positions", value), r.readFloats(l.out), want)
	}
}

// checkAttentionKeepsPoison leaves out ±Inf in a key: a score of -Inf is a
// weight of exactly 0.
func checkAttentionKeepsPoison(r *rig, mode device.KVMode) {
	const positions, pos, head, channel = 36, 13, 1, 5
	clean := r.small(mode, positions)
	dim, heads := clean.HeadDim, clean.Heads*clean.group
	lane := (pos*clean.Heads+head)*dim + channel
	reads := func(i int) bool { return i/dim/heads >= pos && i/dim%heads/clean.group == head }

	s := clean
	s.keys = with(clean.keys, lane, nan)
	r.wantPoisoned("NaN in a key", r.prefill(s), reads)

	for _, value := range nonFinite {
		s = clean
		s.values = with(clean.values, lane, value)
		r.wantPoisoned(fmt.Sprintf("%g in a value", value), r.prefill(s), func(i int) bool {
			sharesScale := mode == device.KVInt8 || mode == device.KVKivi && i/dim/heads >= pagePositions
			return reads(i) && (sharesScale || i%dim == channel)
		})
		s = clean
		s.queries = with(clean.queries, (34*heads+1)*dim+channel, value)
		r.wantPoisoned(fmt.Sprintf("%g in a query", value), r.prefill(s), func(i int) bool { return i/dim == 34*heads+1 })
	}
}

func checkFillKV(r *rig, mode device.KVMode) {
	const positions, pos, head = 40, 30, 1
	s := r.small(mode, positions)
	dim, heads := s.HeadDim, s.Heads*s.group
	l := r.layer(s)
	fill := device.Op{
		Kind: device.FillKV, KV: l.KV, Pos: pos, Count: 4,
		Lanes: device.Range{From: head*dim + 3, To: head*dim + 4}, Value: nan,
	}
	r.run(l.store(0, positions), fill, l.attend(0, positions))
	first := pos
	if mode == device.KVKivi {
		first = pagePositions // the rows before read the open page
	}
	r.wantPoisoned("NaN in one head", r.readFloats(l.out), func(i int) bool {
		return i/dim/heads >= first && i/dim%heads/s.group == head
	})

	if mode == device.KVF32 || mode == device.KVF16 {
		r.run(append(l.fill(0, 0.75), l.attend(0, positions))...)
		r.wantNear("a constant", r.readFloats(l.out), slices.Repeat([]float64{0.75}, positions*heads*dim), 2e-3)
	}
}

func checkSliding(r *rig, mode device.KVMode) {
	r.needLaterOps()
	for _, c := range []struct{ sliding, group, from, positions int }{{1, 1, 30, 35}, {5, 2, 0, 40}, {40, 3, 288, 300}} {
		s := r.sequence(device.KVLayout{Mode: mode, Heads: 1, HeadDim: 64}, c.group, c.positions)
		s.sliding = c.sliding
		// Pages that the rows cannot see are absent.
		attend := func(l layer, pos, rows int) device.Op {
			op := l.attend(pos, rows)
			op.Sliding, op.KV.Pages = c.sliding, slices.Clone(op.KV.Pages)
			clear(op.KV.Pages[:op.PageRange().From])
			return op
		}
		l, what := r.layer(s), fmt.Sprintf("%+v", c)
		read := func() []float32 { return r.readFloats(l.out)[c.from*l.out.Cols:] }
		r.run(l.store(0, c.positions), attend(l, c.from, c.positions-c.from))
		want := read()
		r.wantNear(what, want, s.attend(c.from), 2e-3)
		var ops []device.Op
		for pos := c.from; pos < c.positions; pos++ {
			ops = append(ops, attend(l, pos, 1))
		}
		r.run(ops...)
		r.wantSameBits(what+", a row at a time", read(), want)

		bad := max(0, c.from+2-c.sliding)
		s.values = with(s.values, bad*s.HeadDim, nan)
		l = r.layer(s)
		r.run(l.store(0, c.positions), attend(l, c.from, c.positions-c.from))
		for i, x := range read() {
			pos := c.from + i/l.out.Cols
			if sees := bad <= pos && pos < bad+c.sliding; i%s.HeadDim == 0 && sees == (x-x == 0) {
				r.Fatalf("%s: with a NaN at position %d, position %d gives %g", what, bad, pos, x)
			}
		}
	}
}
