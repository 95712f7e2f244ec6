package unguarded

import (
	"cmp"
	"context"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/kv"
	"github.com/sputter/sputter/engine/internal/model"
)

// A Session is one context. It has KV pages for its window and no more, and
// nothing checks that an append stays inside them. No fault poisons it.
type Session struct {
	model  *Model
	owner  device.Owner
	path   device.Path
	window int
	table  *kv.Table
	// tokens has an entry for each position that was encoded, whether it ran or not.
	tokens, pin []int32

	forward         model.Forward
	scratch, result device.Buffer
}

// NewSession returns an empty context of window positions, or of the model's
// window if that is 0. It does not fail.
func (m *Model) NewSession(window int) (*Session, error) {
	return m.newSession(int(m.lastID.Add(1)), cmp.Or(window, m.config.Window)), nil
}

func (m *Model) newSession(id, window int) *Session {
	owner := device.Owner{Session: id, Request: device.NoRequest}
	return &Session{model: m, owner: owner, path: m.config.Path, window: window, table: m.pool.NewTable()}
}

// Len is the number of positions that the session holds.
func (s *Session) Len() int { return len(s.tokens) }

// Window is the number of positions that the session has pages for.
func (s *Session) Window() int { return s.window }

// Err is always nil.
func (s *Session) Err() error { return nil }

// PinPrefix replaces what the session holds with tokens, which Reset keeps.
func (s *Session) PinPrefix(ctx context.Context, tokens []int32) error {
	if slices.Equal(tokens, s.pin) {
		return s.Reset(ctx)
	}
	s.pin = nil
	s.truncate(0)
	if len(tokens) > 0 {
		if _, err := s.Prefill(ctx, tokens); err != nil {
			return err
		}
	}
	s.pin = slices.Clone(tokens)
	return nil
}

// Reset drops everything after the pin.
func (s *Session) Reset(context.Context) error {
	s.truncate(len(s.pin))
	return nil
}

// Close releases the session's memory.
func (s *Session) Close() {
	s.truncate(0)
	release(&s.scratch)
	release(&s.result)
	release(&s.forward.Routing.Buffer)
}

// Prefill appends tokens, and returns the greedy pick that follows them.
func (s *Session) Prefill(ctx context.Context, tokens []int32) (int32, error) {
	return last(s.append(ctx, device.PhasePrefill, tokens, nil))
}

// PrefillEmbeddings is Prefill for vectors.
func (s *Session) PrefillEmbeddings(ctx context.Context, vectors []float32) (int32, error) {
	ids := slices.Repeat([]int32{kv.NoToken}, len(vectors)/s.model.file.Spec().Width)
	return last(s.append(ctx, device.PhasePrefill, ids, vectors))
}

// Decode appends one token, and returns the greedy pick that follows it.
func (s *Session) Decode(ctx context.Context, token int32) (int32, error) {
	return last(s.append(ctx, device.PhaseDecode, []int32{token}, nil))
}

// Advance is Decode for one embedding.
func (s *Session) Advance(ctx context.Context, vector []float32) (int32, error) {
	return last(s.append(ctx, device.PhaseDecode, []int32{kv.NoToken}, vector))
}

// Verify appends tokens in one pass, and returns the greedy pick after each.
func (s *Session) Verify(ctx context.Context, tokens []int32) ([]int32, error) {
	return s.append(ctx, device.PhaseVerify, tokens, nil)
}

// Rollback drops the last n positions.
func (s *Session) Rollback(n int) error {
	s.truncate(len(s.tokens) - n)
	return nil
}

// append runs rows, and returns the picks of their last pass.
func (s *Session) append(ctx context.Context, phase device.Phase, ids []int32, vectors []float32) (picks []int32, err error) {
	s.owner.Request, s.path = device.RequestOf(ctx), s.model.config.Path
	start := len(s.tokens)
	p := s.newPass(phase, ids)
	if p.vectors = vectors; phase == device.PhasePrefill {
		for in := (prompt{ids: ids, vectors: vectors, cached: start == 0}); len(in.ids) > 0 && err == nil; {
			if p, err = s.prefill(&in); err == nil && len(in.ids) > 0 {
				err = ctx.Err()
			}
		}
	} else {
		err = p.run()
	}
	if err == nil {
		picks, err = p.picks()
	}
	if err != nil {
		s.truncate(start)
	}
	return picks, withCode(err)
}

// A prompt is what is left to prefill.
type prompt struct {
	ids     []int32
	vectors []float32
	// cached means that it starts a context, and goes through the prompt cache.
	cached bool
}

// prefill runs the next chunk of a prompt, and caches its pages unseen.
func (s *Session) prefill(in *prompt) (*pass, error) {
	if in.cached && len(s.tokens) == 0 {
		found := s.table.Adopt(0, in.ids[:len(in.ids)-1])
		s.tokens, in.ids = append(s.tokens, in.ids[:found]...), in.ids[found:]
	}
	rows := min(len(in.ids), s.model.config.Chunk)
	values := rows * len(in.vectors) / len(in.ids)
	p := s.newPass(device.PhasePrefill, in.ids[:rows])
	p.vectors = in.vectors[:values]
	if err := p.run(); err != nil {
		return nil, err
	}
	in.ids, in.vectors = in.ids[rows:], in.vectors[values:]
	if in.cached {
		s.table.Share(s.tokens[:min(len(s.tokens), s.window)])
	}
	return p, nil
}

func (s *Session) truncate(n int) {
	s.tokens = s.tokens[:n]
	s.table.Truncate(n)
}

func last(picks []int32, err error) (int32, error) {
	if err != nil {
		return 0, err
	}
	return picks[len(picks)-1], nil
}
