package engine

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/pass"
	"github.com/sputter/sputter/engine/internal/sample"
)

// launch starts the next pass of a stream that has none in flight, or has it
// wait for a batch. An error is a refusal, and nothing has started.
func (st *Stream) launch() error {
	if err := st.refusal; err != nil {
		st.refusal = nil
		return err
	}
	st.route()
	if len(st.prompt) > 0 {
		return st.launchPrefill()
	}
	return st.launchDecode()
}

// route chooses the path of the stream's next pass.
func (st *Stream) route() {
	name, greedy := cmp.Or(st.request.Path, st.session.model.config.Path), st.greedy()
	switch {
	case name != device.PathAuto:
	case st.scheduler.canBatch(st):
		name = device.PathBatch
	case greedy:
		name = device.PathChain
	default:
		name = device.PathStep
	}
	st.path, st.reason = pass.PathNamed(name), ""
	if st.path.GreedyOnly() && !greedy {
		st.path, st.reason = pass.PathNamed(device.PathStep), "chain and pipelined are greedy only, and the request samples or alters logits"
	}
}

// greedy reports whether the device's pick is always the stream's token.
func (st *Stream) greedy() bool { return st.sampler.Greedy() && st.request.Forced == nil }

func (st *Stream) purpose(phase device.Phase) pass.Purpose {
	return pass.Purpose{Phase: phase, Path: st.path, Owner: st.owner}
}

func (st *Stream) launchPrefill() error {
	why := st.purpose(device.PhasePrefill)
	if !st.admitted {
		room, rest, err := st.session.admit(why, st.prompt)
		if err != nil {
			return err
		}
		st.admitted, st.room, st.prompt = true, room, rest
	}
	return st.launchRows(why, st.prompt)
}

func (st *Stream) launchDecode() (err error) {
	s, why := st.session, st.purpose(device.PhaseDecode)
	s.advanceMark()
	// Near the end of the reply or the window, a chain or a draft shortens.
	most := max(1, min(st.remaining(), s.Window()-s.Len()))
	st.rows = append(st.rows[:0], st.last)
	switch {
	case st.path.Chained:
		for range min(most, s.model.config.Chain) - 1 {
			st.rows = append(st.rows, 0) // fed on the device
		}
	case st.path.Drafted:
		why.Phase = device.PhaseVerify
		st.rows = append(st.rows, sample.Draft(s.tokens, st.last, min(most, MaxVerify)-1)...)
	}

	st.room, err = s.reserve(why, len(st.rows))
	if errors.Is(err, ErrKVExhausted) || errors.Is(err, pass.ErrTooLarge) {
		// Nor does it fail while the last page has positions left.
		if left := leftInPage(s.Len()); left > 0 && left < len(st.rows) {
			st.rows = st.rows[:left]
			st.room, err = s.reserve(why, left)
		}
	}
	switch {
	case err != nil:
		return err
	case st.path.Batched && !st.request.Isolated:
		st.scheduler.batch = append(st.scheduler.batch, st)
		return nil
	default:
		return st.launchRows(why, st.rows)
	}
}

func (st *Stream) launchRows(why pass.Purpose, ids []int32) error {
	f := &st.session.flights[0]
	if err := st.session.launch(f, why, st.room, input{ids: ids}); err != nil {
		return err
	}
	st.flight = f
	return nil
}

// launchAhead commits the pass after the one in flight, fed from it on the
// device, and reports whether it did. If not, that pass is launched in its turn.
func (st *Stream) launchAhead() bool {
	s, current := st.session, st.flight
	why, pos := st.purpose(device.PhaseDecode), s.Len()+1
	if s.fault != nil || st.ahead != nil || st.refusal != nil || st.remaining() < 2 || pos >= s.Window() {
		return false
	}
	c, ok := current.PlanAhead(pos)
	if !ok {
		return false
	}
	s.advanceMark()
	if st.room, st.refusal = s.reserve(why, 2); st.refusal != nil {
		return false
	}
	f := s.flightAfter(current)
	if err := s.occupy(f, why, st.room, c, pos, []int32{0}); err != nil {
		st.refusal = refusal(why, pos, 1, err)
		return false
	}
	f.FeedFrom(&current.Pass)
	st.ahead = f
	f.start(nil)
	return true
}

func (s *Session) flightAfter(f *flight) *flight {
	ring := [...]*flight{&s.flights[0], &s.flights[1], &s.flights[2]}
	return ring[(slices.Index(ring[:], f)+1)%len(ring)]
}

// remaining is how many more tokens the reply may have.
func (st *Stream) remaining() int {
	return cmp.Or(st.request.MaxTokens, math.MaxInt) - st.produced
}
