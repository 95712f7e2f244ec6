package llamaserver

import (
	"strings"
	"testing"

	"github.com/sputter/sputter/faultinject/harness"
)

func TestWhatCannotBeExpressedIsSkippedWithItsReason(t *testing.T) {
	for _, c := range []struct{ text, fault, want string }{
		{"engine.path = 'chain'\n" + keeper, "fail", "no path chain"},
		{"engine.kv = 'kivi'\n" + keeper, "fail", "no KV mode kivi"},
		{"engine.kv = 'int8'\n" + keeper, "fail", "heads of 32 lanes"},
		{"engine.memory = '1GiB'\n" + keeper, "fail", "no memory budget"},
		{"request = [{ prompt_tokens = 9, pin_tokens = 4, session = 'a' }]", "fail", "no pinned prefixes"},
		{"request = [{ prompt_tokens = 60, ctx = 64 }, { prompt_tokens = 60 }]", "fail", "one window"},
		{"engine.chunk = 1\nrequest = [{ prompt = 'a' }, { prompt = 'a', join_at = 1 }]", "fail", "a row for each request"},
		{"engine.chunk = 1\n" + keeper, "fail", "a chunk of 2 or more"},
		{keeper, "fail phase=verify", "no verify windows"},
		{keeper, "fail path=split", "no path split"},
		{keeper, "pick", "no pick to overwrite"},
		{keeper, "poison target=weights", "read-only"},
		{keeper, "poison target=router", "cannot find the router"},
		{keeper, "stub op=scan", "no scan kernel"},
		{keeper, "stub op=argmax", "no argmax kernel"},
		{keeper, "alloc role=kv", "only in phase load"},
		{keeper, "panic", "panic cannot be put"},
	} {
		// A target with no binary shows that nothing is started.
		result := judge(t, &target{}, scenario(t, c.text, c.fault))
		if result.Verdict != harness.Skipped || !strings.Contains(result.Reason, c.want) {
			t.Errorf("%s under %s: %s, %q", c.text, c.fault, result.Verdict, result.Reason)
		}
	}
}

func TestASmallWindowThatIsNeverReachedIsNoReasonToSkip(t *testing.T) {
	s := scenario(t, "request = [{ prompt_tokens = 9, ctx = 64 }, { prompt_tokens = 60 }]", "stub op=scan", "poison")
	if reason := inexpressible(s); reason != "" {
		t.Error(reason)
	}
}

func TestAllocIsSkippedWhereItCannotFire(t *testing.T) {
	s := scenario(t, keeper, "alloc role=weights phase=load")
	if mac, linux := outOfReach(s, "darwin"), outOfReach(s, "linux"); !strings.Contains(mac, "inside one library") || linux != "" {
		t.Errorf("on macOS %q, and on Linux %q", mac, linux)
	}
}
