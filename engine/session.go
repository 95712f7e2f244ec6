package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/pass"
)

// A Session is one context. One goroutine at a time may use it.
//
// A fault in its work poisons it: every call then returns that first fault,
// until [Session.Reset]. Other sessions go on.
type Session struct {
	model *Model
	id    int
	contents

	// flights are used in turn by the pipelined path: one runs, one is being
	// fed from it, and the one before may still be read by the first.
	flights [3]flight
	// last has the logits that Logits returns, if any.
	last   pass.Picks
	stream *Stream
	logged device.Path

	fault  error
	closed bool
}

// contents is what a session holds.
type contents struct {
	memory pass.Context
	// tokens has an entry for each position that has passed every guard.
	tokens []int32
	// mark is the length before the work in hand. Only what lies before it
	// is shared, so that the session can always go back to it.
	mark int
	pin  []int32
	// promptEnd is the length after the latest prompt. Sliding layers keep their
	// window there too, for the next request that starts with it.
	promptEnd int
	// private means that an isolated request has run since the last Reset.
	private bool
}

func (m *Model) newSession(id, window int) *Session {
	return &Session{model: m, id: id, contents: m.newContents(window)}
}

func (m *Model) newContents(window int) contents {
	return contents{memory: pass.Context{Table: m.loaded.Pool.NewTable(), Window: window}}
}

// Len is the number of positions that the session holds.
func (s *Session) Len() int { return len(s.tokens) }

// Window is the most positions that the session can hold.
func (s *Session) Window() int { return s.memory.Window }

// Err is the fault that poisoned the session, or nil.
func (s *Session) Err() error { return s.fault }

// PinPrefix replaces what the session holds with tokens, which become the state
// that Reset goes back to. No tokens means no pin. If the session has that pin
// already, it is only Reset. A pin that does not fit is refused, and changes
// nothing: it has to fit beside what the session holds, so where KV memory is
// short, Reset first.
func (s *Session) PinPrefix(ctx context.Context, tokens []int32) error {
	if err := cmp.Or(s.enter(ctx), s.model.checkTokens(tokens)); err != nil {
		return err
	}
	if slices.Equal(tokens, s.pin) {
		return s.Reset(ctx)
	}
	old := s.contents
	s.contents = s.model.newContents(s.Window())
	if len(tokens) > 0 {
		if _, err := s.prefill(ctx, tokens); err != nil {
			s.contents = old
			return err
		}
	}
	s.pin, s.last = slices.Clone(tokens), pass.Picks{}
	old.memory.Table.Truncate(0)
	return nil
}

// Reset drops everything after the pin, and clears the poison. If a fault may
// have reached the pin, Reset computes it again; should that fail, the session
// is poisoned anew. Under [Config.Audit] it always does, from what the prompt
// cache has, since that is where pages are compared.
func (s *Session) Reset(ctx context.Context) error {
	if err := s.checkIdle(); err != nil {
		return err
	}
	s.fault, s.last, s.private = nil, pass.Picks{}, false
	s.truncate(min(len(s.pin), len(s.tokens)))
	doubted := s.memory.Table.Spoiled() || s.model.config.Audit && len(s.pin) > 0
	if len(s.tokens) == len(s.pin) && !doubted {
		s.advanceMark()
		return nil
	}
	s.truncate(0)
	_, err := s.prefill(ctx, s.pin)
	if interrupted(ctx, err) {
		s.poison(errorf(ErrInvalid, "Reset was cancelled before the pin was whole: call it again"))
	} else if err != nil {
		s.poison(err)
	}
	return err
}

// Close ends the session's stream, if any, and releases its memory. Closing
// twice does nothing.
func (s *Session) Close() {
	if s.closed {
		return
	}
	if s.stream != nil {
		s.stream.Close()
	}
	s.advanceMark()
	s.truncate(0)
	s.releasePasses()
	s.closed = true
	s.model.mu.Lock()
	defer s.model.mu.Unlock()
	delete(s.model.sessions, s)
}

// enter guards every entry point. After a fault, KV may hold positions that
// never ran, and decoding over them gives fluent nonsense.
func (s *Session) enter(ctx context.Context) error {
	if s.fault != nil {
		return s.fault
	}
	if err := s.checkIdle(); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *Session) checkIdle() error {
	switch {
	case s.closed:
		return errorf(ErrInvalid, "the session is closed")
	case s.stream != nil:
		return errorf(ErrInvalid, "the session is generating: finish or close its stream first")
	}
	return nil
}

// poison records a fault. The first one wins, because later ones are only its
// consequences. Nothing that the session read can be shared any more.
func (s *Session) poison(err error) {
	if s.fault == nil {
		s.fault = err
	}
	s.memory.Table.Spoil()
}

// advanceMark makes the session's length its mark, and offers what it holds to the
// prompt cache: all of it but the page in which a pin ends, which is written
// again after each Reset.
func (s *Session) advanceMark() {
	s.mark = len(s.tokens)
	s.seal()
	final := s.tokens
	if len(s.pin)%device.PagePositions != 0 {
		final = final[:min(len(final), len(s.pin))]
	}
	if !s.private {
		s.memory.Table.Share(final)
	}
}

// seal gives up what only a length that the session cannot go back to would need.
func (s *Session) seal() {
	s.memory.Table.Seal(len(s.tokens), s.mark, len(s.pin))
	s.memory.Table.Slide(len(s.tokens), s.mark, len(s.pin), s.promptEnd)
}

// truncate goes back to a length of n, which is 0, the pin or at least the mark.
func (s *Session) truncate(n int) {
	s.tokens = s.tokens[:n]
	s.mark = min(s.mark, n)
	s.memory.Table.Truncate(n)
}

// abandon gives up on work in flight. Nobody will check it, so what it can reach
// is not shared again, and the buffers that it may still write are not reused.
func (s *Session) abandon() {
	s.memory.Table.Spoil()
	s.releasePasses()
}

func (s *Session) releasePasses() {
	s.last = pass.Picks{}
	for i := range s.flights {
		s.flights[i].Release()
	}
}

// logPath logs the decode path, the first time and whenever it changes.
func (s *Session) logPath(path device.Path, reason string) {
	if path == s.logged {
		return
	}
	s.logged = path
	attrs := []any{"path", path, "session", s.id}
	if reason != "" {
		attrs = append(attrs, "reason", reason)
	}
	s.model.config.Logger.Info("decode path", attrs...)
}
