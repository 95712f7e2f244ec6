package engine_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
)

func TestEachFaultHasItsName(t *testing.T) {
	for _, c := range []struct {
		faults string
		code   engine.Code
		reason engine.Reason
	}{
		{"fail error=oom", engine.ErrOutOfMemory, ""},
		{"fail error=victim ran=100%", engine.ErrCommandBuffer, ""},
		{"skip", engine.ErrCommandBuffer, ""},
		{"stall", engine.ErrTimeout, ""},
		{"panic", engine.ErrInternal, ""},
		{"poison", engine.ErrNonfinite, engine.ReasonSentinel},
		{"stub op=argmax", engine.ErrNonfinite, engine.ReasonSentinel},
		{"poison lanes=7", engine.ErrNonfinite, engine.ReasonRow},
		{"poison lanes=7 value=inf; stub op=scan", engine.ErrNonfinite, engine.ReasonRow},
		{"pick id=512", engine.ErrNonfinite, engine.ReasonRange},
	} {
		t.Run(c.faults, func(t *testing.T) {
			m := load(t, builtinFile(t), rig{})
			s := newSession(t, m, 0)
			check(t, second(s.Prefill(t.Context(), filler(t, m, 4))))
			m.inject(strings.Split(c.faults, ";")...)
			err := second(s.Decode(t.Context(), 1))
			wantError(t, err, c.code)
			if named, _ := errors.AsType[*engine.Error](err); named.Reason != c.reason || s.Len() != 4 {
				t.Errorf("reason is %q with %d positions held: %v", named.Reason, s.Len(), err)
			}
		})
	}
}

func TestAFailureCarriesTheDriversError(t *testing.T) {
	m := load(t, builtinFile(t), rig{Config: engine.Config{Path: device.PathStep}})
	m.inject("fail error=oom phase=decode nth=2")
	err := second(generate(t.Context(), newSession(t, m, 0), ask(filler(t, m, 4), 8)))
	driver, ok := errors.AsType[*device.Error](err)
	if !ok || driver.Code != device.CodeOutOfMemory || !strings.HasPrefix(err.Error(), "decode at position 5 (path step): GPU out of memory") {
		t.Errorf("error is %v", err)
	}
}

func TestAPoisonedSessionRefusesEveryEntryPointUntilReset(t *testing.T) {
	m := load(t, builtinFile(t), rig{})
	ctx, s, request := t.Context(), newSession(t, m, 0), ask(filler(t, m, 4), 12)
	want := reply(t, m, request)
	m.inject("skip phase=decode")
	first := second(generate(ctx, s, request))
	wantError(t, first, engine.ErrCommandBuffer)

	refusals := map[string]error{
		"generate": second(generate(ctx, s, request)),
		"pin":      s.PinPrefix(ctx, request.Prompt),
		"rollback": s.Rollback(0),
		"logits":   second(s.Logits()),
		"err":      s.Err(),
	}
	for _, a := range appenders(m.File().Info().Width) {
		refusals[a.name] = a.call(ctx, s)
	}
	for name, err := range refusals {
		if !errors.Is(err, first) {
			t.Errorf("%s: error is %v, want the first fault", name, err)
		}
	}
	wantTokens(t, reply(t, m, request), want)

	check(t, s.Reset(ctx))
	got, err := generate(ctx, s, request)
	check(t, err)
	wantTokens(t, got, want)
}

func TestTheFirstFaultWins(t *testing.T) {
	m := load(t, builtinFile(t), rig{Config: engine.Config{Path: device.PathPipelined}})
	m.inject("fail error=oom phase=decode nth=2", "skip phase=decode nth=3")
	s := newSession(t, m, 0)
	wantError(t, second(generate(t.Context(), s, ask(filler(t, m, 4), 8))), engine.ErrOutOfMemory)
	if fired := m.faults.Fired()[1].Count; fired != 1 {
		t.Fatalf("the second fault fired %d times", fired)
	}
	wantError(t, s.Err(), engine.ErrOutOfMemory)
}

func TestAFaultInABatchEndsOnlyTheSessionsThatItReached(t *testing.T) {
	for fault, failed := range map[string][4]bool{
		"poison target=hidden row=1 path=batch phase=decode nth=3": {false, true, false, false},
		"fail path=batch phase=decode nth=3":                       {true, true, true, false},
	} {
		m := load(t, builtinFile(t), rig{Config: engine.Config{Path: device.PathBatch}})
		var requests [4]engine.Request
		var want [4][]int32
		for i := range requests {
			requests[i] = ask(filler(t, m, 5+i), 8)
			want[i] = reply(t, m, requests[i])
		}
		requests[3].Path = device.PathStep
		m.inject(fault)
		c := newCrowd(m)
		for _, request := range requests {
			c.join(t, request)
		}
		c.finish()
		for i := range requests {
			if (c.err(i) != nil) != failed[i] {
				t.Errorf("%s: request %d ended with %v", fault, i, c.err(i))
			}
			if failed[i] {
				want[i] = want[i][:3]
			}
			wantTokens(t, c.tokens[i], want[i])
		}
	}
}

func TestABadRowEvictsThePagesThatItRead(t *testing.T) {
	m := load(t, builtinFile(t), rig{})
	request := ask(filler(t, m, 2*page+4), 4)
	want := reply(t, m, request)
	pinned := newSession(t, m, 0)
	check(t, pinned.PinPrefix(t.Context(), request.Prompt[:page+3]))

	m.inject("poison target=kv")
	wantError(t, second(generate(t.Context(), newSession(t, m, 0), request)), engine.ErrNonfinite)
	wantTokens(t, reply(t, m, request), want)

	// The pin shares its first page with the session that had the bad row.
	check(t, pinned.Reset(t.Context()))
	got, err := generate(t.Context(), pinned, ask(request.Prompt[page+3:], 4))
	check(t, err)
	wantTokens(t, got, want)
}

func TestAStalledBufferBlocksNoOtherSession(t *testing.T) {
	m := load(t, builtinFile(t), rig{Config: engine.Config{Path: device.PathStep, Timeout: time.Hour}, realTime: true})
	request := ask(filler(t, m, 4), 8)
	want := reply(t, m, request)
	m.inject("stall request=0")
	c := newCrowd(m)
	c.join(t, request)
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	c.step(impatient)

	c.join(t, request)
	for !c.streams[1].Done() {
		c.step(t.Context())
	}
	wantTokens(t, c.tokens[1], want)
	m.faults.Lift()
	c.finish()
	wantError(t, c.err(0), engine.ErrCommandBuffer)
}

func TestCancellingInMidFlightLeavesTheSessionAsItWas(t *testing.T) {
	var cancelOnCommit canceller
	m := load(t, builtinFile(t), rig{Config: engine.Config{Chunk: 20, KV: device.KVKivi}, realTime: true, wrap: cancelOnCommit.wrap})
	prompt := filler(t, m, 4*page)
	want := reply(t, m, ask(prompt, 4))
	m.DropCache()
	s := newSession(t, m, 0)
	check(t, second(s.Prefill(t.Context(), prompt[:5])))

	ctx, cancel := context.WithCancel(t.Context())
	cancelOnCommit.at, cancelOnCommit.cancel = 5+3*20, cancel
	wantError(t, second(generate(ctx, s, ask(prompt[5:], 4))), context.Canceled)
	if s.Len() != 5 || s.Err() != nil {
		t.Fatalf("the session holds %d positions, with fault %v", s.Len(), s.Err())
	}
	got, err := generate(t.Context(), s, ask(prompt[5:], 4))
	check(t, err)
	wantTokens(t, got, want)
}

// A canceller cancels a context as the command buffer for a position is made.
type canceller struct {
	device.Device
	at     int
	cancel func()
}

func (c *canceller) wrap(inner device.Device) device.Device {
	c.Device = inner
	return c
}

func (c *canceller) NewCommandBuffer(label device.Label) (device.CommandBuffer, error) {
	if c.cancel != nil && label.Spans[0].Pos == c.at {
		c.cancel()
	}
	return c.Device.NewCommandBuffer(label)
}

func TestBanningEveryTokenIsAnError(t *testing.T) {
	m := load(t, builtinFile(t), rig{})
	request := ask(filler(t, m, 4), 4)
	request.LogitBias = map[int32]float32{}
	for id := range int32(m.File().Info().Vocabulary) {
		request.LogitBias[id] = float32(math.Inf(-1))
	}
	wantError(t, second(generate(t.Context(), newSession(t, m, 0), request)), engine.ErrNonfinite)
}

func TestAFailedLoadGivesNoModelAndKeepsNoMemory(t *testing.T) {
	for fault, want := range map[string]engine.Code{
		"fail phase=load":                  engine.ErrOutOfMemory,
		"alloc phase=load nth=9":           engine.ErrOutOfMemory,
		"alloc phase=load role=result":     engine.ErrOutOfMemory,
		"poison target=weights phase=load": engine.ErrNonfinite,
	} {
		inner, err := cpu.New(cpu.Options{Threads: 1})
		check(t, err)
		dev := faultinject.Wrap(inner, faultinject.Options{}, faultinject.MustParse(fault))
		model, err := engine.Load(t.Context(), builtinFile(t), dev, engine.Config{})
		if model != nil || !errors.Is(err, want) || dev.Allocated() != 0 {
			t.Errorf("%s: error %v, with %d bytes allocated", fault, err, dev.Allocated())
		}
		check(t, dev.Close())
	}
}

func TestLoadRefusesLogitsThatAreAllTheSame(t *testing.T) {
	inner, err := cpu.New(cpu.Options{Threads: 1})
	check(t, err)
	dev := faultinject.Wrap(inner, faultinject.Options{}, faultinject.MustParse("poison target=weights value=0 phase=load"))
	defer dev.Close()
	_, err = engine.Load(t.Context(), builtinFile(t), dev, engine.Config{})
	wantError(t, err, engine.ErrNonfinite)
}
