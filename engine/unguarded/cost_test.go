package unguarded_test

import (
	"iter"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/unguarded"
	"github.com/sputter/sputter/faultinject"
)

// A contender is one way to generate, and how long each of its tokens took.
type contender struct {
	name     string
	generate func(engine.Request) iter.Seq[int32]
	times    []time.Duration
}

// BenchmarkCost reports how much longer a token takes with the guards than
// without, and then with a fault wrapper whose plan is empty or never matches.
// The contenders take turns token by token, so they meet the same noise. "again"
// is a second unguarded model: what it seems to cost is the error of the method.
// SPUTTER_MODEL names a model other than the built-in one.
func BenchmarkCost(b *testing.B) {
	file, err := engine.Open(b.Context(), os.Getenv("SPUTTER_MODEL"), nil)
	check(b, err)
	b.Cleanup(func() { check(b, file.Close()) })
	dev, err := cpu.New(cpu.Options{})
	check(b, err)
	b.Cleanup(func() { check(b, dev.Close()) })
	prompt, err := file.Prompt("The lighthouse keeper")
	check(b, err)

	shared := &sharedWeights{Device: dev, buffers: map[*byte]device.Buffer{}}
	distant := faultinject.MustParse("fail phase=decode position=4000")
	control := &contender{name: "unguarded", generate: bare(b, file, shared)}
	guards := &contender{name: "guards", generate: guarded(b, file, shared)}
	again := &contender{name: "again", generate: bare(b, file, shared)}
	empty := &contender{name: "empty-plan", generate: guarded(b, file, faultinject.Wrap(shared, faultinject.Options{}))}
	armed := &contender{name: "armed-plan", generate: guarded(b, file, faultinject.Wrap(shared, faultinject.Options{}, distant))}
	for b.Loop() {
		takeTurns(b, engine.Request{Prompt: prompt, MaxTokens: 128, IgnoreEOS: true}, control, guards, again, empty, armed)
	}
	for c, base := range map[*contender]*contender{again: control, guards: control, empty: guards, armed: guards} {
		ratios := make([]float64, len(c.times))
		for i := range ratios {
			ratios[i] = float64(c.times[i]) / float64(base.times[i])
		}
		slices.Sort(ratios)
		b.ReportMetric(100*(ratios[len(ratios)/2]-1), "%"+c.name)
	}
}

// takeTurns generates one reply with each contender, and times its decode steps.
func takeTurns(b *testing.B, request engine.Request, contenders ...*contender) {
	var pulls []func() (int32, bool)
	for _, c := range contenders {
		next, stop := iter.Pull(c.generate(request))
		defer stop()
		pulls = append(pulls, next)
	}
	tokens, order := make([]int32, len(contenders)), rand.New(rand.NewPCG(1, uint64(len(contenders[0].times))))
	for n := range request.MaxTokens {
		for _, i := range order.Perm(len(contenders)) {
			start := time.Now()
			tokens[i], _ = pulls[i]()
			if n > 0 {
				contenders[i].times = append(contenders[i].times, time.Since(start))
			}
		}
		if slices.Min(tokens) != slices.Max(tokens) {
			b.Fatalf("token %d differs: %d", n, tokens)
		}
	}
}

func bare(b *testing.B, file *engine.File, dev device.Device) func(engine.Request) iter.Seq[int32] {
	model, err := unguarded.Load(file, dev, engine.Config{})
	check(b, err)
	b.Cleanup(model.Close)
	return func(r engine.Request) iter.Seq[int32] { return model.Generate(b.Context(), r) }
}

func guarded(b *testing.B, file *engine.File, dev device.Device) func(engine.Request) iter.Seq[int32] {
	model, err := engine.Load(b.Context(), file, dev, engine.Config{Path: device.PathStep})
	check(b, err)
	b.Cleanup(model.Close)
	return func(r engine.Request) iter.Seq[int32] {
		return func(yield func(int32) bool) {
			session, err := model.NewSession(0)
			check(b, err)
			defer session.Close()
			for token, err := range session.Generate(b.Context(), r).Tokens() {
				check(b, err)
				if !yield(token.ID) {
					return
				}
			}
		}
	}
}

// sharedWeights gives every model the same copy of each matrix. Where a copy lies
// in memory changes its speed by more than the guards do.
type sharedWeights struct {
	device.Device
	buffers map[*byte]device.Buffer
}

func (s *sharedWeights) NewBuffer(spec device.BufferSpec) (device.Buffer, error) {
	if spec.Matrix == (device.Shape{}) {
		return s.Device.NewBuffer(spec)
	}
	if buffer, ok := s.buffers[&spec.Data[0]]; ok {
		return buffer, nil
	}
	buffer, err := s.Device.NewBuffer(spec)
	s.buffers[&spec.Data[0]] = buffer
	return buffer, err
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
