package report

import (
	"cmp"
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sputter/sputter/cmd/sputter/internal/glossary"
	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

// maxTimelines keeps the page of a target that fails everywhere small enough to
// open. The example of each finding is shown whatever its place.
const maxTimelines = 5000

//go:embed page.html
var pageText string

// A failure is a case as the page shows it.
type failure struct {
	Anchor, Workload, Name, Account string
	Number                          int
	Verdict                         string
	Baselined                       bool
	Clean, Faulted                  []timelineLine
}

// A timelineLine is marked if a fault fired in it, or if it has a wrong token.
type timelineLine struct {
	Text   string
	Marked bool
}

func anchor(c explore.Case) string { return fmt.Sprintf("%s-%d", c.Result.Target, c.Number) }

func newFailure(c explore.Case) failure {
	result := c.Result
	verdict := string(result.Verdict)
	for _, v := range result.Violations {
		verdict += " " + string(v.Invariant)
	}
	return failure{
		Anchor: anchor(c), Workload: c.Scenario.Name, Name: describe(c), Account: account(c),
		Number: c.Number, Verdict: verdict,
		Clean: timelineLines(&harness.Result{Trace: result.CleanTrace}), Faulted: timelineLines(result),
	}
}

func timelineLines(result *harness.Result) []timelineLine {
	var text strings.Builder
	Timeline(&text, result)
	var lines []timelineLine
	for line := range strings.Lines(text.String()) {
		if event, indented := strings.CutPrefix(line, "  "); indented {
			lines = append(lines, timelineLine{event, strings.Contains(event, " <- ") || strings.Contains(event, "(clean: ")})
		}
	}
	return lines
}

type findingView struct {
	Heading, Size, Command, File string
	glossary.Advice
	Example failure
}

type sectionView struct {
	Title    string
	Findings []findingView
}

// words defines the verdicts, and the faults and invariants that the page names.
func (s *Summary) words() map[string][]glossary.Entry {
	words := map[string][]glossary.Entry{}
	add := func(group, word, meaning string) {
		if e := (glossary.Entry{Word: word, Meaning: meaning}); !slices.Contains(words[group], e) {
			words[group] = append(words[group], e)
		}
	}
	for _, verdict := range []string{"held", "violated", "missed", "skipped"} {
		add("Verdicts", verdict, meaning("verdict", verdict))
	}
	for _, term := range []string{"reported", "unreported"} {
		add("Verdicts", term, meaning("term", term))
	}
	for _, m := range s.overviews {
		for _, column := range m.Columns() {
			if column == "none" {
				add("Faults", column, "No fault: a target may be wrong without one.")
			} else {
				add("Faults", column, cmp.Or(s.effect(m.Name, column), "This memory is overwritten, by the fault poison."))
			}
		}
	}
	for _, invariant := range s.judged {
		add("Invariants", string(invariant), glossary.Invariant(invariant).Holds)
	}
	return words
}

// WriteHTML writes one page that needs no other file and runs no script.
func (s *Summary) WriteHTML(w io.Writer) error {
	failures := slices.Clone(s.failures)
	shown := map[string]bool{}
	for _, f := range failures {
		shown[f.Anchor] = true
	}
	var sections []sectionView
	for _, section := range s.sections() {
		var findings []findingView
		for _, f := range section.Findings {
			view := findingView{f.heading(), f.size(), f.command(), f.Reproducer.TOML, f.advice(), newFailure(f.Example)}
			if !shown[view.Example.Anchor] {
				shown[view.Example.Anchor], failures = true, append(failures, view.Example)
			}
			findings = append(findings, view)
		}
		sections = append(sections, sectionView{section.Title, findings})
	}
	page, err := template.New("page").Funcs(template.FuncMap{
		"shown":  func(anchor string) bool { return shown[anchor] },
		"plural": Plural,
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{
		"Title": s.title(), "Summary": s, "Elapsed": s.Elapsed.Round(time.Millisecond), "Words": s.words(),
		"Notes": s.notes(), "Overviews": s.overviews, "Details": s.details, "Sections": sections,
		"Failures": failures, "Unshown": s.Tally.Violated + s.Tally.Missed - len(failures),
	})
}
