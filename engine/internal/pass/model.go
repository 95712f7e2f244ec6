// Package pass runs rows through a model on a device, and returns checked picks
// or an error. It knows no session.
//
// Its types carry the guards. A [Pass] takes rows only with a [Reservation],
// which only [Model.Reserve] makes, and gives results only as [Picks], which
// only the funnel makes.
package pass

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/arch"
	"github.com/sputter/sputter/engine/internal/audit"
	"github.com/sputter/sputter/engine/internal/kv"
	"github.com/sputter/sputter/engine/internal/model"
)

// Config is what a [Model] needs of the engine's configuration.
type Config struct {
	KV device.KVMode
	// RopeSegment is how many positions the RoPE tables grow by.
	RopeSegment int
	// Chunk is the most rows in a prefill pass.
	Chunk int
	// ExpertSlots is how many experts of each layer the device holds.
	ExpertSlots int
	Timeout     time.Duration
	// Audit does all work twice, and compares the results.
	Audit bool
	// Debug, unless nil, is told how each command buffer ended and what it left.
	Debug *slog.Logger
}

// A Model is what passes share: weights, RoPE tables and KV memory on one
// device. It is safe for concurrent use.
type Model struct {
	// Pool is the KV memory.
	Pool *kv.Pool

	file    *model.File
	spec    *arch.Spec
	device  device.Device
	audit   *audit.Device // nil, or device
	config  Config
	weights *model.Weights
	// budget bounds both the working set of a command buffer and all KV pages.
	budget      int64
	submissions atomic.Uint32

	mu   sync.Mutex
	rope model.Rope
}

// Load puts a model's weights on a device.
func Load(file *model.File, dev device.Device, config Config, why Purpose) (_ *Model, err error) {
	m := &Model{file: file, spec: file.Spec(), device: dev, config: config, budget: dev.Info().Memory}
	if config.Audit {
		m.audit = &audit.Device{Device: dev}
		m.device = m.audit
	}
	m.Pool = kv.NewPool(m.allocate, m.spec, config.KV, m.budget)
	m.Pool.Audited = config.Audit
	if m.weights, err = file.Upload(m.allocate, config.ExpertSlots, why.BufferSpec()); err != nil {
		return nil, err
	}
	return m, nil
}

// Release gives back the weights, the RoPE tables and the prompt cache.
func (m *Model) Release() {
	m.Pool.DropCache()
	m.rope.Release()
	m.weights.Release()
}

func (m *Model) allocate(spec device.BufferSpec) (_ device.Buffer, err error) {
	defer Recover(&err)
	return m.device.NewBuffer(spec)
}

// newReceipt is a positive number that no recent submission has had.
func (m *Model) newReceipt() int32 {
	return int32(m.submissions.Add(1)%math.MaxInt32) + 1
}

// ErrPanic matches a panic that was recovered.
var ErrPanic = errors.New("a device call panicked")

// Recover is deferred round a device call. It turns a panic into an error, so
// that it ends one request and not the process.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%w: %v", ErrPanic, value)
	}
}
