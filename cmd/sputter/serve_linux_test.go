package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
)

var (
	soakRequests = flag.Int("soak", 600, "how many requests TestServeSoak sends")
	soakCache    = flag.String("soak-cache", "2MiB", "its server's --prompt-cache, or empty for the default")
)

// TestMain lets a test run this binary as sputter.
func TestMain(m *testing.M) {
	if os.Getenv("SPUTTER_TEST_AS_MAIN") != "" {
		main()
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startServe returns the URL of a server that lasts as long as the test.
func startServe(t *testing.T, args ...string) (url string) {
	command := exec.CommandContext(t.Context(), os.Args[0], append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	command.Env = append(os.Environ(), "SPUTTER_TEST_AS_MAIN=1")
	stdout := must(command.StdoutPipe())
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() })
	must(fmt.Fscanln(stdout, &url))
	return url
}

func metric(url, name string) float64 {
	response, err := http.Get(url + "/metrics")
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	value := regexp.MustCompile("(?m)^" + name + " (.*)$").FindSubmatch(must(io.ReadAll(response.Body)))[1]
	return must(strconv.ParseFloat(string(value), 64))
}

// TestServeSoak sends distinct prompts under chance faults. Every token must be that
// of an engine with no faults and no cache, and the server must stop growing.
func TestServeSoak(t *testing.T) {
	args := []string{"--device", "cpu", "--threads", "1"}
	for _, fault := range []string{"fail residue=zero", "fail ran=50% residue=junk", "skip", "poison lanes=7", "poison target=kv", "pick", "panic"} {
		args = append(args, "--fault", fault+" p=0.005")
	}
	if *soakCache != "" {
		args = append(args, "--prompt-cache", *soakCache)
	}
	url := startServe(t, args...)
	dev := must(cpu.New(cpu.Options{Threads: 1}))
	defer dev.Close()
	clean := must(engine.Load(t.Context(), must(engine.Open(t.Context(), "builtin", nil)), dev, engine.Config{PromptCache: none}))
	defer clean.Close()

	const clients, rounds = 8, 10
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	var mu sync.Mutex
	outcomes := map[string]int{}
	var resident, cached []int
	for round, each := 0, *soakRequests/rounds; round < rounds && !t.Failed(); round++ {
		var group sync.WaitGroup
		for first := range clients {
			group.Go(func() {
				for n := first; n < each; n += clients {
					outcome := soakOnce(t, client, url, clean, round*each+n)
					mu.Lock()
					outcomes[outcome]++
					mu.Unlock()
				}
			})
		}
		group.Wait()
		resident = append(resident, int(metric(url, "process_resident_memory_bytes")/1e6))
		cached = append(cached, int(metric(url, "sputter_kv_cached_pages")))
	}
	t.Logf("outcomes %v, resident MB %v, cached pages %v", outcomes, resident, cached)
	if outcomes["whole"] == 0 || len(outcomes) < 3 {
		t.Error("the outcomes are too alike to prove anything")
	}
	// A fault evicts a few pages.
	if growth := slices.Max(cached[rounds/2:]) - slices.Max(cached[:rounds/2]); growth > clients || slices.Min(cached) == 0 {
		t.Error("the prompt cache did not level off")
	}
	if early, late := slices.Max(resident[:rounds/2]), slices.Max(resident[rounds/2:]); late >= 200 || late > early*3/2 {
		t.Error("resident size did not level off under 200 MB")
	}
}

// soakOnce sends request n, whose prompt fills a page, and says how it ended.
func soakOnce(t *testing.T, client *http.Client, url string, clean *engine.Model, n int) string {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	request := engine.Request{Prompt: make([]int32, 33), MaxTokens: 4, IgnoreEOS: true}
	for i := range request.Prompt {
		request.Prompt[i] = random.Int32N(500)
	}
	session := must(clean.NewSession(0))
	defer session.Close()
	var want []int32
	for token, err := range session.Generate(t.Context(), request).Tokens() {
		want = append(want, must(token, err).ID)
	}

	body := must(json.Marshal(map[string]any{"prompt": request.Prompt, "max_tokens": request.MaxTokens, "ignore_eos": true, "return_token_ids": true}))
	response, err := client.Post(url+"/v1/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	var reply struct {
		Error   struct{ Code string }
		Sputter struct {
			Error struct{ Code string }
			IDs   []int32 `json:"token_ids"`
		}
	}
	err = json.Unmarshal(must(io.ReadAll(response.Body)), &reply)
	got, code := reply.Sputter.IDs, cmp.Or(reply.Error.Code, reply.Sputter.Error.Code)
	if code != "" {
		want = want[:min(len(got), len(want))]
	}
	if err != nil || !slices.Equal(got, want) || response.StatusCode/100 == 4 {
		t.Errorf("request %d: got %s, %v and %q (%v), want %v", n, response.Status, got, code, err, want)
	}
	return cmp.Or(code, "whole")
}
