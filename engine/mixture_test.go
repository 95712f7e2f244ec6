package engine_test

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
)

func TestTheBuiltinModelsWriteTheSameProse(t *testing.T) {
	dense := load(t, builtinFile(t), rig{})
	request := ask(filler(t, dense, 3*page), page)
	for _, name := range []string{"builtin-moe", "builtin-sliding"} {
		wantTokens(t, reply(t, load(t, namedFile(t, name), rig{}), request), reply(t, dense, request))
	}
}

func TestAnyNumberOfSlotsGivesTheSameBits(t *testing.T) {
	file := namedFile(t, "builtin-moe")
	request := ask(echo(t, file, 2*page-7), 14)
	tokens, rows := decodeLogits(t, file, rig{Config: engine.Config{Path: device.PathStep}}, request)
	for _, path := range device.Paths() {
		for i, slots := range []int{1, 2, 3, 7, 15, 16} {
			r := rig{Config: engine.Config{Path: path, ExpertSlots: slots, Chunk: []int{512, 7}[i%2]}, cpu: cpu.Options{Threads: 1 + i/3}}
			gotTokens, gotRows := decodeLogits(t, file, r, request)
			wantTokens(t, gotTokens, tokens)
			if !maps.Equal(gotRows, rows) {
				t.Errorf("path %s with %d slots: the logits differ", path, slots)
			}
		}
	}
}

func TestSlotsAreChosenFromTheBudget(t *testing.T) {
	for memory, want := range map[int64]int{0: 16, 2 << 20: 8, 1 << 20: 3, 300 << 10: 1} {
		m := load(t, namedFile(t, "builtin-moe"), rig{cpu: cpu.Options{Memory: memory}, Config: engine.Config{Window: 64}})
		if got := m.Config().ExpertSlots; got != want {
			t.Errorf("a budget of %d bytes has %d slots, want %d", memory, got, want)
		}
		reply(t, m, ask(filler(t, m, 20), 4))
	}
}

func TestSessionsOnManyGoroutinesShareTheSlots(t *testing.T) {
	m := load(t, namedFile(t, "builtin-moe"), rig{Config: engine.Config{ExpertSlots: 3}, realTime: true})
	var all sync.WaitGroup
	for i := range 4 {
		request, s := ask(filler(t, m, 5+9*i), 24), newSession(t, m, 0)
		want := reply(t, m, request)
		all.Go(func() {
			if got, err := generate(t.Context(), s, request); err != nil || !slices.Equal(got, want) {
				t.Errorf("session %d gave %v, %v; want %v", i, got, err, want)
			}
		})
	}
	all.Wait()
}

func TestASlotWhoseCopyDidNotRunIsNotUsed(t *testing.T) {
	for _, fault := range []string{"stub op=load-expert", "skip nth=2", "fail nth=2", "fail ran=30% nth=2", "stall for=31s nth=2"} {
		m := load(t, namedFile(t, "builtin-moe"), rig{Config: engine.Config{ExpertSlots: 15, Path: device.PathStep}})
		request := ask(filler(t, m, 20), 8)
		m.inject(fault + " layer=1")
		if ids, err := generate(t.Context(), newSession(t, m, 0), request); engine.CodeOf(err) == "" {
			t.Errorf("%s gave %v, %v", fault, ids, err)
		}
		m.inject()
		wantTokens(t, reply(t, m, request), reply(t, load(t, m.File(), rig{}), request))
	}
}
