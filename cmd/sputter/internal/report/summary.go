package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

// A Command is where the cases came from, which decides the matrix's rows.
type Command string

// The commands.
const (
	Sweep  Command = "sweep"
	Fuzz   Command = "fuzz"
	Replay Command = "replay"
)

// A Summary keeps only what its reports need, so a long fuzz does not fill the
// memory with traces.
type Summary struct {
	Command Command
	// ForJUnit and ForHTML keep what those reports say of each case. Set them
	// before the first Add.
	ForJUnit, ForHTML bool

	// Interrupted means that the cases are only a start of those planned.
	Interrupted bool
	Elapsed     time.Duration
	// Omitted says which faults the targets cannot express.
	Omitted []string

	Tally    Tally
	Findings []*Finding

	symptoms map[symptom]*Finding
	skips    map[string]int
	// overviews has a matrix for each target, and details one for each of a
	// sweep's workloads.
	overviews, details matrices
	suites             []*junitSuite
	failures           []failure
}

// Cases is how many have been added.
func (s *Summary) Cases() int {
	return s.Tally.Held + s.Tally.Violated + s.Tally.Missed + s.Tally.Skipped
}

// Add takes one case.
func (s *Summary) Add(c explore.Case) {
	result := c.Result
	s.Tally.Add(result.Verdict)
	if s.ForJUnit {
		s.addTest(c)
	}
	if result.Verdict == harness.Skipped {
		if s.skips == nil {
			s.skips = map[string]int{}
		}
		s.skips[result.Reason]++
		return
	}
	if failed(c) {
		s.addSymptoms(c)
		if s.ForHTML && len(s.failures) < maxTimelines {
			s.failures = append(s.failures, newFailure(c))
		}
	}
	s.overviews.named(result.Target).add(s.overviewRow(c), c)
	if s.Command == Sweep {
		s.details.named(c.Scenario.Name+" on "+result.Target).add(cmp.Or(c.Site.Name, wholeRun), c)
	}
}

const wholeRun = "whole run"

func (s *Summary) overviewRow(c explore.Case) string {
	path := string(c.Scenario.Engine.Path)
	switch s.Command {
	case Sweep:
		return path + ", " + cmp.Or(string(c.Site.Phase), wholeRun)
	case Fuzz:
		return path
	default:
		return c.Scenario.Name
	}
}

func failed(c explore.Case) bool {
	return c.Result.Verdict == harness.Violated || c.Result.Verdict == harness.Missed
}

// notes says what was not tested.
func (s *Summary) notes() []string {
	var notes []string
	for _, reason := range slices.Sorted(maps.Keys(s.skips)) {
		notes = append(notes, fmt.Sprintf("skipped %s: %s", Plural(s.skips[reason], "case"), reason))
	}
	for _, reason := range s.Omitted {
		notes = append(notes, "left out: "+reason)
	}
	return notes
}

// describe names a case within its workload.
func describe(c explore.Case) string {
	var faults []string
	for _, f := range c.Scenario.Faults {
		faults = append(faults, f.String())
	}
	name := cmp.Or(strings.Join(faults, "; "), "no fault")
	if c.Site.Name != "" {
		name += " (" + c.Site.Name + ")"
	}
	return name
}

// account is a case as replay prints it.
func account(c explore.Case) string {
	var text strings.Builder
	Scenario(&text, c.Scenario, c.Result, harness.Control{})
	return text.String()
}
