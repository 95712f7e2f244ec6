package pass

import (
	"errors"
	"fmt"

	"github.com/sputter/sputter/engine/device"
)

// maxBatch is the most sequences in one pass.
const maxBatch = 64

// split is the path that needs the least memory.
var split = PathNamed(device.PathSplit)

// A Cut is how much of some work goes into the next pass, and on which path.
type Cut struct {
	Path          *Path
	Rows, outputs int
	// slack is what the budget has to spare, in bytes.
	slack int64
}

// Plan fits up to want rows from pos into the device's budget: first with fewer
// rows, if they are divisible, then with a command buffer for each layer. The
// room check has made sure that one row fits.
func (m *Model) Plan(why Purpose, pos, want int, divisible bool) (Cut, error) {
	if why.Phase == device.PhasePrefill {
		want = min(want, m.config.Chunk)
	}
	// Sliding layers take pages as a pass needs them, so a shorter one needs fewer.
	for divisible && want > 1 && !m.Pool.CanHold(pos, want) {
		want /= 2
	}
	var needed int64
	for _, path := range [...]*Path{why.Path, split} {
		for rows := want; rows == want || divisible && rows > 0; rows /= 2 {
			// Each row of a chain needs the pick of the one before, which only
			// the chain path feeds to it.
			if !path.Chained && why.chained() {
				rows = 1
			}
			outputs := rows
			if why.Phase == device.PhasePrefill {
				outputs = 1
			}
			if needed = m.workingSet(path, pos, rows, outputs); needed <= m.budget {
				return Cut{path, rows, outputs, m.budget - needed}, nil
			}
		}
	}
	return Cut{}, m.tooLarge(needed)
}

// PlanBatch takes a row for each of the first positions, as far as they fit the
// budget together. That may be none.
func (m *Model) PlanBatch(path *Path, positions []int) Cut {
	c, own := Cut{Path: path}, int64(0)
	for i, pos := range positions[:min(len(positions), maxBatch)] {
		own += m.ownSet(path, pos, 1)
		slack := m.budget - own - m.sharedSet(path, i+1, i+1)
		if slack < 0 {
			break
		}
		c.Rows, c.outputs, c.slack = i+1, i+1, slack
	}
	return c
}

// PlanAhead is the cut of one row at pos that is fed from p on the device. It
// reports false if that does not fit, or p has yet to commit its last command
// buffer.
func (p *Pass) PlanAhead(pos int) (Cut, bool) {
	if !p.why.Path.Ahead || p.why.Phase != device.PhaseDecode || !p.encoded() || p.frame.result == nil {
		return Cut{}, false
	}
	slack := p.model.budget - p.model.workingSet(p.why.Path, pos, 1, 1) - int64(p.frame.result.Size())
	return Cut{p.why.Path, 1, 1, slack}, slack >= 0
}

// ErrTooLarge matches work that no cut can fit into the budget.
var ErrTooLarge = errors.New("too large for the memory budget, even a layer at a time")

func (m *Model) tooLarge(needed int64) error {
	return fmt.Errorf("%w: %d bytes needed, %d bytes available", ErrTooLarge, needed, m.budget)
}

// workingSet is the most bytes that a command buffer of a pass binds.
func (m *Model) workingSet(path *Path, pos, rows, outputs int) int64 {
	return m.sharedSet(path, rows, outputs) + m.ownSet(path, pos, rows)
}

// sharedSet is the part of a working set that the sequences in a batch share.
func (m *Model) sharedSet(path *Path, rows, outputs int) int64 {
	frame := int64(m.weights.ScratchSize(rows) + m.weights.RoutingSize(rows) + m.resultSize(rows, outputs))
	if path.ByLayer {
		return frame + m.weights.SplitSize()
	}
	return frame + m.weights.Size()
}

// ownSet is a sequence's part of a working set: its KV and its RoPE segments.
func (m *Model) ownSet(path *Path, pos, rows int) int64 {
	size, largest := m.Pool.Bound(pos, rows)
	if path.ByLayer {
		size = largest
	}
	return size + m.file.RopeSize(m.config.RopeSegment, pos, rows)
}
