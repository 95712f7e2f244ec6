package report

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

const hostile = "</pre><script>alert(1)</script>]]>&\"\x00\x1b[2J\xff"

// newCase has text wherever a user or a model can put some.
func newCase(number int, verdict harness.Verdict, text string, violations ...harness.Violation) explore.Case {
	fault := faultinject.MustParse("skip")
	reply := harness.Reply{Text: text, Error: &harness.Error{Code: "code", Message: text}}
	fired := []faultinject.Firing{{Fault: fault, Count: 1}}
	if verdict == harness.Missed {
		fired[0].Count = 0
	}
	return explore.Case{
		Number: number,
		Site:   explore.Site{Phase: "decode", Name: "decode 4"},
		Scenario: &harness.Scenario{
			Name: text, Title: text, Faults: []faultinject.Fault{fault}, Requests: []harness.Request{{Prompt: text}},
		},
		Result: &harness.Result{
			Target: "engine", Verdict: verdict, Reason: text, Fired: fired, Violations: violations,
			Clean: []harness.Reply{{}}, Requests: []harness.Reply{reply},
			Trace: []harness.Event{{Kind: harness.EventCommand, Outcome: "completed", Fired: []int{0}}},
		},
	}
}

func ofEachVerdict(text string) *Summary {
	s := &Summary{Command: Sweep, ForJUnit: true, ForHTML: true}
	s.Add(newCase(1, harness.Held, text))
	s.Add(newCase(2, harness.Violated, text, harness.Violation{Invariant: harness.Prefix, Detail: text}))
	s.Add(newCase(3, harness.Missed, text))
	s.Add(newCase(4, harness.Skipped, text))
	s.Findings[0].Shrunk, s.Findings[0].Replay = s.Findings[0].Example, text
	return s
}

func page(t *testing.T, s *Summary) string {
	t.Helper()
	var text strings.Builder
	if err := s.WriteHTML(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestTextAddsNoMarkupToThePage(t *testing.T) {
	tags := regexp.MustCompile(`</?\w+`)
	got, want := page(t, ofEachVerdict(hostile)), page(t, ofEachVerdict("plain"))
	if fmt.Sprint(tags.FindAllString(got, -1)) != fmt.Sprint(tags.FindAllString(want, -1)) {
		t.Errorf("the text changed the page's elements:\n%s", got)
	}
	if !strings.Contains(got, "&lt;script&gt;alert(1)") {
		t.Error("the text is not on the page")
	}
}

func TestTextCannotDriveTheTerminal(t *testing.T) {
	var text strings.Builder
	ofEachVerdict(hostile).WriteText(&text)
	if strings.ContainsAny(text.String(), "\x00\x1b") || !strings.Contains(text.String(), `\x1b[2J`) {
		t.Errorf("got %q", text.String())
	}
}

func TestJUnitCountsEachVerdictAndKeepsTextAsText(t *testing.T) {
	var text strings.Builder
	if err := ofEachVerdict(hostile).WriteJUnit(&text); err != nil {
		t.Fatal(err)
	}
	var root struct {
		junitCounts
		Suite junitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(text.String()), &root); err != nil {
		t.Fatal(err)
	}
	for _, counts := range []junitCounts{root.junitCounts, root.Suite.junitCounts} {
		if counts.Tests != 4 || counts.Failures != 2 || counts.Skipped != 1 {
			t.Errorf("got %+v, want 4 tests, 2 failures and 1 skipped", counts)
		}
	}
	cases := root.Suite.Cases
	if cases[0].Failure != nil || cases[2].Failure.Type != "missed" || cases[3].Skipped == nil {
		t.Errorf("the verdicts are wrong in:\n%s", text.String())
	}
	if got := cases[1].Failure.Message; !strings.HasPrefix(got, `prefix: </pre><script>alert(1)</script>]]>&"`) {
		t.Errorf("the message came back as %q", got)
	}
}

func TestFindingsGroupBySymptomAndNotByPlace(t *testing.T) {
	s := &Summary{Command: Fuzz}
	for i, detail := range []string{
		"request 0: decode at position 4 (path step) was read after code 8: one message",
		"the repeated request: prefill at positions 0 to 9 (path chain) was read after code 3: another",
		"request 0: decode at position 4 (path step) was read before it ended",
	} {
		s.Add(newCase(i+1, harness.Violated, "", harness.Violation{Invariant: harness.Readback, Detail: detail}))
	}
	var got []string
	for _, f := range s.Findings {
		got = append(got, f.heading())
	}
	const want = "readback violated on engine in 2 cases, such as case 1; readback violated on engine in case 3"
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFindingPastTheLimitStillHasItsTimeline(t *testing.T) {
	s := &Summary{Command: Fuzz, ForHTML: true}
	s.failures = make([]failure, maxTimelines)
	s.Add(newCase(1, harness.Violated, "", harness.Violation{Invariant: harness.Rows}))
	s.Add(newCase(2, harness.Violated, "", harness.Violation{Invariant: harness.Rows}))
	got := page(t, s)
	if !strings.Contains(got, `id="engine-1"`) || strings.Contains(got, `id="engine-2"`) {
		t.Error("want a timeline for case 1, which is the finding's example, and none for case 2")
	}
}
