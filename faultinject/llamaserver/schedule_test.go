package llamaserver

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
)

const crowd = `request = [
  { prompt = "The lighthouse keeper", max_tokens = 7 },
  { prompt = "Once upon", max_tokens = 2, join_at = 2 },
  { prompt = "The tide", max_tokens = 30, cancel_after = 1 },
]`

func TestRequestsJoinAndLeaveAtTheirStep(t *testing.T) {
	t.Parallel()
	result := judge(t, newTarget(t, Options{}), scenario(t, crowd))
	var steps []string
	for _, e := range result.Trace {
		if e.Kind == harness.EventLift {
			break
		}
		if e.Kind != harness.EventCommand || e.Label.Phase == "load" {
			continue
		}
		step := ""
		for _, span := range e.Label.Spans {
			step += fmt.Sprint(span.Request)
		}
		steps = append(steps, step)
	}
	// The server has made up a batch by the time that it hears of an end.
	if want := []string{"0", "0", "01", "01", "0", "02", "02"}; !slices.Equal(steps, want) {
		t.Errorf("the batches hold requests %v, want %v", steps, want)
	}
	if left := result.Requests[2]; left.Finish != engine.FinishCancelled || len(left.Tokens) != 1 {
		t.Errorf("the caller who left got %+v", left)
	}
}

func TestTenRunsGiveOneResult(t *testing.T) {
	needFull(t)
	t.Parallel()
	target := newTarget(t, Options{})
	for _, s := range []*harness.Scenario{
		scenario(t, keeper, "poison target=logits value=nan phase=decode nth=3"),
		scenario(t, strings.Replace(crowd, "30, cancel_after = 1", "3", 1), "poison target=hidden request=1 phase=decode"),
	} {
		first := judge(t, target, s)
		if outcome(first) != "violated: prefix" {
			t.Fatalf("%v: %s", s.Faults, outcome(first))
		}
		for run := 2; run <= 10; run++ {
			if result := judge(t, target, s); !reflect.DeepEqual(result, first) {
				t.Fatalf("%v: run %d differs from the first:\n%+v\n%+v", s.Faults, run, result, first)
			}
		}
	}
}

func TestAFailureAmongConcurrentRequestsHidesNoWrongText(t *testing.T) {
	needFull(t)
	t.Parallel()
	const pair = `request = [{ prompt = "The", max_tokens = 4, stream = true }, { prompt = "The", join_at = 1, max_tokens = 4 }]`
	if result := judge(t, newTarget(t, Options{}), scenario(t, pair, "fail nth=3 residue=zero")); !result.Violates(harness.Prefix) {
		t.Errorf("a failure that is reported late: %s, on %v", outcome(result), result.Judged)
	}
	target := newTarget(t, Options{FailAtOnce: true})
	if result := judge(t, target, scenario(t, pair, "fail nth=3")); outcome(result) != "held" || slices.Contains(result.Judged, harness.Prefix) {
		t.Errorf("a failure alone: %s, on %v", outcome(result), result.Judged)
	}
	if result := judge(t, target, scenario(t, pair, "poison", "fail nth=3")); !result.Violates(harness.Prefix) {
		t.Errorf("with poison: %s, on %v", outcome(result), result.Judged)
	}
}

func TestSessionsWindowsAndEndingsAreAsOnTheEngine(t *testing.T) {
	needFull(t)
	t.Parallel()
	s := scenario(t, `
engine.ctx = 200
request = [
  { prompt = "The lighthouse keeper", max_tokens = 5, session = "a" },
  { prompt = " as they", max_tokens = 8, session = "a" },
  { prompt_tokens = 30, max_tokens = 3, session = "a", reset = true },
  { prompt = "Who are you?", chat = true, max_tokens = 150, ignore_eos = false },
  { prompt = "Who are you?", chat = true, max_tokens = 150, ignore_eos = false, stream = true },
  { prompt_tokens = 197, max_tokens = 4 },
  { prompt_tokens = 197, max_tokens = 5 },
  { prompt_tokens = 201 },
]`)
	ours, theirs := judge(t, harness.Engine(), s), judge(t, newTarget(t, Options{}), s)
	for i, want := range ours.Requests {
		got := theirs.Requests[i]
		if s.Requests[i].Chat {
			want.Context++ // the server adds a BOS that the template lacks
		}
		if !slices.Equal(got.Tokens, want.Tokens) || got.Finish != want.Finish || (got.Error == nil) != (want.Error == nil) || got.Context != want.Context {
			t.Errorf("request %d: %+v, where the engine gives %+v", i, got, want)
		}
	}
	if outcome(theirs) != "held" {
		t.Error(theirs.Violations)
	}
}
