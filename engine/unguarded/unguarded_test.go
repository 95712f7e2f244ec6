package unguarded_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/cpu"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/unguarded"
	"github.com/sputter/sputter/faultinject"
)

func open(t *testing.T) (*engine.File, device.Device) {
	file, err := engine.Open(t.Context(), "builtin", nil)
	check(t, err)
	dev, err := cpu.New(cpu.Options{Threads: 1})
	check(t, err)
	t.Cleanup(func() {
		if left := dev.Allocated(); left != 0 {
			t.Errorf("%d bytes were not released", left)
		}
		check(t, dev.Close())
	})
	return file, dev
}

func TestGenerateGivesTheEnginesTokens(t *testing.T) {
	file, dev := open(t)
	prompt, err := file.Prompt("The lighthouse keeper counted the ships as they came in, and wrote the name. The lighthouse keeper")
	check(t, err)
	for _, path := range device.Paths() {
		for _, mode := range device.KVModes() {
			t.Run(fmt.Sprint(path, "/", mode), func(t *testing.T) {
				config := engine.Config{Path: path, KV: mode, Window: 64, Chunk: 16}
				control, err := unguarded.Load(file, dev, config)
				check(t, err)
				defer control.Close()
				model, err := engine.Load(t.Context(), file, dev, config)
				check(t, err)
				defer model.Close()
				for _, r := range []engine.Request{{}, {Temperature: 2, Seed: 7, PresencePenalty: 1}} {
					r.Prompt, r.MaxTokens = prompt, 20
					session, err := model.NewSession(0)
					check(t, err)
					var want []int32
					for token, err := range session.Generate(t.Context(), r).Tokens() {
						check(t, err)
						want = append(want, token.ID)
					}
					if got := slices.Collect(control.Generate(t.Context(), r)); !slices.Equal(got, want) {
						t.Errorf("at temperature %v: got %d, want %d", r.Temperature, got, want)
					}
				}
			})
		}
	}
}

func TestARefusedAllocationIsReturned(t *testing.T) {
	file, dev := open(t)
	for spec, want := range map[string]engine.Code{
		"alloc role=kv":      engine.ErrOutOfMemory,
		"alloc role=scratch": engine.ErrOutOfMemory,
		"alloc role=result":  engine.ErrOutOfMemory,
		"kv-limit tokens=0":  engine.ErrKVExhausted,
	} {
		control, err := unguarded.Load(file, faultinject.Wrap(dev, faultinject.Options{}, faultinject.MustParse(spec)), engine.Config{})
		check(t, err)
		session, err := control.NewSession(0)
		check(t, err)
		if _, err := session.Prefill(t.Context(), []int32{1, 2}); !errors.Is(err, want) || session.Len() != 0 {
			t.Errorf("%s: error is %v with %d positions held, want %s with none", spec, err, session.Len(), want)
		}
		session.Close()
		control.Close()
	}
}
