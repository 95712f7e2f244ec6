package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/internal/printable"
)

// Timeline prints a result's trace: a line for each command buffer and refused
// allocation, and one for each run of granted allocations or of tokens. A token
// that differs from the clean run's is shown with that one.
func Timeline(w io.Writer, result *harness.Result) {
	if len(result.Trace) == 0 {
		return
	}
	fmt.Fprintf(w, "\ntrace of %s on %s\n", printable.Line(result.Scenario), result.Target)
	var text strings.Builder
	t := timeline{result: result, out: tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), clean: map[int][]int32{}}
	for _, e := range result.CleanTrace {
		if e.Kind == harness.EventToken {
			t.clean[e.Request] = append(t.clean[e.Request], e.Token)
		}
	}
	t.line("request", "event", "ran", "outcome")
	for rest := result.Trace; len(rest) > 0; {
		n := 1
		for n < len(rest) && merges(rest[0], rest[n]) {
			n++
		}
		t.print(rest[:n])
		rest = rest[n:]
	}
	t.out.Flush()
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
}

type timeline struct {
	result *harness.Result
	out    *tabwriter.Writer
	// clean is the tokens of each request that have yet to be compared.
	clean map[int][]int32
}

func (t *timeline) line(request, event, ran, outcome string) {
	fmt.Fprintf(t.out, "  %s\t%s\t%s\t%s\n", request, event, ran, outcome)
}

func merges(a, b harness.Event) bool {
	granted := func(e harness.Event) bool { return e.Kind == harness.EventAlloc && e.Outcome == "granted" }
	tokens := a.Kind == harness.EventToken && b.Kind == harness.EventToken
	return a.Request == b.Request && (tokens || (granted(a) && granted(b)))
}

// print shows events that merge as one line.
func (t *timeline) print(events []harness.Event) {
	e := events[0]
	outcome := e.Outcome
	for _, i := range e.Fired {
		outcome += " <- " + t.result.Fired[i].Fault.String()
	}
	outcome = printable.Line(outcome)
	switch e.Kind {
	case harness.EventLift:
		t.line("-", "the plan is lifted", "", "")
	case harness.EventToken:
		t.line(owners(e), "delivered", "", t.tokens(events))
	case harness.EventAlloc:
		t.line(owners(e), allocations(events), "", outcome)
	case harness.EventCommand:
		if e.Name != "" { // a program does not show its dispatches
			t.line(owners(e), printable.Line(e.Name), "", outcome)
			return
		}
		what := e.Label.String()
		if e.Label.Path == device.PathSplit && e.Layers.Len() == 1 {
			what += ", layer " + strconv.Itoa(e.Layers.From)
		}
		t.line(owners(e), what, fmt.Sprintf("%d/%d", e.Ran, e.Dispatches), outcome)
	}
}

func owners(e harness.Event) string {
	var list []string
	for _, span := range e.Label.Spans {
		list = append(list, strconv.Itoa(span.Request))
	}
	switch {
	case len(list) > 1:
		return strings.Join(list, ",")
	case e.Request == device.NoRequest:
		return "-"
	default:
		return strconv.Itoa(e.Request)
	}
}

func allocations(events []harness.Event) string {
	bytes := 0
	for _, e := range events {
		bytes += e.Size
	}
	if len(events) == 1 {
		return fmt.Sprintf("%s, %d bytes", cmp.Or(printable.Line(events[0].Name), fmt.Sprintf("alloc of a %s buffer", events[0].Role)), bytes)
	}
	return fmt.Sprintf("alloc of %d buffers, %d bytes", len(events), bytes)
}

func (t *timeline) tokens(events []harness.Event) string {
	var list []string
	for _, e := range events {
		text := strconv.Itoa(int(e.Token))
		if clean := t.clean[e.Request]; len(clean) > 0 {
			if clean[0] != e.Token {
				text += fmt.Sprintf(" (clean: %d)", clean[0])
			}
			t.clean[e.Request] = clean[1:]
		}
		list = append(list, text)
	}
	return strings.Join(list, " ")
}
