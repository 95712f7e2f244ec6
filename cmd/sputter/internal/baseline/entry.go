package baseline

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

// An Entry accepts the violations of one invariant on one target, in the cases
// that have all of its faults. Scenario and Site narrow it, if they are set.
type Entry struct {
	// Command wrote the entry. Only that command runs the cases that can show it
	// to be fixed.
	Command   string            `json:"command"`
	Target    string            `json:"target"`
	Invariant harness.Invariant `json:"invariant"`
	// Faults has no selectors, and none of the keys whose values a sweep takes in turn.
	Faults   []string `json:"faults"`
	Scenario string   `json:"scenario,omitempty"`
	// Site is the decode path or, in a program, the kind of work in which a fault
	// first fired.
	Site string `json:"site,omitempty"`
}

// String reads like "prefix on command under skip, at submission (attention)".
func (e Entry) String() string {
	text := string(e.Invariant) + " on " + e.Target + " under " + cmp.Or(strings.Join(e.Faults, " and "), "no fault")
	if e.Scenario != "" {
		text += ", in " + e.Scenario
	}
	if e.Site != "" {
		text += ", at " + e.Site
	}
	return text
}

// covers reports whether all that other describes is among e's cases.
func (e *Entry) covers(other *Entry) bool {
	lacks := func(fault string) bool { return !slices.Contains(other.Faults, fault) }
	return e.Target == other.Target && (e.Site == "" || e.Site == other.Site) &&
		(e.Scenario == "" || e.Scenario == other.Scenario) && !slices.ContainsFunc(e.Faults, lacks)
}

var number = regexp.MustCompile(`\s*\b\d+\b`)

// Unnumbered is what a program's site has in common with others of its kind.
func Unnumbered(site string) string { return number.ReplaceAllString(site, "") }

// describe says all that an entry could ask of a case.
func describe(c explore.Case) Entry {
	e := Entry{Target: c.Result.Target, Scenario: c.Scenario.Name, Faults: []string{}}
	var first harness.Event
	if i := slices.IndexFunc(c.Result.Trace, func(e harness.Event) bool { return len(e.Fired) > 0 }); i >= 0 {
		first = c.Result.Trace[i]
	}
	// Only another program's events have names.
	onProgram := first.Name != ""
	if e.Site = Unnumbered(first.Name); !onProgram {
		// A phase has too few sites to meet every variant of a fault in each sweep.
		e.Site = "path " + string(cmp.Or(c.Scenario.Engine.Path, device.PathStep))
	}
	for _, firing := range c.Result.Fired {
		if firing.Count > 0 {
			e.Faults = append(e.Faults, faultName(firing.Fault, onProgram))
		}
	}
	slices.Sort(e.Faults)
	e.Faults = slices.Compact(e.Faults)
	return e
}

// faultName sets a lack of memory apart from other errors in a program, where the
// API may report the two in different calls, and each site gets both.
func faultName(f faultinject.Fault, onProgram bool) string {
	switch {
	case onProgram && f.Kind == faultinject.Fail && f.Error == "oom":
		return "fail (out of memory)"
	case !onProgram && f.Target != "":
		return string(f.Kind) + " " + string(f.Target)
	}
	return string(f.Kind)
}
