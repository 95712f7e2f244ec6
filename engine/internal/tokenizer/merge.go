package tokenizer

import "slices"

// merger is the loop that both schemes share: join the best pair of neighbours,
// the leftmost of equals, until no pair joins. Rescanning for the best pair would
// be quadratic in a long word, so candidates wait in a heap.
type merger struct {
	symbols []symbol
	heap    []candidate
	// window is the size for [inWindows]. An eighth of it holds a whole character.
	window int
}

// symbol is a token in the making, in a doubly linked list.
type symbol struct {
	id         int32
	start, end int // Its bytes in the word. Equal once it has been absorbed.
	prev, next int
}

type candidate struct {
	rank float32 // Lower joins first. Exact for the 2^24 merges that a file may have.
	id   int32   // The token that the pair becomes.
	left int
	end  int // Where the pair ended when it was queued: it is stale if that has moved.
}

// joinFunc says what two neighbours become, or none.
type joinFunc func(left, right symbol) (id int32, rank float32)

func (m *merger) reset() { m.symbols = m.symbols[:0] }

func (m *merger) add(id int32, start, end int) {
	i := len(m.symbols)
	m.symbols = append(m.symbols, symbol{id, start, end, i - 1, i + 1})
}

// maxWindow is the most bytes of a word that are merged at once, since a symbol and its
// candidates take some fifty times the memory of their text.
const maxWindow = 1 << 14

// inWindows appends the ids of a word of any length. merge gives the symbols of a
// piece of it, and emit appends the ids of one of those.
//
// Tokens are a word's encoding if each two neighbours are the encoding of their own
// text. So windows that overlap by one token, and agree on it, give the same ids as
// the whole word would. If two disagree, it starts again with longer ones.
func inWindows(ids []int32, word string, size int, merge func(string) []symbol, emit func([]int32, string, symbol) []int32) []int32 {
	before, rest, shared := len(ids), word, 0
	for {
		piece := rest[:min(len(rest), size)]
		symbols, last := merge(piece), len(rest) <= size
		keep := len(symbols)
		if !last {
			// What follows the piece is likeliest to change the tokens near its end.
			keep = slices.IndexFunc(symbols, func(s symbol) bool { return s.end > size-size/8 })
		}
		if !last && keep < 1 || shared > 0 && symbols[0].end != shared {
			ids, rest, shared, size = ids[:before], word, 0, 2*size
			continue
		}
		for _, s := range symbols[:keep] {
			ids = emit(ids, piece, s)
		}
		if last {
			return ids
		}
		next := symbols[keep]
		if shared == 0 { // one allocation, if the rest is like the start
			ids = slices.Grow(ids, (len(ids)-before)*(len(word)/next.start+1))
		}
		rest, shared = rest[next.start:], next.end-next.start
	}
}

// merge returns what is left of the symbols added since reset.
func (m *merger) merge(join joinFunc) []symbol {
	for i := range m.symbols {
		m.offer(i, join)
	}
	for len(m.heap) > 0 {
		best := m.pop()
		left := &m.symbols[best.left]
		if left.start == left.end || left.next == len(m.symbols) || m.symbols[left.next].end != best.end {
			continue
		}
		right := &m.symbols[left.next]
		left.id, left.end, left.next = best.id, right.end, right.next
		right.start = right.end
		if left.next < len(m.symbols) {
			m.symbols[left.next].prev = best.left
		}
		m.offer(left.prev, join)
		m.offer(best.left, join)
	}
	kept := m.symbols[:0]
	for _, s := range m.symbols {
		if s.start != s.end {
			kept = append(kept, s)
		}
	}
	return kept
}

// offer queues the pair that starts at symbol i, if it joins.
func (m *merger) offer(i int, join joinFunc) {
	if i < 0 || m.symbols[i].next == len(m.symbols) {
		return
	}
	left, right := m.symbols[i], m.symbols[m.symbols[i].next]
	if id, rank := join(left, right); id != none {
		m.push(candidate{rank, id, i, right.end})
	}
}

func (c candidate) before(other candidate) bool {
	return c.rank < other.rank || c.rank == other.rank && c.left < other.left
}

// push and pop are container/heap's, without its allocation for each item.
func (m *merger) push(c candidate) {
	m.heap = append(m.heap, c)
	for i := len(m.heap) - 1; i > 0 && c.before(m.heap[(i-1)/2]); i = (i - 1) / 2 {
		m.heap[i], m.heap[(i-1)/2] = m.heap[(i-1)/2], c
	}
}

func (m *merger) pop() candidate {
	best, last := m.heap[0], len(m.heap)-1
	m.heap[0] = m.heap[last]
	m.heap = m.heap[:last]
	for parent, child := 0, 1; child < last; parent, child = child, 2*child+1 {
		if child+1 < last && m.heap[child+1].before(m.heap[child]) {
			child++
		}
		if !m.heap[child].before(m.heap[parent]) {
			break
		}
		m.heap[parent], m.heap[child] = m.heap[child], m.heap[parent]
	}
	return best
}
