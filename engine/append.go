package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/kv"
	"github.com/sputter/sputter/engine/internal/pass"
)

// Prefill appends tokens, and returns the greedy pick that follows them. It
// takes what it can from the prompt cache. Like every append, it adds all of its
// input or none.
func (s *Session) Prefill(ctx context.Context, tokens []int32) (int32, error) {
	if err := cmp.Or(s.enter(ctx), checkNotEmpty(len(tokens)), s.model.checkTokens(tokens)); err != nil {
		return 0, err
	}
	return s.prefill(ctx, tokens)
}

func (s *Session) prefill(ctx context.Context, tokens []int32) (int32, error) {
	why := s.model.purpose(ctx, device.PhasePrefill, s.id)
	room, rest, err := s.admit(why, tokens)
	if err != nil {
		return 0, err
	}
	picks, err := s.run(ctx, why, room, input{ids: rest})
	if errors.Is(err, pass.ErrStale) {
		return s.prefill(ctx, tokens)
	}
	return only(picks, err)
}

// PrefillEmbeddings is Prefill for vectors such as an audio or image front end
// gives: [Info.Width] values for each position, end to end.
func (s *Session) PrefillEmbeddings(ctx context.Context, vectors []float32) (int32, error) {
	if err := cmp.Or(s.enter(ctx), s.model.checkVectors(vectors)); err != nil {
		return 0, err
	}
	return only(s.append(ctx, s.model.purpose(ctx, device.PhasePrefill, s.id), s.model.embeddings(vectors)))
}

// Decode appends one token, and returns the greedy pick that follows it.
func (s *Session) Decode(ctx context.Context, token int32) (int32, error) {
	ids := [1]int32{token}
	if err := cmp.Or(s.enter(ctx), s.model.checkTokens(ids[:])); err != nil {
		return 0, err
	}
	return s.decode(ctx, input{ids: ids[:]})
}

// Advance is Decode for one embedding.
func (s *Session) Advance(ctx context.Context, vector []float32) (int32, error) {
	if err := cmp.Or(s.enter(ctx), s.model.checkVectors(vector)); err != nil {
		return 0, err
	}
	if len(vector) != s.model.info.Width {
		return 0, errorf(ErrInvalid, "Advance takes one embedding, not %d", len(vector)/s.model.info.Width)
	}
	return s.decode(ctx, s.model.embeddings(vector))
}

func (s *Session) decode(ctx context.Context, in input) (int32, error) {
	return only(s.append(ctx, s.model.purpose(ctx, device.PhaseDecode, s.id), in))
}

// Verify appends a window of up to [MaxVerify] tokens in one pass, and returns
// the greedy pick that follows each. [Session.Rollback] drops those rejected.
func (s *Session) Verify(ctx context.Context, tokens []int32) ([]int32, error) {
	if err := cmp.Or(s.enter(ctx), checkNotEmpty(len(tokens)), s.model.checkTokens(tokens)); err != nil {
		return nil, err
	}
	if len(tokens) > MaxVerify {
		return nil, errorf(ErrInvalid, "a verify window of %d tokens is longer than %d", len(tokens), MaxVerify)
	}
	picks, err := s.append(ctx, s.model.purpose(ctx, device.PhaseVerify, s.id), input{ids: tokens})
	if err != nil {
		return nil, err
	}
	ids := make([]int32, picks.Len())
	for i := range ids {
		ids[i] = picks.ID(i)
	}
	return ids, nil
}

// Rollback drops the last n positions of the verify window just appended.
func (s *Session) Rollback(n int) error {
	if err := s.enter(context.Background()); err != nil {
		return err
	}
	if open := len(s.tokens) - s.mark; n < 0 || n > open {
		return errorf(ErrInvalid, "cannot roll back %d positions: the last verify window has %d left", n, open)
	}
	s.truncate(len(s.tokens) - n)
	return nil
}

// Logits returns the logits behind the picks of the last append: one row, or
// for Verify a row for each token. They have passed the guards.
func (s *Session) Logits() ([][]float32, error) {
	if err := s.enter(context.Background()); err != nil {
		return nil, err
	}
	if s.last.Len() == 0 {
		return nil, errorf(ErrInvalid, "there are no logits: the last call on the session was not a successful append")
	}
	rows := make([][]float32, s.last.Len())
	for i := range rows {
		row, err := s.last.Logits(i)
		if err != nil {
			return nil, classify(err)
		}
		rows[i] = slices.Clone(row)
	}
	return rows, nil
}

// append is the whole of a direct call that takes nothing from the prompt cache.
func (s *Session) append(ctx context.Context, why pass.Purpose, in input) (pass.Picks, error) {
	room, err := s.reserve(why, len(in.ids))
	if err != nil {
		return pass.Picks{}, err
	}
	s.begin()
	return s.run(ctx, why, room, in)
}

// run appends input a pass at a time, and returns the picks of the last. On any
// failure the session goes back to its mark.
func (s *Session) run(ctx context.Context, why pass.Purpose, room pass.Reservation, in input) (pass.Picks, error) {
	f := &s.flights[0]
	for len(in.ids) > 0 {
		err := s.launch(f, why, room, in)
		if err == nil && !f.finish(ctx) {
			s.abandon()
			err = ctx.Err()
		} else if err == nil && f.stale {
			err = pass.ErrStale
		}
		if err = cmp.Or(s.fault, err); err != nil {
			s.truncate(s.mark)
			return pass.Picks{}, err
		}
		in = in.after(f.Span(0).Rows)
	}
	if why.Phase != device.PhaseVerify {
		s.advanceMark()
	}
	s.last = f.members[0].picks
	return s.last, nil
}

func only(picks pass.Picks, err error) (int32, error) {
	if err != nil {
		return 0, err
	}
	return picks.ID(0), nil
}

// input is rows to append: an id for each, which is kv.NoToken where the row is
// given as a vector.
type input struct {
	ids     []int32
	vectors []float32
}

func (m *Model) embeddings(vectors []float32) input {
	return input{slices.Repeat([]int32{kv.NoToken}, len(vectors)/m.info.Width), vectors}
}

func (in input) after(rows int) input {
	return input{in.ids[rows:], in.vectors[rows*len(in.vectors)/len(in.ids):]}
}

func checkNotEmpty(rows int) error {
	if rows == 0 {
		return errorf(ErrInvalid, "the prompt is empty")
	}
	return nil
}

func (m *Model) checkTokens(tokens []int32) error {
	for i, id := range tokens {
		if !m.loaded.InVocabulary(id) {
			return errorf(ErrInvalid, "token %d of the input is id %d, outside the vocabulary of %d", i, id, m.info.Vocabulary)
		}
	}
	return nil
}

func (m *Model) checkVectors(vectors []float32) error {
	if len(vectors) == 0 || len(vectors)%m.info.Width != 0 {
		return errorf(ErrInvalid, "%d values are not a whole number of embeddings of width %d", len(vectors), m.info.Width)
	}
	for i, x := range vectors {
		if !(math.Abs(float64(x)) <= math.MaxFloat32) {
			return errorf(ErrInvalid, "embedding %d has %v in lane %d", i/m.info.Width, x, i%m.info.Width)
		}
	}
	return nil
}
