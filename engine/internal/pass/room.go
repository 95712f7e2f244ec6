package pass

import (
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/kv"
	"github.com/sputter/sputter/engine/internal/model"
)

// A Context is the device memory of one sequence of tokens.
type Context struct {
	Table *kv.Table
	// Window is the most positions that it may hold.
	Window int

	rope model.Rope
}

// A Reservation is the room check's word that a context has all that it needs
// for some more positions. It lasts until the context's table is truncated.
type Reservation struct {
	table *kv.Table
	rope  model.Rope
	end   int
}

// A WindowError is a context that would be longer than its window.
type WindowError struct{ Length, Window int }

func (e *WindowError) Error() string {
	return fmt.Sprintf("a context of %d tokens does not fit the window of %d", e.Length, e.Window)
}

// Reserve is the one check before anything is appended to KV. It makes sure of
// the window, the KV pages, the RoPE tables and a way to fit the device's budget
// for n positions from pos. If it fails, the table may have pages past pos.
func (m *Model) Reserve(c *Context, why Purpose, pos, n int) (Reservation, error) {
	end := pos + n
	if end > c.Window {
		return Reservation{}, &WindowError{Length: end, Window: c.Window}
	}
	// Later rows need more than earlier ones, so the last decides.
	if needed := m.workingSet(split, end-1, 1, 1); needed > m.budget {
		return Reservation{}, m.tooLarge(needed)
	}
	if err := c.Table.Reserve(end, why.BufferSpec()); err != nil {
		return Reservation{}, err
	}
	if end > c.rope.Positions() {
		rope, err := m.ropeFor(end, why)
		if err != nil {
			return Reservation{}, err
		}
		c.rope = rope
	}
	return Reservation{c.Table, c.rope, end}, nil
}

// ropeFor grows the RoPE tables to cover n positions. Tables that stay at their
// load-time size are how decode past 4096 came to "succeed" without running.
func (m *Model) ropeFor(n int, why Purpose) (model.Rope, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var err error
	for m.rope.Positions() < n && err == nil {
		m.rope, err = m.file.GrowRope(m.rope, m.config.RopeSegment, m.allocate, why.BufferSpec())
	}
	return m.rope, err
}

// Rows are reserved positions that have been made writable.
type Rows struct {
	sequence model.Sequence
	table    *kv.Table
	owner    device.Owner
}

// Open makes n of the reserved positions writable, from pos.
func (r Reservation) Open(why Purpose, pos, n int) (Rows, error) {
	if pos+n > r.end {
		return Rows{}, fmt.Errorf("position %d has had no room check", pos+n-1)
	}
	if err := r.table.Open(device.Range{From: pos, To: pos + n}, why.BufferSpec()); err != nil {
		return Rows{}, err
	}
	return Rows{model.Sequence{Pos: pos, Rows: n, Cache: r.table, Rope: r.rope}, r.table, why.Owner}, nil
}
