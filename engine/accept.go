package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/pass"
	"github.com/sputter/sputter/engine/internal/sample"
)

// finish waits for the pass, and gives each member its rows or its fault. It
// returns false, with the pass still in flight, if ctx is done first.
func (f *flight) finish(ctx context.Context) bool {
	if !f.InFlight() {
		return true // it failed to start
	}
	if err := f.Wait(ctx); err != nil {
		if f.InFlight() {
			return false
		}
		f.fail(err)
		return true
	}
	for i := range f.members {
		m := &f.members[i]
		if m.session == nil {
			continue
		}
		var err error
		if m.picks, err = f.Picks(i); err != nil {
			m.session.poison(classify(err))
		} else {
			m.session.extend(m.picks)
		}
	}
	return true
}

// fail poisons the members, and no one else. A stale pass only spoils their pages.
func (f *flight) fail(err error) {
	f.stale = errors.Is(err, pass.ErrStale)
	err = classify(err)
	for _, m := range f.members {
		switch {
		case m.session == nil:
		case f.stale:
			m.session.memory.Table.Spoil()
		default:
			m.session.poison(err)
		}
	}
}

// extend appends the rows behind checked picks.
func (s *Session) extend(picks pass.Picks) {
	// A pipelined pass can succeed on the garbage of the one before.
	if pos, ids := picks.Input(); pos == len(s.tokens) {
		s.tokens = append(s.tokens, ids...)
	}
}

// accept takes the stream's share of a pass that has finished.
func (st *Stream) accept(span device.Span, picks pass.Picks) {
	s, stale := st.session, st.flight.stale
	st.flight, st.ahead = st.ahead, nil
	switch {
	case st.finish != "":
		// The reply had ended, and this pass was only waited for to check it.
	case stale:
		st.admitted, st.prompt = false, slices.Concat(s.tokens[s.mark:], st.prompt)
		s.truncate(s.mark)
	case len(s.tokens) < span.Pos+span.Rows:
		st.conclude(FinishError, s.fault)
		if errors.Is(s.fault, ErrTimeout) {
			st.abandon() // the pass behind a stalled one is stalled too
		}
	case span.Rows < len(st.prompt):
		st.prompt = st.prompt[span.Rows:]
	default:
		st.prompt = nil
		if err := st.acceptRows(picks); err != nil {
			st.conclude(FinishError, classify(err))
		}
	}
	st.endIfDrained()
}

// acceptRows makes a token from each output, as far as the rows that were fed
// in agree with the tokens made.
func (st *Stream) acceptRows(picks pass.Picks) (err error) {
	defer pass.Recover(&err)
	s := st.session
	for i := 0; i < picks.Len() && st.finish == ""; i++ {
		if forced := st.request.Forced; forced != nil && st.produced == len(forced) {
			st.conclude(FinishStop, nil)
			break
		}
		token, err := st.choose(picks, i)
		if err != nil {
			return err
		}
		st.emit(token)
		if next := picks.Position(i) + 1; i+1 < picks.Len() && s.tokens[next] != token.ID {
			// The rest of the draft follows a token that was not chosen.
			s.tokens = s.tokens[:next]
			break
		}
	}
	if st.flight != nil {
		st.flight.Fed(picks)
	}
	return nil
}

// choose is the token for output i.
func (st *Stream) choose(picks pass.Picks, i int) (Token, error) {
	token := Token{ID: picks.ID(i)}
	scored := st.request.Logprobs || st.request.Alternatives > 0
	if st.greedy() && !scored {
		return token, nil
	}
	row, err := picks.Logits(i)
	if err != nil {
		return Token{}, err
	}
	var unaltered []float32
	if scored {
		unaltered = slices.Clone(row)
	}
	if forced := st.request.Forced; forced != nil {
		token.ID = forced[st.produced]
	} else if !st.sampler.Greedy() {
		st.sampler.Alter(row)
		// With every token banned, a sampler falls back to token 0.
		if !sample.Clean(row) {
			return Token{}, picks.Refuse(i, "the logit bias and penalties leave no token to pick")
		}
		token.ID = st.sampler.Draw(row, picks.Position(i))
	}
	if scored {
		score(&token, unaltered, st.request.Alternatives)
	}
	return token, nil
}

func score(token *Token, row []float32, alternatives int) {
	total := sample.LogSumExp(row)
	token.Logprob = float64(row[token.ID]) - total
	for _, id := range sample.Top(row, alternatives) {
		token.Alternatives = append(token.Alternatives, Alternative{id, float64(row[id]) - total})
	}
}

func (st *Stream) emit(token Token) {
	if !st.request.IgnoreEOS && st.session.model.file.parsed().Tokenizer().IsEnd(token.ID) {
		st.conclude(FinishStop, nil)
		return
	}
	token.Text = st.decoder.Next(token.ID)
	st.sampler.Accept(token.ID)
	st.ready = append(st.ready, token)
	st.produced, st.last = st.produced+1, token.ID
	if st.remaining() == 0 {
		st.conclude(FinishLength, nil)
	}
}

// refuse ends a stream whose next pass cannot start.
func (st *Stream) refuse(err error) {
	finish := FinishError
	if st.admitted && errors.Is(err, ErrContextLength) {
		finish = FinishLength
	}
	st.conclude(finish, err)
	st.endIfDrained()
}
