package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sputter/sputter/faultinject/explore"
)

// A caveat is a note on cases that held, which a search does not print one by one.
type caveat struct {
	// gist is what the notes have in common, and example is the first of them.
	gist, example string
	count         int
}

func (s *Summary) addCaveats(c explore.Case) {
	for _, note := range c.Result.Notes {
		gist, _, _ := strings.Cut(note, ": ")
		at := slices.IndexFunc(s.caveats, func(other caveat) bool { return other.gist == gist })
		if at < 0 {
			at, s.caveats = len(s.caveats), append(s.caveats, caveat{gist: gist, example: describe(c) + ": " + note})
		}
		s.caveats[at].count++
	}
}

// Caveats has a line for each sort of note on the cases that held.
func (s *Summary) Caveats() (lines []string) {
	for _, c := range s.caveats {
		lines = append(lines, fmt.Sprintf("note on %s, such as %s", Plural(c.count, "held case"), c.example))
	}
	return lines
}
