// Package unguarded is the control: the engine's model, kernels and settings,
// driven the way that people really write it. It trusts every wait, scans no
// row, checks no window, sizes its RoPE tables once, and caches whatever a
// prefill left. It shows each fault's true symptom, and that the oracle can fail.
//
// It returns every error that a call gives it, and with no fault and room to
// spare it gives the engine's tokens. [Session], [Scheduler] and [Stream] have
// the engine's methods, less the promises.
//
// Do not serve anything with it. Under a fault it gives wrong tokens, hangs or
// panics.
package unguarded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/kv"
	"github.com/sputter/sputter/engine/internal/model"
)

// A Model is weights, RoPE tables and KV memory on a device.
type Model struct {
	file    *model.File
	device  device.Device
	config  engine.Config
	weights *model.Weights
	rope    model.Rope
	pool    *kv.Pool
	lastID  atomic.Int64
	// streaming gives one pass at a time the slots of streamed experts.
	streaming sync.Mutex
}

// Load puts a model on a device, and warms it up with a pass whose outcome it
// does not ask for. Path auto is step. It has no deadline and no log.
func Load(file *engine.File, dev device.Device, config engine.Config) (*Model, error) {
	config.KV = cmp.Or(config.KV, device.KVF16)
	config.Window = cmp.Or(config.Window, file.Info().Window)
	config.Chunk, config.Chain = cmp.Or(config.Chunk, 512), cmp.Or(config.Chain, 8)
	if config.Path == "" || config.Path == device.PathAuto {
		config.Path = device.PathStep
	}
	m := &Model{file: (*model.File)(file), device: dev, config: config}
	m.pool = kv.NewPool(dev.NewBuffer, m.file.Spec(), config.KV, dev.Info().Memory)

	warmUp := m.newSession(0, 1)
	defer warmUp.Close()
	p := warmUp.newPass(device.PhaseLoad, []int32{m.file.PlainToken()})
	var err error
	slots := cmp.Or(config.ExpertSlots, m.file.SlotsWithin(dev.Info().Memory))
	if m.weights, err = m.file.Upload(dev.NewBuffer, slots, p.spec(warmUp)); err != nil {
		return nil, withCode(err)
	}
	if m.rope, err = m.file.GrowRope(nil, config.Window, dev.NewBuffer, p.spec(warmUp)); err == nil {
		err = p.run()
	}
	if err != nil {
		m.Close()
		return nil, withCode(err)
	}
	return m, nil
}

// DropCache empties the prompt cache.
func (m *Model) DropCache() { m.pool.DropCache() }

// Close releases the model's buffers. Close its sessions first.
func (m *Model) Close() {
	m.DropCache()
	m.rope.Release()
	m.weights.Release()
}

// Generate yields the reply to a request in a context of its own, until
// MaxTokens or the end of the sequence. An error only ends it early: a [Stream]
// says which. Of ctx it heeds only the request's number.
func (m *Model) Generate(ctx context.Context, r engine.Request) iter.Seq[int32] {
	r.Isolated = true
	return func(yield func(int32) bool) {
		session, scheduler := m.newSession(int(m.lastID.Add(1)), m.config.Window), m.NewScheduler()
		defer session.Close()
		stream := scheduler.Start(context.WithoutCancel(ctx), session, r)
		defer stream.Close()
		for !stream.Done() {
			if token, ok := stream.Next(); !ok {
				scheduler.Step(ctx)
			} else if !yield(token.ID) {
				return
			}
		}
	}
}

// withCode gives an error from the device the engine's code for it.
func withCode(err error) error {
	code := engine.ErrCommandBuffer
	switch {
	case err == nil:
		return nil
	case errors.Is(err, device.ErrKVExhausted):
		code = engine.ErrKVExhausted
	case errors.Is(err, device.ErrOutOfMemory):
		code = engine.ErrOutOfMemory
	}
	return fmt.Errorf("%w: %w", code, err)
}
