package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/internal/printable"
)

// A Tally counts verdicts.
type Tally struct {
	Held, Violated, Missed, Skipped int
}

// Add counts one verdict.
func (t *Tally) Add(verdict harness.Verdict) {
	switch verdict {
	case harness.Held:
		t.Held++
	case harness.Violated:
		t.Violated++
	case harness.Missed:
		t.Missed++
	case harness.Skipped:
		t.Skipped++
	}
}

func (t Tally) String() string {
	return fmt.Sprintf("%d held, %d violated, %d missed, %d skipped", t.Held, t.Violated, t.Missed, t.Skipped)
}

// List prints the name and title of each scenario.
func List(w io.Writer, list []*harness.Scenario) {
	t := NewTable(w, list, nil)
	for _, s := range list {
		t.print(s.Name, nil, s.Title)
	}
}

// A Table has a row for each scenario and a column for each target. It knows its
// widths beforehand, so that each row can be printed as soon as it is known.
type Table struct {
	w       io.Writer
	targets []string
	width   int
	headed  bool
	notes   []string
	// advice has a line for each invariant that was violated.
	advice []string
}

// NewTable returns a table that has printed nothing yet.
func NewTable(w io.Writer, list []*harness.Scenario, targets []harness.Target) *Table {
	t := &Table{w: w, width: len("scenario")}
	for _, s := range list {
		t.width = max(t.width, len([]rune(printable.Line(s.Name))))
	}
	for _, target := range targets {
		t.targets = append(t.targets, target.Name())
	}
	return t
}

// Line prints a scenario's verdict on the only target, with no heading.
func (t *Table) Line(s *harness.Scenario, result *harness.Result) {
	about := s.Title
	if result.Verdict == harness.Skipped {
		about = result.Reason
	}
	t.print(s.Name, []string{string(result.Verdict)}, about)
}

// Row prints a scenario's verdict on each target.
func (t *Table) Row(s *harness.Scenario, results []*harness.Result) {
	if !t.headed {
		t.print("scenario", t.targets, "")
		t.headed = true
	}
	var cells []string
	for _, result := range results {
		cells = append(cells, string(result.Verdict))
		if result.Verdict == harness.Held {
			continue
		}
		note := fmt.Sprintf("%s on %s: %s", printable.Line(s.Name), result.Target, result.Verdict)
		if result.Verdict == harness.Violated && unreported(result) {
			note += ", under an unreported fault"
		}
		for _, line := range slices.Concat(verdictLines(result), result.Notes) {
			note += "\n  " + printable.Line(line)
		}
		t.notes = append(t.notes, note)
		for _, v := range result.Violations {
			advice := advise(v.Invariant, unreported(result))
			if line := fmt.Sprintf("%s: %s %s", v.Invariant, advice.Wrong, advice.Fix); !slices.Contains(t.advice, line) {
				t.advice = append(t.advice, line)
			}
		}
	}
	t.print(s.Name, cells, s.Title)
}

// Notes prints the reason for each verdict in the rows that is not held.
func (t *Table) Notes() {
	for _, lines := range [][]string{t.notes, t.advice} {
		if len(lines) > 0 {
			fmt.Fprintf(t.w, "\n%s\n", strings.Join(lines, "\n"))
		}
	}
}

func (t *Table) print(name string, cells []string, about string) {
	line := fmt.Sprintf("%-*s", t.width, printable.Line(name))
	for i, cell := range cells {
		line += fmt.Sprintf("  %-*s", max(len(harness.Violated), len(t.targets[i])), cell)
	}
	fmt.Fprintln(t.w, strings.TrimRight(line+"  "+printable.Line(about), " "))
}
