package report

import (
	"slices"

	"github.com/sputter/sputter/cmd/sputter/internal/glossary"
	"github.com/sputter/sputter/faultinject/harness"
)

// meaning is the glossary's sentence on a word of one class.
func meaning(class, word string) string {
	for _, e := range glossary.Define(word) {
		if e.Class == class {
			return e.Meaning
		}
	}
	return ""
}

// effect says what a kind of fault does to a target, or is empty for no kind.
func (s *Summary) effect(target, kind string) string {
	if inProgram := meaning("fault in a program", kind); inProgram != "" && len(s.About[target].APIs) > 0 {
		return inProgram
	}
	return meaning("kind of fault", kind)
}

// unreported reports whether a result rests on a fault that comes with no error.
func unreported(result *harness.Result) bool { return len(result.Fired) > 0 && !result.Reported }

// advise does not tell a target to check a status that would have said success.
func advise(invariant harness.Invariant, unreported bool) glossary.Advice {
	advice := glossary.Invariant(invariant)
	if unreported && invariant == harness.Prefix {
		advice.Fix = meaning("term", "hardening")
	}
	return advice
}

// proved says what a held result shows, and no more than its replies bear out.
func proved(result *harness.Result) string {
	failed := slices.ContainsFunc(result.Requests, func(r harness.Reply) bool { return r.Error != nil })
	whole := slices.EqualFunc(result.Requests, result.Clean, func(a, b harness.Reply) bool { return a.Text == b.Text })
	sentence := "No wrong text was passed off as right"
	switch {
	case failed:
		sentence = "The caller was told of the failure, no wrong text was passed off as right"
	case whole && len(result.Fired) > 0:
		sentence = "The caller got the clean text in spite of the fault"
	case whole:
		sentence = "With no fault, a second run gave the same text"
	}
	if slices.Contains(result.Judged, harness.Recovery) {
		return sentence + ", and the next request was right."
	}
	return sentence + ", and nothing hung."
}
