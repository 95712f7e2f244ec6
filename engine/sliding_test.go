package engine_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/checkpointtest"
)

// mistralFile has a window of 40 positions in each of its layers.
func mistralFile(t *testing.T) *engine.File {
	model := checkpointtest.Tiny()
	model.Config["model_type"], model.Config["sliding_window"], model.Config["num_hidden_layers"] = "mistral", 40, 2
	file, err := engine.Open(t.Context(), convertTo(t, model.Write(t), ""), nil)
	check(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func TestEveryPathGivesTheSameBitsPastTheWindow(t *testing.T) {
	file := namedFile(t, "builtin-sliding")
	request := ask(echo(t, file, 4*page-7), 14)
	for _, mode := range device.KVModes() {
		tokens, rows := decodeLogits(t, file, rig{Config: engine.Config{KV: mode, Path: device.PathStep}}, request)
		for i, path := range device.Paths() {
			r := rig{Config: engine.Config{KV: mode, Path: path, Chunk: []int{7, 40, 1}[i%3]}, cpu: cpu.Options{Threads: 1 + i%2}}
			if gotTokens, gotRows := decodeLogits(t, file, r, request); !slices.Equal(gotTokens, tokens) || !maps.Equal(gotRows, rows) {
				t.Errorf("path %s with %s KV differs from step", path, mode)
			}
		}
	}
}

func TestASlidingLayerKeepsOnlyItsWindow(t *testing.T) {
	const length = 60 * page
	file := mistralFile(t)
	// The budget holds the weights, or a third of the context.
	budget := int64(file.KVSize(device.KVF32)) * length / 3
	m := load(t, file, rig{Config: engine.Config{KV: device.KVF32}, cpu: cpu.Options{Memory: budget}})
	s := newSession(t, m, 2*length)
	check(t, second(generate(t.Context(), s, ask(filler(t, m, length), 4*page))))
	before := m.faults.Allocated()
	check(t, second(generate(t.Context(), s, ask(filler(t, m, 1), 8*page))))
	// Only the RoPE tables grow, by a segment of 256 positions.
	if grown := m.faults.Allocated() - before; grown > 256*16*4 {
		t.Errorf("eight more pages took %d more bytes", grown)
	}
}

func TestThePromptCacheResumesAfterTheWindowHasMoved(t *testing.T) {
	var seen spy
	m := load(t, mistralFile(t), rig{wrap: seen.wrap})
	prose := filler(t, m, 20*page)
	// The first two share a start that the cache has no window for.
	for _, c := range []struct{ length, resumesAt int }{{20 * page, 0}, {10 * page, 0}, {10 * page, 9 * page}, {20 * page, 19 * page}} {
		seen.labels = nil
		reply(t, m, ask(prose[:c.length], 5*page))
		if got := seen.labels[0].Spans[0].Pos; got != c.resumesAt {
			t.Errorf("a prompt of %d tokens resumed at %d, want %d", c.length, got, c.resumesAt)
		}
	}
}

// Whatever a session has been through, its logits are those of its tokens alone.
func TestDraftsPinsAndTheCacheStayRightPastTheWindow(t *testing.T) {
	for _, file := range []*engine.File{namedFile(t, "builtin-sliding"), mistralFile(t)} {
		for _, mode := range []device.KVMode{device.KVF16, device.KVKivi} {
			m, fresh := load(t, file, rig{Config: engine.Config{KV: mode, Chunk: 48}}), load(t, file, rig{Config: engine.Config{KV: mode}})
			prose := filler(t, m, 4096)
			for seed := range uint64(6) {
				random := rand.New(rand.NewPCG(seed, 0))
				walkers := [...]*walker{{Session: newSession(t, m, 4096)}, {Session: newSession(t, m, 4096)}}
				for range 16 {
					w := walkers[random.IntN(len(walkers))]
					w.wander(t, m, random, prose)
					w.wantLogitsOf(t, fresh, prose)
				}
				walkers[0].Close()
				walkers[1].Close()
			}
		}
	}
}

// A walker is a session, and the tokens that it should hold.
type walker struct {
	*engine.Session
	held, pin []int32
}

// wander does one thing at random. Most tokens follow the prose, so that sessions
// have pages in common.
func (w *walker) wander(t *testing.T, m loaded, random *rand.Rand, prose []int32) {
	ctx, next := t.Context(), prose[len(w.held):][:1+random.IntN(5*page)]
	switch random.IntN(6) {
	case 0:
		w.pin = prose[:random.IntN(9)*page/2]
		check(t, w.PinPrefix(ctx, w.pin))
		w.held = slices.Clone(w.pin)
	case 1:
		check(t, w.Reset(ctx))
		w.held = slices.Clone(w.pin)
	case 2:
		kept := random.IntN(engine.MaxVerify)
		draft := append(slices.Clone(prose[len(w.held):][:kept]), make([]int32, engine.MaxVerify-kept)...)
		check(t, second(w.Verify(ctx, draft)))
		check(t, w.Rollback(len(draft)-kept))
		w.held = append(w.held, draft[:kept]...)
	case 3:
		request := ask(next, 1+random.IntN(3*page))
		request.Path = device.Paths()[random.IntN(len(device.Paths()))]
		ids, err := generate(ctx, w.Session, request)
		check(t, err)
		w.held = slices.Concat(w.held, next, ids[:len(ids)-1])
	case 4:
		// A prompt that is refused part of the way leaves the session as it was.
		m.inject("alloc role=kv nth=" + strconv.Itoa(1+random.IntN(16)))
		if _, err := w.Prefill(ctx, next); err == nil {
			w.held = append(w.held, next...)
		}
		m.inject()
	default:
		check(t, second(w.Prefill(ctx, next)))
		w.held = append(w.held, next...)
	}
}

// wantLogitsOf appends a token, looks at its logits, and takes it back.
func (w *walker) wantLogitsOf(t *testing.T, fresh loaded, prose []int32) {
	alone := newSession(t, fresh, 4096)
	defer fresh.DropCache()
	defer alone.Close()
	check(t, second(alone.Prefill(t.Context(), append(slices.Clone(w.held), prose[1]))))
	check(t, second(w.Verify(t.Context(), prose[1:2])))
	got, err := w.Logits()
	check(t, cmp.Or(err, w.Rollback(1)))
	want, err := alone.Logits()
	check(t, err)
	if !slices.Equal(got[0], want[0]) {
		t.Fatalf("after %d tokens, of which %d are pinned, the logits differ", len(w.held), len(w.pin))
	}
}
