package engine_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
)

func TestAWindowCostsNothingUntilItIsUsed(t *testing.T) {
	used := func(window int) int64 {
		m := load(t, builtinFile(t), rig{})
		check(t, second(generate(t.Context(), newSession(t, m, window), ask(filler(t, m, 20), 8))))
		return m.faults.Allocated()
	}
	if small, large := used(page), used(131072); small != large {
		t.Errorf("a window of 131072 takes %d bytes, and one of %d takes %d", large, page, small)
	}
}

func TestSteadyDecodeAllocatesNothing(t *testing.T) {
	if raceEnabled {
		t.Skip("the race detector allocates")
	}
	for _, path := range device.Paths() {
		for _, temperature := range []float64{0, 0.8} {
			m := load(t, builtinFile(t), rig{Config: engine.Config{Path: path, Chain: 4}, realTime: true})
			request := ask(filler(t, m, 8), 9*page)
			request.Temperature, request.TopK = temperature, 40
			scheduler := m.NewScheduler()
			stream := scheduler.Start(t.Context(), newSession(t, m, 0), request)
			take := func(n int) {
				for n > 0 && !stream.Done() {
					if _, ok := stream.Next(); ok {
						n--
					} else {
						scheduler.Step(t.Context())
					}
				}
			}
			// The count is the whole process's, and the runtime allocates now and
			// then for a goroutine that blocks. So take the median of five pages.
			take(3*page - 8 + 2)
			var allocs [5]float64
			for i := range allocs {
				// Both runs, one of which only warms up, stay inside the page.
				allocs[i] = testing.AllocsPerRun(1, func() { take(10) })
				take(page - 2*10)
			}
			if slices.Sort(allocs[:]); allocs[2] != 0 || stream.Done() {
				t.Errorf("%s at temperature %v: allocations in 10 tokens: %v", path, temperature, allocs)
			}
		}
	}
}

// The fault fails any command buffer that is larger than the budget, so a reply
// shows that the engine's plan was never too hopeful.
func TestTheEnginePlansRoundAKnownBudget(t *testing.T) {
	file := builtinFile(t)
	for _, mode := range []device.KVMode{device.KVF32, device.KVKivi} {
		roomy := load(t, file, rig{Config: engine.Config{KV: mode}})
		request := ask(echo(t, file, 3*page-9), 20)
		want := reply(t, roomy, request)
		for _, path := range device.Paths() {
			var split, chunked bool
			for budget := int64(270 << 10); budget < 900<<10; budget += 57 << 10 {
				var seen spy
				m := load(t, file, rig{Config: engine.Config{KV: mode, Path: path, Window: 2 * page}, cpu: cpu.Options{Memory: budget}, wrap: seen.wrap})
				m.inject(fmt.Sprintf("memory limit=%d", budget))
				seen.labels = nil
				c := newCrowd(m)
				c.join(t, request)
				if path == device.PathBatch {
					c.join(t, request)
				}
				c.finish()
				for i := range c.streams {
					check(t, c.err(i))
					wantTokens(t, c.tokens[i], want)
				}
				split = split || slices.ContainsFunc(seen.labels, func(l device.Label) bool { return l.Path == device.PathSplit })
				chunked = chunked || seen.labels[0].Path == path && seen.labels[0].Spans[0].Rows < len(request.Prompt)
			}
			if !split || !chunked {
				t.Errorf("%s, %s: split = %v, smaller chunks = %v; the budgets should force both", mode, path, split, chunked)
			}
		}
	}
}

func TestWhatCannotFitIsRefusedBeforeAnyWork(t *testing.T) {
	for want, budget := range map[engine.Code]int64{engine.ErrOutOfMemory: 512 << 10, engine.ErrKVExhausted: 1 << 20} {
		var seen spy
		m := load(t, builtinFile(t), rig{cpu: cpu.Options{Memory: budget}, wrap: seen.wrap})
		seen.labels = nil
		s := newSession(t, m, 0)
		err := second(generate(t.Context(), s, ask(filler(t, m, 2100), 1)))
		wantError(t, err, want)
		if !regexp.MustCompile(fmt.Sprintf(`\d+ bytes needed, %d bytes available`, budget)).MatchString(err.Error()) {
			t.Errorf("the error gives no sizes: %v", err)
		}
		if len(seen.labels) > 0 || s.Err() != nil || m.Usage().Pages > 0 {
			t.Errorf("the refusal left %d command buffers, fault %v and %+v", len(seen.labels), s.Err(), m.Usage())
		}
	}
}

func TestTheCacheGivesWayToSessions(t *testing.T) {
	for _, limit := range []string{"budget", "device"} {
		r := rig{Config: engine.Config{KV: device.KVF32, Window: 16 * page, PromptCache: 1 << 30}}
		if limit == "budget" {
			r.cpu.Memory = 16 * page * int64(builtinFile(t).KVSize(device.KVF32))
		}
		m := load(t, builtinFile(t), r)
		if limit == "device" {
			m.inject(fmt.Sprintf("kv-limit tokens=%d", 16*page))
		}
		for shift := range 3 {
			reply(t, m, ask(filler(t, m, 7*page+shift)[shift:], 2))
		}
		if cached := m.Usage().CachedPages; cached != 15 {
			t.Errorf("%s: %d pages are cached, want all but the last request's open one", limit, cached)
		}
	}
}

func TestWhenKVRunsShortOneStreamGivesWay(t *testing.T) {
	m := load(t, builtinFile(t), rig{})
	var requests []engine.Request
	var want [][]int32
	for shift := range 4 {
		requests = append(requests, ask(filler(t, m, 20+shift)[shift:], page))
		want = append(want, reply(t, m, requests[shift]))
	}
	m.DropCache()
	m.inject(fmt.Sprintf("kv-limit tokens=%d", 4*page))
	c := newCrowd(m)
	for _, request := range requests {
		c.join(t, request)
	}
	c.finish()
	wantError(t, c.err(3), engine.ErrKVExhausted)
	for i := range 3 {
		check(t, c.err(i))
		wantTokens(t, c.tokens[i], want[i])
	}
}

func TestTokensDoesNotWaitForAStreamThatNobodyReads(t *testing.T) {
	m := load(t, builtinFile(t), rig{})
	m.inject(fmt.Sprintf("kv-limit tokens=%d", 2*page))
	scheduler := m.NewScheduler()
	read := scheduler.Start(t.Context(), newSession(t, m, 0), ask(filler(t, m, 10), 40))
	scheduler.Start(t.Context(), newSession(t, m, 0), ask(filler(t, m, 10), 4))
	var last error
	for _, err := range read.Tokens() {
		last = err
	}
	wantError(t, last, engine.ErrKVExhausted)
}

func TestThePromptCacheSuitsTheModelAndTheDevice(t *testing.T) {
	for _, tc := range []struct{ memory, asked, want int64 }{{1 << 30, 0, 32 << 20}, {16 << 20, 0, 4 << 20}, {1 << 30, 40 << 10, 40 << 10}, {1 << 30, -1, -1}} {
		m := load(t, builtinFile(t), rig{Config: engine.Config{PromptCache: tc.asked}, cpu: cpu.Options{Memory: tc.memory}})
		reply(t, m, ask(filler(t, m, 130), 2))
		const pageSize, pages = 16 << 10, 4
		if got, kept := m.Config().PromptCache, m.Usage().CachedPages; got != tc.want || kept != min(pages, int(tc.want/pageSize)) {
			t.Errorf("%+v: the limit is %d, and %d pages are kept", tc, got, kept)
		}
	}
}
