package report

import (
	"math"

	"github.com/sputter/sputter/faultinject/harness"
)

type findingLine struct {
	Finding harness.Invariant `json:"finding"`
	Target  string            `json:"target"`
	Count   int               `json:"count"`
	Example int               `json:"example"`
	// Shrunk is the result of the file that Replay runs.
	Shrunk *harness.Result `json:"shrunk"`
	File   string          `json:"file"`
	Replay string          `json:"replay"`
}

type countsLine struct {
	Cases       int     `json:"cases"`
	Held        int     `json:"held"`
	Violated    int     `json:"violated"`
	Missed      int     `json:"missed"`
	Skipped     int     `json:"skipped"`
	Seconds     float64 `json:"seconds"`
	Interrupted bool    `json:"interrupted,omitempty"`
}

// ClosingLines is what --json ends with: each shrunk finding, and then the counts.
func (s *Summary) ClosingLines() []any {
	var lines []any
	for _, f := range s.Findings {
		if f.Replay != "" {
			lines = append(lines, findingLine{
				f.Invariant, f.Example.Result.Target, f.Count, f.Example.Number, f.Shrunk.Result, f.File, f.Replay,
			})
		}
	}
	t, seconds := s.Tally, math.Round(s.Elapsed.Seconds()*1000)/1000
	return append(lines, countsLine{s.Cases(), t.Held, t.Violated, t.Missed, t.Skipped, seconds, s.Interrupted})
}
