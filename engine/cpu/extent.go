package cpu

// An extent is some bytes of a buffer.
type extent struct {
	buffer   *buffer
	from, to int
}

func (x extent) bytes() []byte { return x.buffer.data[x.from:x.to] }

// extents is a set of bytes, in parts that do not touch.
type extents []extent

func (set extents) covers(x extent) bool {
	for _, part := range set {
		if part.buffer == x.buffer && part.from <= x.from && x.to <= part.to {
			return true
		}
	}
	return false
}

func (set *extents) add(x extent) {
	kept := (*set)[:0]
	for _, part := range *set {
		if part.buffer == x.buffer && part.from <= x.to && x.from <= part.to {
			x.from, x.to = min(x.from, part.from), max(x.to, part.to)
		} else {
			kept = append(kept, part)
		}
	}
	kept = append(kept, x)
	*set = kept
}

func (set *extents) remove(x extent) {
	for i := len(*set) - 1; i >= 0; i-- {
		part := (*set)[i]
		if part.buffer != x.buffer || part.to <= x.from || x.to <= part.from {
			continue
		}
		*set = append((*set)[:i], (*set)[i+1:]...)
		if part.from < x.from {
			*set = append(*set, extent{x.buffer, part.from, x.from})
		}
		if x.to < part.to {
			*set = append(*set, extent{x.buffer, x.to, part.to})
		}
	}
}
