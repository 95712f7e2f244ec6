package metal

import (
	"errors"
	"slices"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/metal/internal/gpu"
	"github.com/sputter/sputter/metal/internal/standin"
)

func TestALongCommandBufferIsCutIntoShortOnes(t *testing.T) {
	m := standin.Start(t)
	load := func(maxWork int64) *engine.Model {
		d := opened(t, func() (device.Device, error) {
			return gpu.Open(m.Libraries, shippedSource(t), gpu.Options{MaxWork: maxWork})
		})
		return loadBuiltin(t, d, engine.Config{KV: device.KVKivi})
	}
	prefill := func(model *engine.Model) (logits []float32, commits int, err error) {
		session := must(model.NewSession(0))(t)
		defer session.Close()
		before := m.Commits()
		if _, err := session.Prefill(t.Context(), must(model.File().Filler(35))(t)); err != nil {
			return nil, 0, err
		}
		return must(session.Logits())(t)[0], m.Commits() - before, nil
	}

	want, whole, err := prefill(load(0))
	if err != nil || whole != 1 {
		t.Fatalf("a short prompt took %d command buffers (%v)", whole, err)
	}
	model := load(20_000) // less than one matmul, or one attention
	// The parts are more than the 64 that a queue holds.
	if got, parts, err := prefill(model); err != nil || parts <= 64 || !slices.Equal(got, want) {
		t.Errorf("in %d parts (%v), the logits are the same: %t", parts, err, slices.Equal(got, want))
	}
	m.EndNext(8, oomText, 0)
	if _, _, err := prefill(model); !errors.Is(err, engine.ErrOutOfMemory) {
		t.Errorf("when only the first part fails, got %v, want gpu_out_of_memory", err)
	}
}
