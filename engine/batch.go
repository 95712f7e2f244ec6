package engine

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// launchBatches decodes one token for each waiting stream, in as few command
// buffers as the memory budget allows.
func (sc *Scheduler) launchBatches() {
	for rest := sc.batch; len(rest) > 0; {
		rest = rest[sc.launchBatch(rest):]
	}
	clear(sc.batch)
	sc.batch = sc.batch[:0]
}

// launchBatch deals with some of the first streams, and returns how many.
func (sc *Scheduler) launchBatch(streams []*Stream) int {
	first := streams[0]
	why := first.purpose(device.PhaseDecode)
	sc.positions, sc.rows = sc.positions[:0], sc.rows[:0]
	for _, st := range streams {
		sc.positions = append(sc.positions, st.session.Len())
	}
	c := sc.model.loaded.PlanBatch(why.Path, sc.positions)
	if c.Rows == 0 { // too large even alone: its own pass can be split
		if err := first.launchRows(why, first.rows); err != nil {
			first.refuse(err)
		}
		return 1
	}
	// A refused allocation is one stream's, not the whole batch's. The others
	// go in the next batch.
	for i, st := range streams[:c.Rows] {
		rows, err := st.session.open(st.purpose(device.PhaseDecode), st.room, sc.positions[i], 1)
		if err != nil {
			streams[0], streams[i] = st, first
			st.refuse(refusal(why, sc.positions[i], 1, err))
			return 1
		}
		sc.rows = append(sc.rows, rows)
	}
	f := sc.spareFlight()
	if err := f.prepare(sc.model, why, c); err != nil {
		first.refuse(refusal(why, sc.positions[0], 1, err))
		return 1
	}
	for i, st := range streams[:c.Rows] {
		f.join(st.session, sc.rows[i], st.rows)
		st.session.recordPath(why, c.Path)
		st.flight = f
	}
	f.start(nil)
	return c.Rows
}

// spareFlight is one of the scheduler's that no stream is waiting for.
func (sc *Scheduler) spareFlight() *flight {
	for _, f := range sc.batches {
		if !slices.ContainsFunc(sc.streams, func(st *Stream) bool { return st.flight == f }) {
			return f
		}
	}
	f := new(flight)
	sc.batches = append(sc.batches, f)
	return f
}

// leave takes a session out of a pass in flight. The last to leave gives it up.
func (f *flight) leave(s *Session) {
	f.members[slices.IndexFunc(f.members, func(m member) bool { return m.session == s })].session = nil
	if !slices.ContainsFunc(f.members, func(m member) bool { return m.session != nil }) {
		f.Release()
	}
}
