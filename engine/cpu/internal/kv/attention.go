package kv

import (
	"math"

	"github.com/x448/float16"

	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/cpu/internal/pool"
	"github.com/sputter/sputter/engine/device"
)

const (
	segment = kernel.Segment

	// shareAbove is the fewest multiplications worth a second thread.
	shareAbove = 1 << 15
	// fewRows is the most rows for which a head's segments are separate tasks.
	fewRows = 8
)

// A Workspace is one thread's working memory.
type Workspace struct {
	Set *kernel.Set

	keys, values kernel.Pages
	// order is the pages as they are read: keys, values, and the next keys.
	order       [2*segment/positions + kernel.PagesAhead]*byte
	expanded    []float32 // a segment of quantised pages, as f32
	queries     []float32
	scores      []float32
	spare       []float32
	total, part partial
	halves      []float16.Float16
	codes       []int8
}

// A partial is the attention of some queries over part of the context.
type partial struct {
	out       []float32 // the values, weighted by exp(score - peak)
	peak, sum []float32
	memory    []float32
}

// reset empties p. Its parts lie together, as another thread may read them.
func (p *partial) reset(queries, dim int) {
	if len(p.out) != queries*dim || len(p.sum) != queries {
		all := kernel.Grow(&p.memory, queries*(dim+2))
		p.out, p.peak, p.sum = all[:queries*dim], all[queries*dim:][:queries], all[queries*(dim+1):]
	}
	clear(p.out)
}

// merge extends p over the next part of the context.
func (p *partial) merge(set *kernel.Set, next *partial, dim int) {
	for q := range p.peak {
		old, added := float32(1), float32(1)
		if next.peak[q] > p.peak[q] {
			old, p.peak[q] = kernel.Exp(p.peak[q]-next.peak[q]), next.peak[q]
		} else {
			added = kernel.Exp(next.peak[q] - p.peak[q])
		}
		p.sum[q] = old*p.sum[q] + added*next.sum[q]
		out := p.out[q*dim:][:dim]
		set.Blend(out, out, next.out[q*dim:][:dim], old, added)
	}
}

// Attention runs [device.Attention] ops, one at a time.
//
// The context is cut into segments at fixed positions. Each is attended to by
// itself, and the results are merged in order. So one thread may take them in
// turn for a prompt, or many share them for one token, with the same bits.
type Attention struct {
	Pool *pool.Pool
	// Workspaces has one for each of the pool's workers.
	Workspaces []Workspace

	cache       *Cache
	dst, src    []float32
	rows, group int
	// parts has a result for each head and segment when segments are tasks.
	// The first of them is number firstSegment.
	parts                  []partial
	firstSegment, segments int
}

// A block is the queries that share one KV head, over rows in one page. They
// read each key and value once between them.
type block struct{ head, row, rows int }

// A stretch is one segment of one KV head.
type stretch struct{ head, segment int }

// Attend writes to dst the attention of each row of queries in src.
func (a *Attention) Attend(dst, src []float32, rows int, cache *Cache) {
	a.cache, a.dst, a.src, a.rows = cache, dst, src, rows
	a.group = len(src) / rows / (cache.Heads * cache.HeadDim)
	a.firstSegment = cache.firstVisible(cache.Pos) / segment
	a.segments = (cache.Pos+rows-1)/segment + 1 - a.firstSegment
	pages := (cache.Pos+rows-1)/positions - cache.Pos/positions + 1
	switch {
	case a.Pool.Workers() == 1 || len(src)*(cache.Pos+rows-cache.firstVisible(cache.Pos)) < shareAbove:
		pool.RunAlone((*byBlock)(a), pages*cache.Heads)
	case pages > 1 || rows > fewRows || a.segments == 1:
		a.Pool.Run((*byBlock)(a), pages*cache.Heads)
	default:
		a.shareSegments()
	}
	a.cache, a.dst, a.src = nil, nil, nil
}

// byBlock is the job whose tasks are whole blocks.
type byBlock Attention

func (job *byBlock) Run(worker, task int) {
	a, w := (*Attention)(job), &job.Workspaces[worker]
	pos := a.cache.Pos
	pages := (pos+a.rows-1)/positions - pos/positions + 1
	start := (pos/positions + task%pages) * positions
	from, to := max(start, pos), min(start+positions, pos+a.rows)
	b := block{head: task / pages, row: from - pos, rows: to - from}

	a.gather(w, b)
	first := a.cache.firstVisible(from) / segment
	a.attend(w, &w.total, b, first, stretch{b.head, first + 1})
	for s := first + 1; s*segment < to; s++ {
		a.attend(w, &w.part, b, s, stretch{b.head, s + 1})
		w.total.merge(w.Set, &w.part, a.cache.HeadDim)
	}
	a.scatter(w, &w.total, b)
}

// bySegment is the job whose tasks are stretches. Those of a segment are
// consecutive, because their heads lie side by side in memory.
type bySegment Attention

func (job *bySegment) Run(worker, task int) {
	a, w := (*Attention)(job), &job.Workspaces[worker]
	heads := a.cache.Heads
	b := block{head: task % heads, rows: a.rows}
	a.gather(w, b)
	a.attend(w, &a.parts[task], b, a.firstSegment+task/heads, stretch{(task + 1) % heads, a.firstSegment + (task+1)/heads})
}

func (a *Attention) shareSegments() {
	tasks := a.cache.Heads * a.segments
	for len(a.parts) < tasks {
		a.parts = append(a.parts, partial{})
	}
	a.Pool.Run((*bySegment)(a), tasks)
	w := &a.Workspaces[0]
	for head := range a.cache.Heads {
		for s := 1; s < a.segments; s++ {
			a.parts[head].merge(w.Set, &a.parts[s*a.cache.Heads+head], a.cache.HeadDim)
		}
		a.scatter(w, &a.parts[head], block{head: head, rows: a.rows})
	}
}

// lanes is the part of a row of dst or src that belongs to a block.
func (a *Attention) lanes(all []float32, b block, row int) []float32 {
	width := a.group * a.cache.HeadDim
	return all[((b.row+row)*a.cache.Heads+b.head)*width:][:width]
}

// gather copies a block's queries together, scaled.
func (a *Attention) gather(w *Workspace, b block) {
	width := a.group * a.cache.HeadDim
	scale := float32(1 / math.Sqrt(float64(a.cache.HeadDim)))
	w.queries = kernel.Grow(&w.queries, b.rows*width)
	for row := range b.rows {
		src := a.lanes(a.src, b, row)
		w.Set.Blend(w.queries[row*width:][:width], src, src, scale, 0)
	}
}

// scatter writes a block's results, divided by their sums.
func (a *Attention) scatter(w *Workspace, total *partial, b block) {
	dim := a.cache.HeadDim
	for q, sum := range total.sum {
		out := total.out[q*dim:][:dim]
		w.Set.Blend(a.lanes(a.dst, b, q/a.group)[q%a.group*dim:][:dim], out, out, 1/sum, 0)
	}
}

// attend sets p to the attention of a block's gathered queries over segment s.
// It starts to fetch the stretch that is likely to be next.
func (a *Attention) attend(w *Workspace, p *partial, b block, s int, next stretch) {
	dim, queries, tile := a.cache.HeadDim, b.rows*a.group, w.Set.Tile
	first := a.cache.Pos + b.row
	// Positions count from the first page that any of the queries reads in s.
	page := max(s*segment, a.cache.firstVisible(first)) / positions
	origin, end := page*positions, (s+1)*segment
	// visible is the positions that query q may read.
	visible := func(q int) device.Range {
		pos := first + q/a.group
		return device.Range{From: min(end, max(origin, a.cache.firstVisible(pos))) - origin, To: min(end, pos+1) - origin}
	}
	pages := min(end/positions, first/positions+1) - page
	w.bind(a.cache, b.head, device.Range{From: page, To: page + pages}, next, first/positions)
	p.reset(queries, dim)
	scores := kernel.Grow(&w.scores, tile*segment)

	for from := 0; from < queries; from += tile {
		to := min(from+tile, queries)
		w.Set.Scores(scores, w.queries[from*dim:to*dim], &w.keys, pages, &w.spare)
		for q := from; q < to; q++ {
			p.peak[q], p.sum[q] = softmax(w.Set, scores[(q-from)*segment:][:pages*positions], visible(q))
		}
		// A weight of 0 does not hide a NaN, so each query reads only its own
		// positions. Those of a row start alone, until those of the tile's last
		// row join them, and those of later rows go on without them.
		done := visible(to - 1).From
		for q := from; q < to && visible(q).From < done; q += a.group - q%a.group {
			own := visible(q)
			w.Set.Mix(p.out[q*dim:min(to, q+a.group-q%a.group)*dim], scores[(q-from)*segment:], &w.values, own.From, min(own.To, done), &w.spare)
		}
		for q := from; q < to; q += a.group - q%a.group {
			if last := visible(q).To; done < last {
				w.Set.Mix(p.out[q*dim:to*dim], scores[(q-from)*segment:], &w.values, done, last, &w.spare)
				done = last
			}
		}
	}
}

// softmax turns the visible part of a row of scores into weights. It takes whole
// pages from the first that is visible, whatever other queries need.
func softmax(set *kernel.Set, row []float32, visible device.Range) (peak, sum float32) {
	hidden := float32(math.Inf(-1))
	if visible.Len() == 0 {
		return hidden, 0
	}
	start := visible.From / positions * positions
	for i := start; i < visible.From; i++ {
		row[i] = hidden
	}
	for i := visible.To; i < len(row); i++ {
		row[i] = hidden
	}
	return set.Softmax(row[start:])
}

// bind points w.keys and w.values at some pages of one head. Page own has the
// queries.
func (w *Workspace) bind(c *Cache, head int, pages device.Range, next stretch, own int) {
	dim, n := c.HeadDim, pages.Len()
	order := w.order[:2*n+kernel.PagesAhead]
	size, keyScales, valueScales := headSizes(c.Mode, dim)
	headSize := 2*size + keyScales + valueScales
	for i, page := range c.Pages[pages.From-c.First : pages.To-c.First] {
		keys, values := page[head*headSize:], page[head*headSize+size:]
		if keyScales > 0 {
			lanes := kernel.Grow(&w.expanded, 2*n*positions*dim)[2*i*positions*dim:][:2*positions*dim]
			w.expand(lanes[:positions*dim], lanes[positions*dim:], c, head, pages.From+i, own)
			keys, values = kernel.As[byte](lanes), kernel.As[byte](lanes[positions*dim:])
		}
		order[i], order[n+i] = &keys[0], &values[0]
	}
	for i := range kernel.PagesAhead {
		order[2*n+i] = &c.Pages[max(0, min(next.segment*segment/positions+i, own)-c.First)][next.head*headSize]
	}
	w.keys = kernel.Pages{Start: order, Dim: dim, Half: c.Mode == device.KVF16}
	w.values = w.keys
	w.values.Start = order[n:]
}

// expand converts one head of a quantised page to f32.
func (w *Workspace) expand(keys, values []float32, c *Cache, index, page, own int) {
	h := headOf(c.Pages[page-c.First], c.Mode, c.HeadDim, index)
	switch {
	case c.Mode == device.KVInt8:
		w.Set.ExpandKeys(keys, h.keys, kernel.As[float32](h.keyScales))
		w.Set.ExpandValues(values, h.values, kernel.As[float32](h.valueScales))
	case page < own:
		w.Set.ExpandGrids(keys, h.keys, kernel.As[kernel.Grid](h.keyScales))
		w.Set.ExpandGrids(values, h.values, kernel.As[kernel.Grid](h.valueScales))
	default:
		h = headOf(c.Open[page-c.Pos/positions], device.KVF16, c.HeadDim, index)
		w.Set.Widen(keys, h.keys)
		w.Set.Widen(values, h.values)
	}
}
