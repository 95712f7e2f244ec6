package llamaserver

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
)

// A shape is how large a server a scenario needs.
type shape struct {
	// window is the positions that one request may hold, and cells what all may.
	window, cells int
	slots         int
}

// maxSlots leaves the last of llama.cpp's 64 sequences for the interposer's ballast.
const maxSlots = 63

// shapeOf gives every request room, so that only kv-limit exhausts the cache.
func shapeOf(s *harness.Scenario, modelWindow int) shape {
	sh := shape{slots: slotsFor(s)}
	total := 0
	for _, r := range s.Requests {
		sh.window = max(sh.window, windowOf(s, &r, modelWindow))
		total += mostPositions(&r)
	}
	sh.cells = max(sh.window, min(total, sh.slots*sh.window))
	return sh
}

func slotsFor(s *harness.Scenario) int {
	slots := 1
	for _, r := range s.Requests[1:] {
		if r.JoinAt != nil {
			slots++
		}
	}
	return slots
}

func windowOf(s *harness.Scenario, r *harness.Request, modelWindow int) int {
	return cmp.Or(r.Ctx, s.Engine.Ctx, s.Engine.DefaultCtx, modelWindow)
}

// mostPositions bounds what a request adds to its context. A token is a byte at least.
func mostPositions(r *harness.Request) int {
	const bos, template = 1, 256
	most := r.PromptTokens + r.MaxTokens
	if r.Prompt != "" {
		most += bos + len(r.Prompt)
	}
	if r.Chat {
		most += template
	}
	return most
}

var cacheTypes = map[device.KVMode]string{device.KVF32: "f32", device.KVF16: "f16", device.KVInt8: "q8_0"}

// arguments is the server's command line.
func arguments(s *harness.Scenario, sh shape, model string, info engine.Info) []string {
	e, n := &s.Engine, strconv.Itoa
	args := []string{
		"--model", model, "--host", "127.0.0.1", "--port", "0", "--offline", "--no-webui",
		"--threads", n(cmp.Or(e.Threads, 1)), "--threads-http", n(sh.slots + 1),
		"--parallel", n(sh.slots), "--kv-unified", "--fit", "off",
		// One batch is then one graph.
		"--batch-size", n(e.Chunk), "--ubatch-size", n(e.Chunk),
		"--cache-type-k", cacheTypes[e.KV], "--cache-type-v", cacheTypes[e.KV],
		// The server rounds its context up to 256 cells, but holds a slot to the
		// model's trained length. It keeps one position of that spare.
		"--ctx-size", n(sh.cells + 1),
		"--override-kv", fmt.Sprintf("%s.context_length=int:%d", info.Architecture, sh.window+1),
	}
	if e.Device != "metal" {
		args = append(args, "--device", "none")
	}
	if followsQueue(s) {
		args = append(args, "--verbose")
	}
	return args
}

// variables turns off the mapping of weights, which needs no allocation that could
// be refused. The flag for that differs between builds, and a wrong flag is fatal,
// but each build ignores the other's variable.
func variables(s *harness.Scenario) []string {
	if slices.ContainsFunc(s.Faults, func(f faultinject.Fault) bool { return f.Kind == faultinject.Alloc }) {
		return []string{"LLAMA_ARG_MMAP=false", "LLAMA_ARG_LOAD_MODE=none"}
	}
	return nil
}

// followsQueue reports whether a request joins or leaves while the server is busy.
func followsQueue(s *harness.Scenario) bool {
	return slotsFor(s) > 1 || slices.ContainsFunc(s.Requests, func(r harness.Request) bool { return r.CancelAfter != nil })
}

// reserved has the server's options that a run depends on, and what to do instead.
var reserved = []struct {
	names  []string
	advice string
}{
	{[]string{"--host", "--port", "--api-prefix"}, "sputter starts the server on a free loopback port"},
	{[]string{"--api-key", "--api-key-file", "--ssl-key-file", "--ssl-cert-file"}, "sputter speaks plain HTTP to it on loopback, with no key"},
	{[]string{"-m", "--model", "-mu", "--model-url", "-dr", "--docker-repo", "-hf", "-hfr", "--hf-repo", "-hff", "--hf-file"}, "use sputter's --model"},
	{[]string{"-c", "--ctx-size"}, "use sputter's --ctx, or the fault kv-limit"},
	{[]string{"-b", "--batch-size", "-ub", "--ubatch-size"}, "use sputter's --chunk"},
	{[]string{"-np", "--parallel", "-no-kvu", "--no-kv-unified"}, "each request with join_at gets a slot of one shared cache"},
	{[]string{"--log-disable", "-lv", "--verbosity", "--log-verbosity"}, "sputter reads the server's port and queue from its log"},
}

func checkArgs(args []string) error {
	for _, arg := range args {
		name, _, _ := strings.Cut(strings.ReplaceAll(arg, "_", "-"), "=")
		for _, option := range reserved {
			if slices.Contains(option.names, name) {
				return fmt.Errorf("%s cannot be passed to llama-server: %s", name, option.advice)
			}
		}
	}
	return nil
}
