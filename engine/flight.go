package engine

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/pass"
)

// A flight is a pass, and the sessions whose rows it carries.
type flight struct {
	pass.Pass
	members []member
	// stale means that it ended in [pass.ErrStale].
	stale bool
}

type member struct {
	session *Session // nil once it has left
	picks   pass.Picks
}

// admit makes room for a prompt, takes what it can from the cache, and returns
// the rest. That is at least the last token, whose logits nobody has kept.
func (s *Session) admit(why pass.Purpose, tokens []int32) (pass.Reservation, []int32, error) {
	adopted := 0
	if !s.private {
		adopted = s.memory.Table.Adopt(len(s.tokens), tokens[:len(tokens)-1])
	}
	room, err := s.reserve(why, len(tokens))
	if err != nil {
		return room, nil, err
	}
	s.begin()
	s.promptEnd = len(s.tokens) + len(tokens)
	s.tokens = append(s.tokens, tokens[:adopted]...)
	return room, tokens[adopted:], nil
}

// reserve asks the room check for n more positions. A refusal leaves the session
// as it was.
func (s *Session) reserve(why pass.Purpose, n int) (pass.Reservation, error) {
	pos := len(s.tokens)
	room, err := s.model.loaded.Reserve(&s.memory, why, pos, n)
	if err != nil {
		if s.stream == nil || s.stream.flight == nil {
			s.memory.Table.Truncate(pos)
		}
		return room, refusal(why, pos, n, err)
	}
	// Grow a page at a time, so that decoding inside a page allocates nothing.
	s.tokens = slices.Grow(s.tokens, n+leftInPage(pos+n))
	return room, nil
}

// leftInPage is how many more positions the pages of a context can hold.
func leftInPage(length int) int {
	return (device.PagePositions - length%device.PagePositions) % device.PagePositions
}

// begin commits what the session holds, once there is room for an append.
func (s *Session) begin() {
	s.last = pass.Picks{}
	s.advanceMark()
}

// launch starts f on as much of in as fits. An error is a refusal: a fault in
// the work itself poisons the session instead.
func (s *Session) launch(f *flight, why pass.Purpose, room pass.Reservation, in input) error {
	pos := len(s.tokens)
	// The caller of Verify needs every row's pick from one pass.
	c, err := s.model.loaded.Plan(why, pos, len(in.ids), why.Phase != device.PhaseVerify || s.stream != nil)
	if err == nil {
		err = s.occupy(f, why, room, c, pos, in.ids)
	}
	if err != nil {
		return refusal(why, pos, len(in.ids), err)
	}
	s.recordPath(why, c.Path)
	f.start(in.vectors[:c.Rows*len(in.vectors)/len(in.ids)])
	return nil
}

// occupy makes f a pass of this session alone.
func (s *Session) occupy(f *flight, why pass.Purpose, room pass.Reservation, c pass.Cut, pos int, ids []int32) error {
	rows, err := s.open(why, room, pos, c.Rows)
	if err != nil {
		return err
	}
	if err := f.prepare(s.model, why, c); err != nil {
		return err
	}
	f.join(s, rows, ids)
	return nil
}

func (s *Session) open(why pass.Purpose, room pass.Reservation, pos, n int) (pass.Rows, error) {
	s.seal()
	return room.Open(why, pos, n)
}

// recordPath notes the path that a pass was launched on.
func (s *Session) recordPath(why pass.Purpose, path *pass.Path) {
	reason := ""
	if st := s.stream; st != nil {
		st.path, reason = path, st.reason
	}
	if path != why.Path {
		reason = "all layers at once would not fit the memory budget"
	}
	if why.Phase != device.PhaseLoad {
		s.logPath(path.Name, reason)
	}
}

func (f *flight) prepare(m *Model, why pass.Purpose, c pass.Cut) error {
	f.members, f.stale = f.members[:0], false
	return f.Prepare(m.loaded, why, c)
}

func (f *flight) join(s *Session, rows pass.Rows, ids []int32) {
	f.members = append(f.members, member{session: s})
	f.Join(rows, ids)
}

func (f *flight) start(vectors []float32) {
	if err := f.Start(vectors); err != nil {
		f.fail(err)
	}
}
