package report

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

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
	Heading, Size, Replay, File string
	Example                     failure
}

// WriteHTML writes one page that needs no other file and runs no script.
func (s *Summary) WriteHTML(w io.Writer) error {
	failures := slices.Clone(s.failures)
	shown := map[string]bool{}
	for _, f := range failures {
		shown[f.Anchor] = true
	}
	var findings []findingView
	for _, f := range s.Findings {
		view := findingView{Heading: f.heading(), Replay: f.Replay, Example: newFailure(f.Example)}
		if f.Replay != "" {
			file, err := f.Shrunk.Scenario.TOML()
			if err != nil {
				return err
			}
			view.Size, view.File = f.size(), string(file)
		}
		if !shown[view.Example.Anchor] {
			shown[view.Example.Anchor], failures = true, append(failures, view.Example)
		}
		findings = append(findings, view)
	}
	page, err := template.New("page").Funcs(template.FuncMap{
		"shown":  func(anchor string) bool { return shown[anchor] },
		"plural": Plural,
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{
		"Title": s.title(), "Summary": s, "Elapsed": s.Elapsed.Round(time.Millisecond), "Legend": legend,
		"Notes": s.notes(), "Overviews": s.overviews, "Details": s.details, "Findings": findings,
		"Failures": failures, "Unshown": s.Tally.Violated + s.Tally.Missed - len(failures),
	})
}
