package report

import (
	"fmt"
	"slices"

	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

// A Finding is a symptom, and the case that stands for all that show it.
type Finding struct {
	// Invariant is empty for a fault that never fired.
	Invariant harness.Invariant
	Count     int
	Example   explore.Case

	// Shrunk is the example cut down, File where it is saved, and Replay the
	// command that runs it. The caller sets them.
	Shrunk       explore.Case
	File, Replay string
}

// A symptom is what the cases of one finding have in common.
type symptom struct {
	target, gist string
	// unprovoked sets apart a violation that needs no fault.
	unprovoked bool
}

// addSymptoms makes a case the example of no more than one symptom, so that the
// findings show as many different cases as there are symptoms.
func (s *Summary) addSymptoms(c explore.Case) {
	if s.symptoms == nil {
		s.symptoms = map[symptom]*Finding{}
	}
	// The last is the likeliest to be the cause: a wrong token follows from most.
	violations := slices.Clone(c.Result.Violations)
	slices.Reverse(violations)
	if len(violations) == 0 {
		violations = []harness.Violation{{}}
	}
	isExample := false
	for _, v := range violations {
		key := symptom{c.Result.Target, explore.Symptom(v), len(c.Scenario.Faults) == 0}
		f := s.symptoms[key]
		if f == nil {
			f = &Finding{Invariant: v.Invariant}
			s.symptoms[key] = f
		}
		f.Count++
		if f.Example.Result == nil && !isExample {
			f.Example, isExample = c, true
			s.Findings = append(s.Findings, f)
		}
	}
}

// heading reads like "rows violated on unguarded in 12 cases, such as case 7".
func (f *Finding) heading() string {
	what := string(f.Invariant) + " violated"
	if f.Invariant == "" {
		what = "a fault missed"
	}
	what += " on " + f.Example.Result.Target
	if len(f.Example.Scenario.Faults) == 0 {
		what += " with no fault"
	}
	if f.Count == 1 {
		return fmt.Sprintf("%s in case %d", what, f.Example.Number)
	}
	return fmt.Sprintf("%s in %d cases, such as case %d", what, f.Count, f.Example.Number)
}

// size says what is left of a shrunk finding.
func (f *Finding) size() string {
	s := f.Shrunk.Scenario
	tokens := 0
	for _, r := range s.Requests {
		tokens += r.MaxTokens
	}
	return fmt.Sprintf("%s, %s, %s: %s", Plural(len(s.Faults), "fault"), Plural(len(s.Requests), "request"),
		Plural(tokens, "reply token"), describe(explore.Case{Scenario: s}))
}
