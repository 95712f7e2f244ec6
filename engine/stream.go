package engine

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/pass"
	"github.com/sputter/sputter/engine/internal/sample"
	"github.com/sputter/sputter/engine/internal/tokenizer"
)

// A Stream is a reply being generated. It makes no progress while it has tokens
// that nobody has taken. Use it on its scheduler's goroutine.
//
// When it is done its session holds the prompt and every token taken but the
// last, whatever the path. To go on, start the next prompt with that token. If
// the prompt was refused or cut off, the session holds what it did before.
type Stream struct {
	ctx       context.Context
	scheduler *Scheduler
	session   *Session
	request   Request
	owner     device.Owner
	sampler   sample.Sampler
	decoder   tokenizer.Decoder

	// admitted means that there is room for the prompt. prompt is what is left
	// of it, and promptEnd the length of the session with all of it.
	admitted  bool
	prompt    []int32
	promptEnd int

	// room covers the prompt, and then the rows of the latest decode pass.
	room pass.Reservation

	path *pass.Path
	// reason is why path is not the one asked for.
	reason string
	// flight is the pass being waited for, and ahead the one committed behind
	// it on the pipelined path. In the step in hand, fresh means that one was
	// launched, and due that flight has yet to be waited for.
	flight, ahead *flight
	fresh, due    bool
	// refusal is why the next pass could not be launched.
	refusal error
	// rows has the ids of the next decode pass.
	rows []int32

	// The stream has made produced tokens, of which last is the latest. The
	// caller has not taken those in ready from index taken on.
	produced int
	last     int32
	ready    []Token
	taken    int

	finish Finish
	err    error
	done   bool
}

// Generate starts a reply that runs as its [Stream.Tokens] are read. The session
// refuses other calls until the stream is done or closed.
func (s *Session) Generate(ctx context.Context, request Request) *Stream {
	return s.model.NewScheduler().Start(ctx, s, request)
}

// Tokens steps the stream's scheduler until the stream is done, and yields each
// token and then its error, if any. Leaving the loop early closes the stream.
func (st *Stream) Tokens() iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		defer st.Close()
		for !st.done {
			token, ok := st.Next()
			if !ok && !st.done {
				st.scheduler.step(st.ctx, false)
			}
			if ok && !yield(token, nil) {
				return
			}
		}
		if st.err != nil {
			yield(Token{}, st.err)
		}
	}
}

// Next takes a token that is ready, without waiting. When there is none, step the
// scheduler or, if the stream is done, see how it ended.
func (st *Stream) Next() (Token, bool) {
	if st.ctx.Err() != nil {
		st.Close()
	}
	if st.waiting() == 0 {
		return Token{}, false
	}
	token := st.ready[st.taken]
	if st.taken++; st.taken == len(st.ready) {
		st.ready, st.taken = st.ready[:0], 0
		st.endIfDrained()
	}
	return token, true
}

func (st *Stream) waiting() int { return len(st.ready) - st.taken }

// Done reports whether the stream has ended, with no token left to take.
func (st *Stream) Done() bool { return st.done }

// Result says how a stream that is done ended. Every reply that is short, other
// than by the end of the sequence, has an error.
func (st *Stream) Result() (Finish, error) {
	if !st.done {
		return "", nil
	}
	return st.finish, st.err
}

// Path is the decode path that the stream used last.
func (st *Stream) Path() device.Path {
	if st.path == nil {
		return ""
	}
	return st.path.Name
}

// Close cancels the stream, unless it is done, and drops the tokens not taken.
func (st *Stream) Close() {
	if st.done {
		return
	}
	if st.finish == "" || st.waiting() > 0 {
		st.finish, st.err = FinishCancelled, cmp.Or(st.ctx.Err(), context.Canceled)
	}
	st.produced -= st.waiting()
	st.ready, st.taken = nil, 0
	st.abandon()
	st.endIfDrained()
}

// conclude decides how the reply ends. The first decision stands.
func (st *Stream) conclude(finish Finish, err error) {
	if st.finish == "" {
		st.finish, st.err = finish, err
	}
}

// abandon leaves the passes in flight unchecked.
func (st *Stream) abandon() {
	if st.flight == nil {
		return
	}
	st.flight.leave(st.session)
	st.session.abandon()
	st.flight, st.ahead = nil, nil
}

// endIfDrained hands the session back once a concluded stream has nothing left.
func (st *Stream) endIfDrained() {
	if st.done || st.finish == "" || st.flight != nil || st.waiting() > 0 {
		return
	}
	s := st.session
	if st.admitted {
		length := s.mark
		if len(st.prompt) == 0 {
			// A chain or a draft may have run past the last token taken.
			length = min(len(s.tokens), st.promptEnd+max(st.produced-1, 0))
		}
		s.truncate(length)
		s.advanceMark()
	}
	s.stream, st.done = nil, true
	st.scheduler.remove(st)
}

// bind ties a stream to its session, if both are fit to start.
func (st *Stream) bind() error {
	s, r := st.session, &st.request
	if s.model != st.scheduler.model {
		return errorf(ErrInvalid, "the session belongs to another model")
	}
	if err := cmp.Or(s.enter(st.ctx), s.model.checkRequest(r)); err != nil {
		return err
	}
	st.owner = device.Owner{Session: s.id, Request: device.RequestOf(st.ctx)}
	st.prompt, st.promptEnd = slices.Clone(r.Prompt), len(s.tokens)+len(r.Prompt)
	r.Forced = slices.Clone(r.Forced)
	st.sampler, st.decoder = r.sampler(), s.model.file.parsed().Tokenizer().NewDecoder()
	for _, id := range r.Prompt[len(r.Prompt)-r.Resumed:] {
		st.sampler.Accept(id)
		st.decoder.Next(id)
	}
	s.stream, s.private = st, s.private || r.Isolated
	st.route()
	return nil
}
