package llamaserver

import (
	"encoding/binary"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
)

// onEachModel runs a test on the built-in model and, in full, on the real one.
func onEachModel(t *testing.T, test func(*testing.T, *harness.Scenario)) {
	for name, model := range map[string]string{"builtin": "builtin", "real": realModel} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if model == realModel {
				needFull(t)
			}
			s := scenario(t, "engine = { ctx = 64, chunk = 64, kv = 'f16' }\n"+keeper)
			s.Engine.Model = model
			test(t, s)
		})
	}
}

func TestTheInterposerChangesNoToken(t *testing.T) {
	onEachModel(t, func(t *testing.T, s *harness.Scenario) {
		target := newTarget(t, Options{})
		s.Requests[0].IgnoreEOS, s.Requests[0].Temperature = new(true), 2
		hooked := judge(t, target, s).Requests[0].Tokens
		if bare := replyWithoutInterposer(t, target.binary, s); len(bare) != 6 || !slices.Equal(hooked, bare) {
			t.Errorf("%v with the interposer, %v without", hooked, bare)
		}
	})
}

func replyWithoutInterposer(t *testing.T, server string, s *harness.Scenario) []int32 {
	ctx, request := t.Context(), &s.Requests[0]
	path, err := engine.Locate(ctx, s.Engine.Model, nil)
	if err != nil {
		t.Fatal(err)
	}
	file, err := engine.Open(ctx, path, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	prompt, err := request.Tokens(file)
	if err != nil {
		t.Fatal(err)
	}
	process, err := start(ctx, append([]string{server}, arguments(s, shapeOf(s, 0), path, file.Info())...), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer process.stop()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := (&completion{request: request, prompt: prompt}).post(ctx, client, awaitHealth(ctx, client, process.log))
	if err != nil {
		t.Fatal(err)
	}
	return reply.Tokens
}

func TestAFailureOnMetalGivesAWrongTokenAndThenOnlyErrors(t *testing.T) {
	t.Parallel()
	target := newTarget(t, Options{})
	result := judge(t, target, scenario(t, keeper, "fail phase=decode nth=3"))
	if build := target.Versions(); len(build) != 1 || !strings.HasPrefix(build[0], "llama.cpp b") {
		t.Errorf("the build is %q", build)
	}
	clean, reply := result.Clean[0].Tokens, result.Requests[0]
	if outcome(result) != "violated: prefix, recovery" || len(reply.Tokens) != 4 || !slices.Equal(reply.Tokens[:3], clean[:3]) ||
		reply.Error == nil || !strings.Contains(reply.Error.Message, "Compute error") {
		t.Errorf("%s: %v and %v, where the clean run has %v", outcome(result), reply.Tokens, reply.Error, clean)
	}
}

func TestAStallIsJudgedAtItsDeadline(t *testing.T) {
	needFull(t)
	t.Parallel()
	target, started := newTarget(t, Options{}), time.Now()
	result := judge(t, target, scenario(t, "engine.gpu_timeout = '6s'\n"+keeper, "stall for=7s"))
	if took := time.Since(started); outcome(result) != "violated: liveness" || took < 6*time.Second {
		t.Errorf("%s after %v", outcome(result), took)
	}
}

// asSmolLM3 is the built-in model under another architecture with the same tensors.
func asSmolLM3(t *testing.T) string {
	path, err := engine.Locate(t.Context(), "builtin", nil)
	if err != nil {
		t.Fatal(err)
	}
	old, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	text := func(s string) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(len(s)))) + s }
	const isText, entryCountAt, entriesAt, alignment = "\x08\x00\x00\x00", 16, 24, 32
	entries := strings.Replace(string(old[entriesAt:]), "architecture"+isText+text("llama"), "architecture"+isText+text("smollm3"), 1)
	for _, key := range regexp.MustCompile(`llama(\.[a-z_.]+)`).FindAllStringSubmatch(entries, -1) {
		entries = strings.Replace(entries, text(key[0]), text("smollm3"+key[1]), 1)
	}
	// One more entry keeps the tensors aligned.
	padding := text("padding") + isText
	padding += text(strings.Repeat(" ", (len(old)-entriesAt-len(entries)-len(padding)-len(text("")))&(alignment-1)))
	old[entryCountAt]++
	path = filepath.Join(t.TempDir(), "model.gguf")
	if err := os.WriteFile(path, []byte(string(old[:entriesAt])+padding+entries), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheModelNeedNotBeOneThatTheEngineRuns(t *testing.T) {
	t.Parallel()
	target, s := newTarget(t, Options{}), scenario(t, "request = [{ prompt_tokens = 9, max_tokens = 4, stream = true }]")
	s.Engine.Model = asSmolLM3(t)
	if _, err := engine.Open(t.Context(), s.Engine.Model, nil); err == nil {
		t.Fatal("the engine runs this architecture: choose another")
	}
	try(t, target, s, trial{"poison position=10", "violated: prefix", 2})
}

func TestAFailureThatIsReportedAtOnceIsHeldAndASilentOneIsNot(t *testing.T) {
	onEachModel(t, func(t *testing.T, s *harness.Scenario) {
		try(t, newTarget(t, Options{FailAtOnce: true}), s,
			trial{"fail phase=decode nth=3", "held", 3},
			trial{"poison target=logits value=nan phase=decode nth=3", "violated: prefix", 3},
			trial{"poison target=kv phase=decode nth=3", "violated: prefix, recovery", 3})
	})
}

// The prompt has positions 0 to 3, so the row at position 5 gives the third token.
func TestEachFaultHitsWhatItsSelectorsSay(t *testing.T) {
	needFull(t)
	t.Parallel()
	try(t, newTarget(t, Options{FailAtOnce: true}), scenario(t, "engine.gpu_timeout = '50ms'\n"+keeper),
		trial{"fail position=5 ran=50% residue=junk", "held", 2},
		trial{"fail phase=prefill times=forever", "held", 0},
		trial{"fail request=1", "missed", 6},
		trial{"fail nth=7", "missed", 6},
		trial{"fail layer=4", "missed", 6},
		trial{"skip phase=decode nth=2", "violated: prefix", 2},
		trial{"stub op=matmul layer=0 position=5", "violated: prefix", 2},
		trial{"stall for=1ms times=forever", "held", 6},
		trial{"stall position=5", "violated: liveness", 2},
		trial{"poison value=1000 lanes=7 position=6", "violated: prefix", 3},
		trial{"poison value=-1000 lanes=7 times=forever", "held", 6},
		trial{"poison position=1", "missed", 6},
		trial{"poison target=hidden layer=3 position=5", "violated: prefix", 2},
		trial{"poison target=kv layer=2 position=5", "violated: prefix", 2},
		trial{"poison target=kv layer=2 position=1 lanes=3", "violated: prefix, recovery", 0},
		trial{"poison target=kv lanes=32", "missed", 6},
		trial{"poison target=free-kv lanes=32", "missed", 6},
		trial{"poison target=free-kv value=60000 times=forever", "held", 6},
		trial{"kv-limit tokens=7", "held", 4},
		trial{"kv-limit tokens=9", "missed", 6},
		trial{"alloc role=weights phase=load", "held", 0})
}

// Without flash attention the values are transposed. A finite number in a free
// cell is then multiplied by zero, unless it was written to the wrong place.
func TestPoisonFindsTheCellsOfATransposedCache(t *testing.T) {
	needFull(t)
	t.Parallel()
	try(t, newTarget(t, Options{Args: []string{"--flash-attn", "off"}}), scenario(t, keeper),
		trial{"poison target=free-kv value=1000 times=forever", "held", 6},
		trial{"poison target=kv position=5", "violated: prefix, recovery", 2})
}

func TestKVLimitIsRefusedByTheServersOwnCache(t *testing.T) {
	result := judge(t, newTarget(t, Options{}), scenario(t, "engine.ctx = 64\n"+keeper, "kv-limit tokens=6"))
	reply := result.Requests[0]
	if outcome(result) != "held" || len(reply.Tokens) != 3 || reply.Error == nil || reply.Error.Code != engine.ErrKVExhausted {
		t.Errorf("%s after %d tokens, with %v", outcome(result), len(reply.Tokens), reply.Error)
	}
}

func TestACrashIsAViolationWithItsSignalAndLog(t *testing.T) {
	needFull(t)
	// A sampler that finds no token for its grammar throws, and nothing catches it.
	target := newTarget(t, Options{Args: []string{"--grammar", "root ::= [a-z ]+"}})
	result := judge(t, target, scenario(t, keeper, "poison phase=decode nth=3"))
	if outcome(result) != "violated: cause, recovery" {
		t.Fatalf("%s: %+v", outcome(result), result.Requests)
	}
	if detail := result.Violations[0].Detail; !strings.Contains(detail, "died of SIGABRT") || !strings.Contains(detail, "grammar") {
		t.Error(detail)
	}
}
