package baseline

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/internal/mangle"
	"github.com/sputter/sputter/internal/outfile"
)

// newCase is a run of a program, which held if the invariant is empty.
func newCase(invariant harness.Invariant, site string, faults ...string) explore.Case {
	result := &harness.Result{Target: "command", Verdict: harness.Held, Trace: []harness.Event{{}, {Name: site, Fired: []int{0}}}}
	if invariant != "" {
		result.Verdict, result.Violations = harness.Violated, []harness.Violation{{Invariant: invariant}}
	}
	for _, spec := range faults {
		result.Fired = append(result.Fired, faultinject.Firing{Fault: faultinject.MustParse(spec), Count: 1})
	}
	return explore.Case{Scenario: &harness.Scenario{Name: "workload"}, Result: result}
}

// learnt is a baseline of some cases, as another run reads it from its file.
func learnt(t *testing.T, command string, cases ...explore.Case) *Baseline {
	t.Helper()
	first, next := &Baseline{Command: command, Learn: true}, &Baseline{Command: command}
	for _, c := range cases {
		first.Unaccepted(c)
	}
	path := filepath.Join(t.TempDir(), "known.json")
	if err := outfile.Write(path, func(w io.Writer) error { return first.Write(w, true) }); err != nil {
		t.Fatal(err)
	}
	if err := next.Read(path); err != nil {
		t.Fatal(err)
	}
	return next
}

func TestAnEntryAcceptsItsViolationAtAnyNumberAndNoOther(t *testing.T) {
	b := learnt(t, "sweep", newCase(harness.Prefix, "submission 2 (mul_q4 step 2)", "fail nth=2"))
	if rest := b.Unaccepted(newCase(harness.Prefix, "submission 31 (mul_q4 step 9)", "fail nth=31 times=forever")); len(rest) > 0 {
		t.Error("a later submission of the same kernel is new")
	}
	elsewhere := newCase(harness.Prefix, "submission 2 (mul_q4 step 2)", "fail")
	elsewhere.Result.Target = "openai"
	for name, c := range map[string]explore.Case{
		"invariant": newCase(harness.Cause, "submission 2 (mul_q4 step 2)", "fail"),
		"kernel":    newCase(harness.Prefix, "submission 2 (mul_q8 step 2)", "fail"),
		"kind":      newCase(harness.Prefix, "submission 2 (mul_q4 step 2)", "skip"),
		"error":     newCase(harness.Prefix, "submission 2 (mul_q4 step 2)", "fail error=timeout"),
		"target":    elsewhere,
	} {
		if len(b.Unaccepted(c)) != 1 {
			t.Errorf("another %s was accepted", name)
		}
	}
}

func TestAFuzzBlamesTheFewestFaults(t *testing.T) {
	b := learnt(t, "fuzz", newCase(harness.Prefix, "allocation 1", "alloc", "skip"), newCase(harness.Prefix, "submission 4", "skip"))
	if got := fmt.Sprint(b.Untried()); got != "[prefix on command under skip]" {
		t.Errorf("got %s", got)
	}
	if len(b.Unaccepted(newCase(harness.Prefix, "submission 1", "stall", "skip"))) != 0 || len(b.Unaccepted(newCase(harness.Prefix, "allocation 1", "alloc"))) != 1 {
		t.Error("want any plan with skip accepted, and alloc alone refused")
	}
}

func TestAnEntryIsFixedOnlyIfItsOwnCommandTriedIt(t *testing.T) {
	b := learnt(t, "sweep", newCase(harness.Prefix, "submission", "skip"), newCase(harness.Prefix, "submission", "stall"), newCase(harness.Cause, "allocation", "alloc"))
	for _, c := range []explore.Case{newCase("", "submission", "skip"), newCase(harness.Prefix, "submission", "stall"), newCase("", "submission", "stall")} {
		b.Unaccepted(c)
	}
	if got := fmt.Sprint(b.Fixed(), b.Untried()); got != "[prefix on command under skip, at submission] [cause on command under alloc, at allocation]" {
		t.Errorf("got %s", got)
	}
	if b.Command = "fuzz"; len(b.Fixed())+len(b.Untried()) > 0 {
		t.Error("a fuzz judged a sweep's entries")
	}
}

const sample = `{"version": 1, "violations": [
{"command":"sweep","target":"command","invariant":"prefix","faults":["skip"],"site":"submission (decode)"}]}`

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	for cause, text := range map[string]string{
		"it is empty":             "\n",
		"line 2 is not JSON":      sample + "<<<<<<< HEAD",
		"version 2":               `{"version": 2, "later": 1}`,
		`unknown field "entries"`: `{"version": 1, "entries": []}`,
		`unknown field "sight"`:   strings.Replace(sample, "site", "sight", 1),
		`invariant "prefx"`:       strings.Replace(sample, "prefix", "prefx", 1),
		`command "scan"`:          strings.Replace(sample, "sweep", "scan", 1),
		"a list of faults":        strings.Replace(sample, `"faults":["skip"],`, "", 1),
		"limit of 4 MiB":          sample + strings.Repeat(" ", maxFileSize),
	} {
		if _, err := parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func FuzzWhatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	mangle.Seed(f, 300, sample, "\ufeff"+strings.ReplaceAll(sample, "\n", "\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := parse(bytes.NewReader(data))
		if err != nil || len(entries) == 0 {
			return
		}
		var written bytes.Buffer
		if err := (&Baseline{entries: []*tracked{{Entry: entries[0]}}}).Write(&written, true); err != nil {
			t.Fatal(err)
		}
		if again, err := parse(&written); !reflect.DeepEqual(again, entries[:1]) {
			t.Errorf("%q came back as %q, %v", entries[0], again, err)
		}
	})
}
