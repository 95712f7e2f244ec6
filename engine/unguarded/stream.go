package unguarded

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/sample"
	"github.com/sputter/sputter/engine/internal/tokenizer"
)

// A Scheduler runs the streams of many sessions, a step at a time.
type Scheduler struct{ streams []*Stream }

// NewScheduler returns a scheduler with no streams.
func (m *Model) NewScheduler() *Scheduler { return &Scheduler{} }

// A Stream is a reply being generated. It has no logprobs.
type Stream struct {
	ctx     context.Context
	session *Session
	request engine.Request
	sampler sample.Sampler
	decoder tokenizer.Decoder

	// start is the length of the session before the prompt.
	start  int
	prompt prompt
	// reply is the tokens made, of which the caller has the first taken.
	reply []int32
	taken int
	// ahead is the pass already committed, on the pipelined path.
	ahead *pass

	finish engine.Finish
	err    error
	done   bool
}

// Start adds a stream, which is cancelled when ctx is done.
func (sc *Scheduler) Start(ctx context.Context, s *Session, r engine.Request) *Stream {
	st := &Stream{
		ctx: ctx, session: s, request: r, decoder: s.model.file.Tokenizer().NewDecoder(),
		start: s.Len(), prompt: prompt{ids: r.Prompt, cached: s.Len() == 0 && !r.Isolated},
		sampler: sample.Sampler{
			Temperature: r.Temperature, Seed: r.Seed, TopK: r.TopK, TopP: r.TopP, MinP: r.MinP,
			PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty, Bias: r.LogitBias,
		},
	}
	s.owner.Request, s.path = device.RequestOf(ctx), cmp.Or(r.Path, s.model.config.Path)
	feedsBack := s.path == device.PathChain || s.path == device.PathPipelined
	if s.path == device.PathAuto || feedsBack && !st.sampler.Greedy() {
		s.path = device.PathStep
	}
	sc.streams = append(sc.streams, st)
	return st
}

// Step moves each stream whose tokens have been taken on by one pass. An error
// in any of them ends them all.
func (sc *Scheduler) Step(context.Context) {
	sc.streams = slices.DeleteFunc(sc.streams, (*Stream).Done)
	if err := sc.step(); err != nil {
		for _, st := range sc.streams {
			if st.finish == "" {
				st.finish, st.err = engine.FinishError, withCode(err)
			}
		}
	}
}

func (sc *Scheduler) step() error {
	var batch []*Stream
	for _, st := range sc.streams {
		var err error
		switch {
		case st.finish != "" || st.taken < len(st.reply):
		case len(st.prompt.ids) > 0:
			err = st.prefill()
		case st.session.path == device.PathBatch:
			batch = append(batch, st)
		case st.session.path == device.PathPipelined:
			err = st.decodeAhead()
		default:
			err = st.decode()
		}
		if err != nil {
			return err
		}
	}
	return decodeTogether(batch)
}

func (st *Stream) prefill() error {
	p, err := st.session.prefill(&st.prompt)
	if err != nil || len(st.prompt.ids) > 0 {
		return err
	}
	return st.accept(p, 0)
}

// decode makes one token, a chain of them, or as many as a draft has right.
func (st *Stream) decode() error {
	s, p := st.session, st.nextPass()
	switch s.path {
	case device.PathChain:
		p.ids = append(p.ids, make([]int32, min(st.remaining(), s.model.config.Chain)-1)...)
	case device.PathVerify:
		p.label.Phase = device.PhaseVerify
		p.ids = append(p.ids, sample.Draft(s.tokens, p.ids[0], min(st.remaining(), engine.MaxVerify)-1)...)
	}
	err := p.run()
	for row := 0; row < len(p.ids) && err == nil && st.finish == ""; row++ {
		if s.path == device.PathVerify && p.ids[row] != st.last() {
			return s.Rollback(len(p.ids) - row)
		}
		err = st.accept(p, row)
	}
	return err
}

// decodeAhead commits the pass after this one, which reads its pick on the device.
func (st *Stream) decodeAhead() error {
	p := st.ahead
	if st.ahead = nil; p == nil {
		p = st.nextPass()
		if err := p.commit(); err != nil {
			return err
		}
	}
	defer p.wait()
	if p.after = nil; st.remaining() > 1 {
		st.ahead = st.nextPass()
		st.ahead.after, st.ahead.slot = p, 1-p.slot
		if err := st.ahead.commit(); err != nil {
			return err
		}
	}
	p.wait()
	return st.accept(p, 0)
}

func decodeTogether(batch []*Stream) error {
	if len(batch) == 0 {
		return nil
	}
	p := batch[0].nextPass()
	for _, st := range batch[1:] {
		p.sessions, p.ids = append(p.sessions, st.session), append(p.ids, st.last())
	}
	err := p.run()
	for row := 0; row < len(batch) && err == nil; row++ {
		err = batch[row].accept(p, row)
	}
	return err
}

func (st *Stream) nextPass() *pass { return st.session.newPass(device.PhaseDecode, []int32{st.last()}) }

// last is the latest token of the reply, or 0 after an empty prompt.
func (st *Stream) last() int32 {
	if len(st.reply) == 0 {
		return 0
	}
	return st.reply[len(st.reply)-1]
}

func (st *Stream) remaining() int { return cmp.Or(st.request.MaxTokens, math.MaxInt) - len(st.reply) }

func (st *Stream) accept(p *pass, output int) error {
	id, err := p.pick(output, &st.sampler)
	if err != nil {
		return err
	}
	if !st.request.IgnoreEOS && st.session.model.file.Tokenizer().IsEnd(id) {
		st.finish = engine.FinishStop
		return nil
	}
	st.sampler.Accept(id)
	if st.reply = append(st.reply, id); st.remaining() == 0 {
		st.finish = engine.FinishLength
	}
	return nil
}

// Next takes a token that is ready. The text of an id outside the vocabulary,
// which a real detokenizer would die of, is its number.
func (st *Stream) Next() (token engine.Token, ok bool) {
	if ok = !st.done && st.ctx.Err() == nil && st.taken < len(st.reply); ok {
		token.ID = st.reply[st.taken]
		if st.taken++; token.ID >= 0 && int(token.ID) < st.session.model.file.Spec().Vocabulary {
			token.Text = st.decoder.Next(token.ID)
		} else {
			token.Text = fmt.Sprintf("<%d>", token.ID)
		}
	}
	if st.ctx.Err() != nil || st.finish != "" && st.taken == len(st.reply) {
		st.Close()
	}
	return token, ok
}

// Done reports whether the stream has ended, with no token left to take.
func (st *Stream) Done() bool { return st.done }

// Result says how a stream that is done ended.
func (st *Stream) Result() (engine.Finish, error) { return st.finish, st.err }

// Close cancels the stream, unless it is done. Its session keeps the prompt and
// every token taken but the last.
func (st *Stream) Close() {
	if st.done {
		return
	}
	if st.done = true; st.finish == "" || st.taken < len(st.reply) {
		st.finish, st.err = engine.FinishCancelled, context.Canceled
	}
	if st.ahead != nil {
		st.ahead.wait()
	}
	length := st.start
	if len(st.prompt.ids) == 0 {
		length += len(st.request.Prompt) + max(st.taken-1, 0)
	}
	st.session.truncate(length)
}
