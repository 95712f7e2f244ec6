package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/pass"
)

// A Model is weights on a device, and what its sessions share: RoPE tables, a
// budget of KV memory and the prompt cache. It is safe for concurrent use.
type Model struct {
	file   *File
	info   Info
	config Config
	loaded *pass.Model

	mu       sync.Mutex
	sessions map[*Session]struct{} // nil once closed
	lastID   int
}

// Load puts a model on a device, and ends with one checked pass: a model that
// cannot decode fails here, not on every request. The device stays the caller's.
func Load(ctx context.Context, file *File, dev device.Device, config Config) (*Model, error) {
	if err := config.complete(file.Info()); err != nil {
		return nil, err
	}
	config.ExpertSlots = cmp.Or(config.ExpertSlots, file.parsed().SlotsWithin(dev.Info().Memory))
	m := &Model{file: file, info: file.Info(), config: config, sessions: map[*Session]struct{}{}}
	why := m.purpose(ctx, device.PhaseLoad, 0)
	var err error
	if m.loaded, err = pass.Load(file.parsed(), dev, config.forPasses(), why); err != nil {
		return nil, classify(fmt.Errorf("load: %w", err))
	}
	m.config.PromptCache = cmp.Or(config.PromptCache, config.defaultCache(file.KVSize(config.KV), dev.Info().Memory))
	m.loaded.Pool.LimitCache(max(m.config.PromptCache, 0))
	if err := m.warmUp(ctx, why); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Model) warmUp(ctx context.Context, why pass.Purpose) error {
	s := m.newSession(0, 1)
	defer s.Close()
	picks, err := s.append(ctx, why, input{ids: []int32{m.file.parsed().PlainToken()}})
	if err != nil {
		return err
	}
	// Weights that are zeros give a row that passes the funnel, and ties to token 0.
	row, err := picks.Logits(0)
	if err == nil && slices.Min(row) == slices.Max(row) {
		err = picks.Refuse(0, "every logit is the same, so the weights are damaged or the head did not run")
	}
	if err != nil {
		return classify(err)
	}
	return nil
}

// File is the file that the model was loaded from.
func (m *Model) File() *File { return m.file }

// Config is the model's configuration, with the defaults filled in.
func (m *Model) Config() Config { return m.config }

// NewSession returns an empty context of window positions, or of [Config.Window]
// if that is 0. It takes memory for the positions that it uses, not for its window.
func (m *Model) NewSession(window int) (*Session, error) {
	if window == 0 {
		window = m.config.Window
	}
	if err := checkWindow(window); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sessions == nil {
		return nil, errorf(ErrInvalid, "the model is closed")
	}
	m.lastID++
	s := m.newSession(m.lastID, window)
	m.sessions[s] = struct{}{}
	return s, nil
}

// Usage is what a model's sessions hold. A page is [device.PagePositions]
// positions in every layer.
type Usage struct {
	Sessions int
	// Pages counts the KV pages of sessions, and CachedPages those that only
	// the prompt cache holds.
	Pages, CachedPages int
}

// Usage reports what the model's sessions hold.
func (m *Model) Usage() Usage {
	var usage Usage
	usage.Pages, usage.CachedPages = m.loaded.Pool.Pages()
	m.mu.Lock()
	defer m.mu.Unlock()
	usage.Sessions = len(m.sessions)
	return usage
}

// DropCache empties the prompt cache.
func (m *Model) DropCache() { m.loaded.Pool.DropCache() }

// Close closes the sessions, none of which may be in a call, and releases every
// buffer. Closing twice does nothing.
func (m *Model) Close() {
	m.mu.Lock()
	sessions := m.sessions
	m.sessions = nil
	m.mu.Unlock()
	if sessions == nil {
		return
	}
	for _, s := range slices.Collect(maps.Keys(sessions)) {
		s.Close()
	}
	m.loaded.Release()
}

// purpose is that of a direct call, which runs one pass at a time.
func (m *Model) purpose(ctx context.Context, phase device.Phase, session int) pass.Purpose {
	path := pass.PathNamed(m.config.Path)
	if path == nil {
		path = pass.PathNamed(device.PathStep)
	}
	return pass.Purpose{Phase: phase, Path: path, Owner: device.Owner{Session: session, Request: device.RequestOf(ctx)}}
}
