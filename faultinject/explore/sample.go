package explore

import (
	"math/rand/v2"
	"slices"
)

// Sample cuts the sweep to n of its cases, drawn from a seed. They keep their
// numbers, and the shards divide the sample.
func (s *Sweep) Sample(n int, seed uint64) {
	if 0 < n && n < len(s.cases) {
		s.sample = rand.New(rand.NewPCG(seed, 0)).Perm(len(s.cases))[:n]
		slices.Sort(s.sample)
	}
}

// size is the number of cases over all shards.
func (s *Sweep) size() int {
	if s.sample != nil {
		return len(s.sample)
	}
	return len(s.cases)
}
