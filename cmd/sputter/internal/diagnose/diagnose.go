// Package diagnose reads an engine's log, and says what failed and which fault
// replays it. All that it knows of failures is the table in signs.go.
package diagnose

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Finding is one failure that a log shows.
type Finding struct {
	// What failed, and what a user Sees if the engine does not handle it.
	What string `json:"what"`
	Sees string `json:"sees"`
	// Line is where the log first shows it, from 1, and Evidence the words there,
	// with nothing that a terminal would obey.
	Line     int    `json:"line"`
	Evidence string `json:"evidence"`
	// Faults replay it on sputter's engine. With none, the first scenario does.
	Faults    []string `json:"faults"`
	Scenarios []string `json:"scenarios"`
	// Source is a public report of the same failure.
	Source string `json:"source"`
}

// Kind is the kind of the first fault, or "" if there is none.
func (f *Finding) Kind() string {
	kind, _, _ := strings.Cut(strings.Join(f.Faults, " "), " ")
	return kind
}

const (
	// chunk is how much of a log is in memory. Chunks overlap, so that a margin of
	// the log lies on each side of every place at which a phrase may start.
	chunk  = 256 << 10
	margin = 2 << 10
)

// Read returns the failures in a log of any size, the likeliest cause first.
func Read(log io.Reader) ([]Finding, error) {
	log = transform.NewReader(log, unicode.BOMOverride(transform.Nop))
	s := &search{seen: map[string]place{}}
	buffer := make([]byte, chunk)
	for kept := 0; ; kept = copy(buffer, buffer[chunk-2*margin:]) {
		n, err := io.ReadFull(log, buffer[kept:])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			s.scan(buffer[:kept+n], kept/2, kept+n)
			return s.findings(), nil
		} else if err != nil {
			return nil, err
		}
		s.scan(buffer, kept/2, chunk-margin)
	}
}

// A place is where a phrase was first seen.
type place struct {
	line     int
	evidence string
}

// A wanted pattern is one of those of a phrase.
type wanted struct {
	phrase  string
	pattern []byte
	// literal is the pattern up to its first wildcard.
	literal []byte
}

// index has the patterns of every sign, by their openings.
var index = sync.OnceValue(func() map[uint32][]wanted {
	index := map[uint32][]wanted{}
	for _, sign := range signs {
		for _, phrase := range slices.Concat(sign.phrases, sign.with) {
			for _, pattern := range compile(phrase) {
				literal := pattern[:strings.IndexAny(string(pattern)+"*", "#*")]
				index[opening(literal)] = append(index[opening(literal)], wanted{phrase, pattern, literal})
			}
		}
	}
	return index
})

// opening packs the first three letters.
func opening(letters []byte) uint32 {
	return uint32(letters[0])<<16 | uint32(letters[1])<<8 | uint32(letters[2])
}

// A search looks for every phrase at once.
type search struct {
	text
	seen map[string]place
	// lines counts those that earlier scans passed.
	lines int
}

// scan finds the phrases that start in raw[from:to].
func (s *search) scan(raw []byte, from, to int) {
	s.read(raw)
	index := index()
	for i := range len(s.letters) - 2 {
		at := int(s.at[i])
		if at < from || at >= to || !s.boundary(i) {
			continue
		}
		for _, w := range index[opening(s.letters[i:])] {
			if !bytes.HasPrefix(s.letters[i:], w.literal) {
				continue
			}
			end := s.match(w.pattern, i)
			if end < 0 {
				continue
			}
			if _, known := s.seen[w.phrase]; !known && !s.isHealthy(i, end) {
				line := s.lines + bytes.Count(raw[from:at], []byte{'\n'}) + 1
				s.seen[w.phrase] = place{line, s.quote(i, min(end, i+120))}
			}
		}
	}
	s.lines += bytes.Count(raw[from:to], []byte{'\n'})
}

// first is the earliest place of any of these phrases.
func (s *search) first(phrases []string) (first place, found bool) {
	for _, phrase := range phrases {
		if p, ok := s.seen[phrase]; ok && (!found || p.line < first.line) {
			first, found = p, true
		}
	}
	return first, found
}

func (s *search) findings() []Finding {
	var all []Finding
	for _, sign := range signs {
		p, found := s.first(sign.phrases)
		if _, supported := s.first(sign.with); !found || (!supported && sign.with != nil) {
			continue
		}
		f := Finding{
			What: sign.what, Sees: sign.sees, Line: p.line, Evidence: p.evidence,
			Faults: append([]string{}, sign.faults...), Scenarios: sign.scenarios, Source: "https://github.com/" + sign.source,
		}
		saidBetter := func(earlier Finding) bool { return earlier.Kind() == f.Kind() || earlier.Line == f.Line }
		if !sign.vague || !slices.ContainsFunc(all, saidBetter) {
			all = append(all, f)
		}
	}
	return all
}
