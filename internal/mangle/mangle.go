// Package mangle gives a fuzz test a corpus that is the same in every run, so that
// plain "go test" tries more than its samples.
package mangle

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// awkward is what parsers of text tend to get wrong.
var awkward = []string{
	"", "\n", "\r\n", "\r", " ", "\t", "\x00", "\xff", "\x1b[", "\u202e", "\ufeff", `"`, `\`, "[", "{", "=", ",", "-1", "0",
	"9223372036854775807", "99999999999999999999", "null",
}

// Seed adds the samples to a fuzz test that takes a []byte, and then n of them with
// a few pieces cut, moved or replaced.
func Seed(f *testing.F, n int, samples ...string) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	random := rand.New(rand.NewPCG(1, 2))
	span := func(length int) (from, to int) {
		from = random.IntN(length + 1)
		return from, min(length, from+random.IntN(1<<random.IntN(6)))
	}
	for i := range n {
		data := []byte(samples[i%len(samples)])
		for range 1 + random.IntN(3) {
			piece := awkward[random.IntN(len(awkward))]
			if random.IntN(3) == 0 {
				other := samples[random.IntN(len(samples))]
				from, to := span(len(other))
				piece = other[from:to]
			}
			from, to := span(len(data))
			data = slices.Replace(data, from, to, []byte(piece)...)
		}
		f.Add(data)
	}
}
