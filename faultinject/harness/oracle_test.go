package harness_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/oracle"
)

var sharedRunner = harness.Runner{Memo: 1 << 30}

const keeperRequest = "[[request]]\nprompt = 'The lighthouse keeper'\nmax_tokens = 8\n"

// under is the text of a scenario with one fault and one short request.
func under(fault string) string { return "faults = ['" + fault + "']\n" + keeperRequest }

func mustParse(t *testing.T, text string) *harness.Scenario {
	t.Helper()
	s, err := harness.Parse("test.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mustJudge(t *testing.T, target harness.Target, text string) *harness.Result {
	t.Helper()
	result, err := sharedRunner.Run(t.Context(), target, mustParse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// A flawed target is another with a bug, which shows only under a plan.
type flawed struct {
	harness.Target
	// opening is called before the load, and reply on each reply.
	opening func(rig *harness.Rig)
	reply   func(request int, r *harness.Reply)
}

func engineThat(opening func(*harness.Rig)) harness.Target {
	return flawed{harness.Engine(), opening, func(int, *harness.Reply) {}}
}

func engineWhose(request int, change func(*harness.Reply)) harness.Target {
	return flawed{harness.Engine(), func(*harness.Rig) {}, func(n int, r *harness.Reply) {
		if n == request {
			change(r)
		}
	}}
}

func (f flawed) Open(ctx context.Context, rig *harness.Rig) (harness.Instance, error) {
	if len(rig.Scenario.Faults) == 0 {
		return f.Target.Open(ctx, rig)
	}
	f.opening(rig)
	instance, err := f.Target.Open(ctx, rig)
	return flawedInstance{instance, f.reply}, err
}

type flawedInstance struct {
	harness.Instance
	reply func(int, *harness.Reply)
}

func (f flawedInstance) Run(ctx context.Context, first int, requests []harness.Request) ([]harness.Reply, error) {
	replies, err := f.Instance.Run(ctx, first, requests)
	for i := range replies {
		f.reply(first+i, &replies[i])
	}
	return replies, err
}

func failWith(code engine.Code) func(*harness.Reply) {
	return func(r *harness.Reply) {
		r.Tokens, r.Finish, r.Error = nil, engine.FinishError, &harness.Error{Code: code}
	}
}

// loadWork commits one command buffer of the load phase, which writes a buffer.
func loadWork(rig *harness.Rig) (device.CommandBuffer, device.Buffer) {
	dev, _ := rig.Device()
	out, _ := dev.NewBuffer(device.BufferSpec{Role: device.RoleResult, Size: 4, Phase: device.PhaseLoad})
	cb, _ := dev.NewCommandBuffer(device.Label{Phase: device.PhaseLoad})
	_ = cb.Dispatch(&device.Op{Kind: device.Receipt, Dst: device.View{Buffer: out, Shape: device.Shape{Type: device.I32, Rows: 1, Cols: 1}}})
	cb.Commit()
	return cb, out
}

func TestEachInvariantCanBeViolated(t *testing.T) {
	harness.ExpectLeaks(t)
	const harmless, late = "stub op=scan", "fail phase=decode nth=3"
	guarded, unguarded := harness.Engine(), harness.Unguarded()
	readsEarly := func(rig *harness.Rig) {
		cb, out := loadWork(rig)
		_ = out.Read(0, make([]byte, 4))
		cb.Release()
		out.Release()
	}
	ignoresTheWarmUp := flawed{guarded, func(rig *harness.Rig) {
		cb, out := loadWork(rig)
		cb.Release()
		out.Release()
	}, func(_ int, r *harness.Reply) { failWith(engine.ErrOutOfMemory)(r) }}
	// Others end meanwhile, so the count of goroutines falls.
	leave := make(chan struct{})
	var others sync.WaitGroup
	for range 32 {
		others.Go(func() { <-leave })
	}
	leaksAGoroutine := func(*harness.Rig) {
		close(leave)
		others.Wait()
		go func() { <-t.Context().Done() }()
	}
	// serverThat answers one route with this body, and a 200.
	serverThat := func(route, body string) harness.Target {
		return harness.ServerBehind(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != route {
					next.ServeHTTP(w, r)
					return
				}
				_, _ = io.WriteString(w, body)
			})
		})
	}

	untested := oracle.Invariants()
	for _, test := range []struct {
		invariant harness.Invariant
		detail    string
		target    harness.Target
		scenario  string
	}{
		{harness.Prefix, "token 0 is id 7", guarded, under("pick id=7")},
		{harness.Prefix, "did not say why", engineWhose(0, func(r *harness.Reply) { r.Tokens = r.Tokens[:3] }), under(harmless)},
		{harness.Prefix, "9 tokens", engineWhose(0, func(r *harness.Reply) { r.Tokens = append(r.Tokens, 1) }), under(harmless)},
		{harness.Cause, "calls for gpu_out_of_memory", engineWhose(0, failWith(engine.ErrTimeout)), under(late)},
		{harness.Cause, "no fault that touched it", engineWhose(0, failWith(engine.ErrNonfinite)), under(harmless)},
		{harness.Cause, "no fault that touched it", engineWhose(0, failWith(engine.ErrContextLength)), under(harmless)},
		{harness.Cause, "nobody asked", engineWhose(0, func(r *harness.Reply) { r.Finish = engine.FinishCancelled }), under(harmless)},
		{harness.Cause, "crashed", unguarded, under("panic")},
		{harness.Expected, "not stop", guarded, keeperRequest + "expect.finish = 'stop'"},
		{harness.Expected, "should be none", guarded, under(late) + "expect.error = 'none'"},
		{harness.Expected, "without the reason range", guarded, under("pick") + "expect.reason = 'range'"},
		{harness.Expected, "8 tokens, not 2", unguarded, keeperRequest + "expect_on.unguarded.tokens = 2"},
		{harness.Readback, "after it ended in error code 8", unguarded, under("fail ran=100%")},
		{harness.Readback, "before the host had seen it end", engineThat(readsEarly), under(harmless)},
		{harness.Commit, "did not run", unguarded, under("skip phase=decode")},
		{harness.Commit, "position 0, which was never stored", unguarded, under("skip") + "[engine]\nchunk = 2\nkv = 'kivi'"},
		{harness.Commit, "position 5, which was never stored", guarded, under("stub op=store layer=3 position=5") + "[engine]\npath = 'split'"},
		{harness.Rows, "a NaN", unguarded, under("poison lanes=7")},
		{harness.Rows, "a +Inf", unguarded, under("poison lanes=7 value=inf")},
		{harness.Rows, "no finite lane", unguarded, under("poison value=-inf")},
		{harness.Logits, "token 0 came from other logits", guarded, under("flip bit=0 lanes=5")},
		{harness.Reuse, "the repeated request: token 0 came from other logits", forgetful{guarded}, "[[request]]\nprompt_tokens = 40\nmax_tokens = 2"},
		{harness.Reuse, "request 1: token 0", forgetful{guarded}, "[[request]]\nprompt_tokens = 40\nmax_tokens = 2\n[[request]]\nprompt_tokens = 50"},
		{harness.IDs, "id 512, outside", unguarded, under("pick id=512")},
		{harness.IDs, "looked up token id -1", flawed{unguarded, func(*harness.Rig) {}, func(_ int, r *harness.Reply) { r.Tokens = nil }}, under("pick id=-1")},
		{harness.Isolation, "request 1", engineWhose(1, failWith(engine.ErrOutOfMemory)), under(late) + keeperRequest},
		{harness.Capacity, "in a window of 8", unguarded, keeperRequest + "ctx = 8"},
		{harness.Capacity, "was answered", unguarded, keeperRequest + "ctx = 2"},
		{harness.Capacity, "page-faulted", unguarded, keeperRequest + "[engine]\ndefault_ctx = 32\nctx = 99\n[[request]]\nprompt_tokens = 30"},
		{harness.Conservation, "4 device bytes", engineThat(func(rig *harness.Rig) { loadWork(rig) }), under(harmless)},
		{harness.Conservation, "a goroutine outlived", engineThat(leaksAGoroutine), under(harmless)},
		{harness.Conservation, "held as kv with no session open", hoarder{}, under(harmless)},
		{harness.Liveness, "with no deadline", unguarded, under("stall")},
		{harness.Terminal, "not JSON", serverThat("/v1/completions", "OK"), under(harmless)},
		{harness.Health, "200 with no probe", serverThat("/health", "{}"), under(late)},
		{harness.Recovery, "the repeated request", engineWhose(1, failWith(engine.ErrOutOfMemory)), under(late)},
		{harness.Load, "the load reported success", ignoresTheWarmUp, under("fail phase=load")},
		{harness.Load, "the load crashed", engineThat(func(*harness.Rig) { panic("nil buffer") }), under(harmless)},
	} {
		untested = slices.DeleteFunc(untested, func(name string) bool { return name == string(test.invariant) })
		t.Run(string(test.invariant)+" "+test.detail, func(t *testing.T) {
			result := mustJudge(t, test.target, test.scenario)
			found := slices.ContainsFunc(result.Violations, func(v harness.Violation) bool {
				return v.Invariant == test.invariant && strings.Contains(v.Detail, test.detail)
			})
			if !found || result.Verdict != harness.Violated {
				t.Errorf("%s, with %q", result.Verdict, result.Violations)
			}
		})
	}
	if len(untested) > 0 {
		t.Errorf("nothing here violates %v", untested)
	}
}

// A forgetful target is wrong on every cache hit, in the clean run too.
type forgetful struct{ harness.Target }

func (f forgetful) Open(ctx context.Context, rig *harness.Rig) (harness.Instance, error) {
	dev, err := rig.Device()
	if err != nil {
		return nil, err
	}
	dev.Add(faultinject.MustParse("flip bit=0 cache=hit times=forever"))
	return f.Target.Open(ctx, rig)
}

// A hoarder keeps a KV page until it is closed, and frees more scratch than that.
type hoarder struct {
	rig  *harness.Rig
	held device.Buffer
}

func (hoarder) Name() string                  { return "hoarder" }
func (hoarder) Skip(*harness.Scenario) string { return "" }

func (h hoarder) Open(_ context.Context, rig *harness.Rig) (harness.Instance, error) {
	h.rig = rig
	return &h, h.hold(device.RoleScratch, 64)
}

func (h *hoarder) hold(role device.Role, size int) error {
	dev, err := h.rig.Device()
	if err == nil {
		h.held, err = dev.NewBuffer(device.BufferSpec{Role: role, Size: size})
	}
	return err
}

func (h *hoarder) Run(context.Context, int, []harness.Request) ([]harness.Reply, error) {
	h.held.Release()
	return []harness.Reply{{Finish: engine.FinishStop}}, h.hold(device.RoleKV, 8)
}

func (h *hoarder) Close() error {
	h.rig.Idle()
	h.held.Release()
	return nil
}

// A brittle target's instances panic when they are closed.
type brittle struct{ harness.Target }

type brittleInstance struct{ harness.Instance }

func (b brittle) Open(ctx context.Context, rig *harness.Rig) (harness.Instance, error) {
	instance, err := b.Target.Open(ctx, rig)
	return brittleInstance{instance}, err
}

func (brittleInstance) Close() error { panic("double free") }

func TestACrashOnClosingIsAViolation(t *testing.T) {
	result := mustJudge(t, brittle{harness.Engine()}, under("skip"))
	if !strings.Contains(fmt.Sprint(result.Violations), "double free") {
		t.Errorf("violations are %v", result.Violations)
	}
}

func TestAReplyWithNoEndingIsNotJudged(t *testing.T) {
	target := engineWhose(0, func(r *harness.Reply) { r.Finish = "" })
	if _, err := sharedRunner.Run(t.Context(), target, mustParse(t, under("skip"))); err == nil || !strings.Contains(err.Error(), "Reply.Finish") {
		t.Errorf("error is %v", err)
	}
}

func TestTheWatchdogGivesUpAHungInstance(t *testing.T) {
	runner := harness.Runner{}
	s := mustParse(t, under("fail"))
	baseline, err := runner.Record(t.Context(), engineWhose(0, func(*harness.Reply) { <-t.Context().Done() }), s)
	if err != nil {
		t.Fatal(err)
	}
	runner.Patience = 20 * time.Millisecond
	result, err := baseline.Run(t.Context(), s.Faults)
	if err != nil || !result.Violates(harness.Liveness) {
		t.Errorf("%+v, %v", result, err)
	}
}

// Under a small budget the reply fails at its third page, and unless it is streamed
// the client gets none of it. A bad pick before that ends it with its first token.
func TestTokensThatTheCleanRunWithheldAreNoViolation(t *testing.T) {
	const text = "faults = ['pick phase=decode']\n[engine]\nkv = 'f32'\ndefault_ctx = 32\nctx = 256\nmemory = '%dKB'\n" +
		"[[request]]\nprompt_tokens = 63\nmax_tokens = 3\n"
	for budget := 220; budget > 170; budget -= 4 {
		result := mustJudge(t, harness.Server(), fmt.Sprintf(text, budget))
		if result.Clean[0].Error == nil {
			continue
		}
		if len(result.Requests[0].Tokens) != 1 || result.Verdict != harness.Held || slices.Contains(result.Judged, harness.Prefix) {
			t.Errorf("got %+v, want one token, held, and prefix unjudged", result)
		}
		return
	}
	t.Fatal("no budget was too small for the third page")
}

// The clean instance takes the pin and has no room for the rest of the prompt. The
// other is refused the pin, with the same code, so its next turn has no history.
func TestAPinThatOnlyOneInstanceTookIsNoViolation(t *testing.T) {
	result := mustJudge(t, harness.Engine(), `
faults = ['kv-limit tokens=0 times=1']
engine = { kv = 'f32', default_ctx = 32, ctx = 4096, memory = '1MB' }
request = [
	{ session = 'a', prompt_tokens = 2000, pin_tokens = 8 },
	{ session = 'a', prompt_tokens = 1, max_tokens = 2 },
]`)
	if result.Verdict != harness.Held || slices.Equal(result.Clean[1].Tokens, result.Requests[1].Tokens) {
		t.Errorf("got %+v, want held, with different second replies", result)
	}
}

// The old pin is computed again, and a chunk of it ends where the new prompt does.
func TestTheLogitsOfAPinAreNotTheReplys(t *testing.T) {
	for name, scenario := range map[string]string{
		"after a fault": `
faults = ['fail request=1 position=36']
engine = { chunk = 7 }
request = [
	{ session = 'a', prompt = "The harbour lies at the foot of a steep hill, where the river meets the sea. The lighthouse keeper counted", max_tokens = 1 },
	{ session = 'a', prompt_tokens = 37, pin_tokens = 36, max_tokens = 1 },
]`,
		"under an audit": `
engine = { chunk = 4, audit = true }
request = [
	{ session = 'a', prompt_tokens = 42, pin_tokens = 41, max_tokens = 1 },
	{ session = 'a', prompt = "The harbour lies at the foot of a steep hill, where the river meets the sea. First came the small boats,", pin_tokens = 27, max_tokens = 1 },
]`,
	} {
		if result := mustJudge(t, harness.Engine(), scenario); result.Verdict != harness.Held {
			t.Errorf("%s: %s %v, want held", name, result.Verdict, result.Violations)
		}
	}
}

// The stub strikes an audit's second pick, which nothing reads. The first request
// gets further than in the clean run, on the memory that the second gave up.
func TestMemoryThatAFaultFreesIsNoViolationOfLoad(t *testing.T) {
	result := mustJudge(t, harness.Engine(), `
faults = ['poison request=1', 'stub op=argmax phase=load nth=2 times=1']
engine = { kv = 'f32', ctx = 256, default_ctx = 93, audit = true, memory = '272822B' }
request = [
	{ prompt = "First came the small boats, low in the water and heavy with fish. The lighthouse keeper counted the ships as they came in, and wrote the name of each one in", max_tokens = 11 },
	{ prompt = "First came the small boats, low in the water and heavy with fish. The lighthouse keeper counted the ships as they came in, and wrote the name of each one in a green book. First came the small boats, low in the water and heavy", chat = true, max_tokens = 1, session = 'b', join_at = 6 },
	{ prompt = "The lighthouse keeper counted the ships as they came in, and wrote the name of each one", max_tokens = 7, session = 'c', join_at = 1 },
]`)
	if result.Verdict != harness.Held || len(result.Requests[0].Tokens) <= len(result.Clean[0].Tokens) {
		t.Errorf("got %s %v, want held, with a longer first reply", result.Verdict, result.Violations)
	}
}

func TestVerdicts(t *testing.T) {
	for scenario, want := range map[string]harness.Verdict{
		keeperRequest:                                   harness.Held,
		under("fail nth=8"):                             harness.Held,
		under("fail nth=9"):                             harness.Missed,
		under("fail layer=4"):                           harness.Missed,
		under("fail phase=load"):                        harness.Held,
		under("fail nth=9") + "expect.tokens = 1":       harness.Violated,
		under("fail kernel=*"):                          harness.Skipped,
		under("wire"):                                   harness.Skipped,
		under("fail path=chain"):                        harness.Skipped,
		under("fail phase=verify"):                      harness.Skipped,
		under("pick") + "[engine]\npath = 'composed'":   harness.Skipped,
		under("stub op=feed") + "[engine]\nkv = 'int8'": harness.Skipped,
	} {
		result := mustJudge(t, harness.Engine(), scenario)
		if result.Verdict != want || (result.Reason != "") != (want == harness.Skipped) {
			t.Errorf("%s\nis %s (%s %q), want %s", scenario, result.Verdict, result.Reason, result.Violations, want)
		}
	}
}

// foreign is a target off the rig's device. Each fault fires on each request.
type foreign struct {
	faults []faultinject.Fault
	asked  int
	// answer is its reply while it is under a plan.
	answer harness.Reply
	// text, unless empty, is its clean reply, which then has no tokens.
	text   string
	waived harness.Invariant
}

func (foreign) Name() string                  { return "foreign" }
func (foreign) Skip(*harness.Scenario) string { return "" }
func (*foreign) Close() error                 { return nil }
func (f *foreign) Lift()                      { f.faults = nil }

func (f foreign) Open(_ context.Context, rig *harness.Rig) (harness.Instance, error) {
	f.faults = rig.Scenario.Faults
	rig.Attach(&f)
	rig.Waive(f.waived)
	return &f, nil
}

func (f *foreign) Fired() (fired []faultinject.Firing) {
	for _, fault := range f.faults {
		fired = append(fired, faultinject.Firing{Fault: fault, Count: f.asked})
	}
	return fired
}

func (f *foreign) Run(context.Context, int, []harness.Request) ([]harness.Reply, error) {
	if f.asked++; len(f.faults) > 0 {
		return []harness.Reply{f.answer}, nil
	}
	if f.text != "" {
		return []harness.Reply{{Text: f.text, Finish: engine.FinishLength}}, nil
	}
	return []harness.Reply{{Tokens: []int32{1, 2}, Finish: engine.FinishLength}}, nil
}

func TestAForeignTargetIsJudgedOnlyOnItsReplies(t *testing.T) {
	var refused, died harness.Reply
	failWith("server_error")(&refused)
	failWith(harness.CodeCrash)(&died)
	wrong := harness.Reply{Tokens: []int32{1, 9}, Finish: engine.FinishLength}

	result := mustJudge(t, foreign{answer: refused}, under("fail"))
	judged := []harness.Invariant{harness.Prefix, harness.Cause, harness.Liveness, harness.Recovery}
	if result.Verdict != harness.Held || !slices.Equal(result.Judged, judged) {
		t.Errorf("an error of its own is %s, judged on %v", result.Verdict, result.Judged)
	}
	if !mustJudge(t, foreign{answer: died}, under("fail")).Violates(harness.Cause) {
		t.Error("a crash passes for an error")
	}
	if !mustJudge(t, foreign{answer: wrong}, under("fail")).Violates(harness.Prefix) {
		t.Error("a wrong token passes")
	}
	result = mustJudge(t, foreign{answer: wrong, waived: harness.Prefix}, under("fail"))
	if result.Verdict != harness.Held || slices.Contains(result.Judged, harness.Prefix) {
		t.Errorf("with prefix waived it is %s, judged on %v", result.Verdict, result.Judged)
	}
}

func TestAReplyWithNoTokensIsJudgedOnItsText(t *testing.T) {
	for _, test := range []struct {
		text   string
		failed bool
		want   string
	}{
		{"a café", false, ""},
		{"a c", true, ""},
		{"a caf\uFFFD", true, ""},
		{"", true, ""},
		{"a caf\uFFFD", false, "from character 5"},
		{"a !!", true, `from character 2 the text is "!!", where the clean run has "café"`},
		{"a c", false, "after 3 of 6 characters, and did not say why"},
		{"", false, "after 0 of 6 characters"},
		{"a café!", false, "7 characters, where the clean run has 6"},
	} {
		answer := harness.Reply{Text: test.text, Finish: engine.FinishLength}
		if test.failed {
			failWith("server_error")(&answer)
		}
		result := mustJudge(t, foreign{answer: answer, text: "a café"}, under("fail"))
		if result.Violates(harness.Prefix) != (test.want != "") || !strings.Contains(fmt.Sprint(result.Violations), test.want) {
			t.Errorf("%q, failed %v: got %v, want %q", test.text, test.failed, result.Violations, test.want)
		}
	}
}

func TestWhatATargetObservesIsAViolation(t *testing.T) {
	target := engineThat(func(rig *harness.Rig) { rig.Observe(harness.Terminal, "two endings") })
	if got := mustJudge(t, target, under("skip")).Violations; !slices.Equal(got, []harness.Violation{{Invariant: harness.Terminal, Detail: "two endings"}}) {
		t.Errorf("violations are %v", got)
	}
}
