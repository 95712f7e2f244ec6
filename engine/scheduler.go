package engine

import (
	"context"
	"slices"

	"github.com/sputter/sputter/engine/internal/pass"
)

// A Scheduler runs the streams of many sessions, a step at a time. It has no
// goroutine of its own, so the same calls in the same order give the same
// command buffers. One goroutine at a time may use it and its streams.
type Scheduler struct {
	model   *Model
	streams []*Stream // oldest first
	// turn is the streams of the step in hand, during which some may end.
	turn []*Stream
	// batch is the streams that wait to decode together in this step.
	batch []*Stream
	// batches are the scheduler's own passes, in flight or spare.
	batches []*flight
	// positions and rows have an entry for each stream of the batch in hand.
	positions []int
	rows      []pass.Rows
}

// NewScheduler returns a scheduler with no streams. It holds memory only while
// it has some, so it needs no closing.
func (m *Model) NewScheduler() *Scheduler { return &Scheduler{model: m} }

// Start adds a stream, which begins at the next step and is cancelled when ctx
// is done. If the request or the session is refused, the stream is done already.
func (sc *Scheduler) Start(ctx context.Context, s *Session, request Request) *Stream {
	st := &Stream{ctx: ctx, scheduler: sc, session: s, request: request}
	switch err := st.bind(); {
	case err == nil:
		sc.streams = append(sc.streams, st)
	case interrupted(ctx, err):
		st.finish, st.err, st.done = FinishCancelled, err, true
	default:
		st.finish, st.err, st.done = FinishError, err, true
	}
	return st
}

// Step moves each stream whose tokens have been taken on by one pass, and waits
// for those passes. If ctx is done first it leaves them in flight, and later
// steps only poll them while there is other work. A caller that bounds each step
// this way is never held up by one stalled command buffer.
//
// A stream that is short of KV memory waits while another can still move. When
// none can, one gives way with [ErrKVExhausted]; close its session to free its
// pages for the rest.
func (sc *Scheduler) Step(ctx context.Context) { sc.step(ctx, true) }

// step is Step. Unless it is attended, nobody is taking tokens, so a stream that
// has some waiting will not move again.
func (sc *Scheduler) step(ctx context.Context, attended bool) {
	sc.turn = append(sc.turn[:0], sc.streams...)
	for _, st := range sc.turn {
		if st.ctx.Err() != nil {
			st.Close()
		}
	}
	sc.launch(attended)
	sc.collect(ctx)
}

func (sc *Scheduler) launch(attended bool) {
	var victim *Stream
	var shortage error
	stuck := 0
	for _, st := range sc.turn {
		st.fresh = false
		switch {
		case st.waiting() > 0 && !attended:
			stuck++
		case st.done || st.waiting() > 0:
		case st.flight != nil:
			st.fresh = st.finish == "" && st.launchAhead()
		case victim != nil && !st.admitted:
			stuck++ // a newcomer must not take the pages that an older stream waits for
		default:
			err := st.launch()
			if temporary(err) && !st.request.Isolated {
				// The youngest stream that holds pages has the least work to lose.
				if stuck++; victim == nil || st.admitted {
					victim, shortage = st, err
				}
			} else if err != nil {
				st.refuse(err)
			} else if st.fresh = true; st.flight != nil {
				st.launchAhead()
			}
		}
	}
	if victim != nil && stuck == len(sc.turn) {
		victim.refuse(shortage)
	}
	sc.launchBatches()
}

// collect waits for the passes launched in this step or, if there are none, for
// the oldest in flight. It polls the rest.
func (sc *Scheduler) collect(ctx context.Context) {
	patient := !slices.ContainsFunc(sc.turn, func(st *Stream) bool { return st.fresh })
	for _, st := range sc.turn {
		st.due = st.flight != nil && st.waiting() == 0
	}
	for _, st := range sc.turn {
		if !st.due {
			continue
		}
		wait := polling
		if st.fresh || patient {
			wait, patient = ctx, false
		}
		f := st.flight
		finished := f.finish(wait)
		for i, m := range f.members {
			if m.session == nil {
				continue
			}
			stream := m.session.stream
			if stream.due = false; finished {
				stream.accept(f.Span(i), m.picks)
			}
		}
	}
}

// polling is a context that is done already.
var polling = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// canBatch reports whether st could share a batch with another stream.
func (sc *Scheduler) canBatch(st *Stream) bool {
	return !st.request.Isolated && slices.ContainsFunc(sc.streams, func(other *Stream) bool {
		return other != st && !other.request.Isolated
	})
}

func (sc *Scheduler) remove(st *Stream) {
	sc.streams = slices.DeleteFunc(sc.streams, func(other *Stream) bool { return other == st })
	if len(sc.streams) == 0 {
		for _, f := range sc.batches {
			f.Release()
		}
	}
}
