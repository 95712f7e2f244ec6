package harness_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/harness"
)

func TestAKernelThatSkipsOneLayerOfAPrefillIsNeverHeld(t *testing.T) {
	for _, op := range []string{"norm", "matmul", "swiglu", "rope", "store", "attention"} {
		for layer := range 4 {
			fault := fmt.Sprintf("stub op=%s layer=%d phase=prefill times=1", op, layer)
			if r := mustJudge(t, harness.Engine(), "faults = ['"+fault+"']\n[[request]]\nprompt_tokens = 200\nmax_tokens = 2"); r.Verdict != harness.Violated {
				t.Errorf("%s is %s", fault, r.Verdict)
			}
		}
	}
}

// The control has no guard that could turn these into errors.
func TestAWrongNumberIsSeenInEveryKVMode(t *testing.T) {
	const two = "[[request]]\nprompt_tokens = 70\nmax_tokens = 3\n[[request]]\nprompt_tokens = 80\nmax_tokens = 3\n"
	for _, mode := range device.KVModes() {
		for fault, want := range map[string]harness.Invariant{
			"flip bit=0":                               harness.Logits,
			"flip target=hidden layer=2 bit=20":        harness.Logits,
			"flip target=kv bit=31 lanes=3":            harness.Logits,
			"flip target=kv bit=31 position=71":        harness.Logits,
			"flip target=kv bit=31 cache=hit":          harness.Reuse,
			"flip target=weights bit=31 row=4 lanes=7": harness.Logits,
			"swap phase=decode layer=1":                harness.Logits,
			"swap cache=hit":                           harness.Reuse,
			"stub op=rope row=30..40 min-rows=70":      harness.Logits,
		} {
			r := mustJudge(t, harness.Unguarded(), fmt.Sprintf("faults = [%q]\nengine.kv = %q\n%s", fault, mode, two))
			if !r.Violates(want) || r.Violates(harness.Rows) || r.Violates(harness.Readback) {
				t.Errorf("%s with %s is %s: %v", fault, mode, r.Verdict, r.Violations)
			}
		}
	}
}

// The second request starts from the first one's cached page, and the third shares
// a batch with the second.
func TestAStubOfSomeRowsLeavesTheOthersRight(t *testing.T) {
	const requests = "request = [{prompt_tokens = 70, max_tokens = 1}, {prompt_tokens = 40, max_tokens = 4}, {prompt_tokens = 9, max_tokens = 4, join_at = 1}]"
	for _, op := range []string{"norm", "matmul", "rope", "store", "attention", "swiglu"} {
		for selectors, harmed := range map[string]string{"row=32..40 request=0": "request 0", "row=0 min-rows=2 phase=decode": "request 1"} {
			fault := fmt.Sprintf("stub op=%s layer=1 %s", op, selectors)
			r := mustJudge(t, harness.Unguarded(), fmt.Sprintf("faults = [%q]\nengine = {path = 'batch', kv = 'kivi'}\n%s", fault, requests))
			if !strings.Contains(fmt.Sprint(r.Violations), harmed) || r.Violates(harness.Isolation) || !slices.Equal(r.Requests[2].Tokens, r.Clean[2].Tokens) {
				t.Errorf("%s is %s: %v", fault, r.Verdict, r.Violations)
			}
		}
	}
}

func TestCacheAndMinRowsSelectTheirWork(t *testing.T) {
	const two = "[[request]]\nprompt_tokens = 40\nmax_tokens = 2\n[[request]]\nprompt_tokens = 45\nmax_tokens = 2\n"
	for selector, want := range map[string][]string{
		"cache=miss":  {"0 prefill", "0 decode"},
		"cache=hit":   {"1 prefill", "1 decode"},
		"min-rows=13": {"0 prefill", "1 prefill"},
		"min-rows=14": {"0 prefill"},
		"min-rows=41": nil,
	} {
		var got []string
		for _, e := range mustJudge(t, harness.Engine(), "faults = ['stub op=scan "+selector+"']\n"+two).Trace {
			if len(e.Fired) > 0 {
				got = append(got, fmt.Sprint(e.Request, " ", e.Label.Phase))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s fired on %q, want %q", selector, got, want)
		}
	}
}

func TestAFaultThatOnlyHappensToStrikeACacheHitIsNotBlamedOnTheCache(t *testing.T) {
	const two = "[[request]]\nprompt_tokens = 40\nmax_tokens = 2\n[[request]]\nprompt_tokens = 45\nmax_tokens = 2\n"
	for fault, blamed := range map[string]bool{"pick id=7 request=1": false, "pick id=7 cache=hit": true} {
		if r := mustJudge(t, harness.Engine(), "faults = ['"+fault+"']\n"+two); !r.Violates(harness.Prefix) || r.Violates(harness.Reuse) != blamed {
			t.Errorf("%s: %v", fault, r.Violations)
		}
	}
}
