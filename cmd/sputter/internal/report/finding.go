package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/sputter/sputter/cmd/sputter/internal/glossary"
	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

// A Finding is a symptom, and the case that stands for all that show it. In a
// replay, each scenario that fails is a finding of its own.
type Finding struct {
	// Invariant is empty for a fault that never fired.
	Invariant harness.Invariant
	Count     int
	Example   explore.Case
	// Latest is the last case that showed it.
	Latest explore.Case

	// The caller sets the rest. Shrunk is the example cut down, if it was. File is
	// where that is saved, if it could be, and Replay the command that runs it.
	Shrunk       explore.Case
	File, Replay string
	Reproducer   Reproducer
}

// A Reproducer repeats a finding on any machine: Command runs the scenario TOML,
// once that is saved as Name.
type Reproducer struct{ Name, TOML, Command string }

// A symptom is what the cases of one finding have in common.
type symptom struct {
	target, gist string
	// unprovoked sets apart a violation that needs no fault.
	unprovoked, unreported bool
}

// addSymptoms makes a case the example of no more than one symptom, so that the
// findings show as many different cases as there are symptoms.
func (s *Summary) addSymptoms(c explore.Case, violations []harness.Violation) {
	if len(violations) == 0 {
		violations = []harness.Violation{{}}
	}
	if s.Command == Replay {
		s.Findings = append(s.Findings, &Finding{Invariant: violations[0].Invariant, Count: 1, Example: c})
		return
	}
	if s.symptoms == nil {
		s.symptoms = map[symptom]*Finding{}
	}
	isExample := false
	// The last is the likeliest to be the cause: a wrong token follows from most.
	for _, v := range slices.Backward(violations) {
		key := symptom{c.Result.Target, explore.Symptom(v), len(c.Scenario.Faults) == 0, unreported(c.Result)}
		f := s.symptoms[key]
		if f == nil {
			f = &Finding{Invariant: v.Invariant}
			s.symptoms[key] = f
		}
		f.Count++
		f.Latest = c
		if f.Example.Result == nil && !isExample {
			f.Example, isExample = c, true
			s.Findings = append(s.Findings, f)
		}
	}
}

// Smallest is the shrunk case, or else the example.
func (f *Finding) Smallest() explore.Case {
	if f.Shrunk.Result != nil {
		return f.Shrunk
	}
	return f.Example
}

// unreported goes by the shrunk case, which has only the faults that matter.
func (f *Finding) unreported() bool { return unreported(f.Smallest().Result) }

func (f *Finding) advice() glossary.Advice {
	if f.Invariant == "" {
		return glossary.Advice{Wrong: meaning("verdict", "missed")}
	}
	return advise(f.Invariant, f.unreported())
}

// A section is the findings under reported faults, or those under the others.
type section struct {
	Title    string
	Findings []*Finding
}

// sections puts bugs before wants of hardening, and leaves out what is empty.
func (s *Summary) sections() []section {
	all := []section{{Title: "Bugs"}, {Title: "Under unreported faults"}}
	for _, f := range s.Findings {
		into := &all[0]
		if f.unreported() {
			into = &all[1]
		}
		into.Findings = append(into.Findings, f)
	}
	return slices.DeleteFunc(all, func(s section) bool { return len(s.Findings) == 0 })
}

// what reads like "rows violated on unguarded".
func (f *Finding) what() string {
	what := string(f.Invariant) + " violated"
	if f.Invariant == "" {
		what = "a fault missed"
	}
	what += " on " + f.Example.Result.Target
	if len(f.Example.Scenario.Faults) == 0 {
		what += " with no fault"
	}
	return what
}

// heading reads like "rows violated on unguarded in 12 cases, such as case 7".
func (f *Finding) heading() string {
	if f.Count == 1 {
		return fmt.Sprintf("%s in case %d", f.what(), f.Example.Number)
	}
	return fmt.Sprintf("%s in %d cases, such as case %d", f.what(), f.Count, f.Example.Number)
}

// command replays the finding here, from its file if it has one.
func (f *Finding) command() string { return cmp.Or(f.Replay, f.Reproducer.Command) }

// size says what is left of a shrunk finding, and is empty for any other.
func (f *Finding) size() string {
	s := f.Shrunk.Scenario
	if s == nil {
		return ""
	}
	size := Plural(len(s.Faults), "fault")
	if takesRequests(s) {
		tokens := 0
		for _, r := range s.Requests {
			tokens += r.MaxTokens
		}
		size += ", " + Plural(len(s.Requests), "request") + ", " + Plural(tokens, "reply token")
	}
	return size + ": " + describe(explore.Case{Scenario: s})
}

// takesRequests is false for a program that has no placeholder, and so runs the
// same way whatever the request.
func takesRequests(s *harness.Scenario) bool {
	return len(s.Command) == 0 || slices.ContainsFunc(s.Command, placeholder.MatchString)
}

var placeholder = regexp.MustCompile(`\{(prompt|max_tokens|port)\}`)
