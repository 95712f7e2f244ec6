package pass

import (
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/sample"
)

// Picks are one member's outputs, each of which has been through the funnel.
// They last until the pass is prepared again or released. The zero value has none.
type Picks struct {
	pass    *Pass
	outputs device.Range
	// ids has the token of each of the member's rows, the first at pos.
	ids []int32
	pos int
}

// Len is the number of outputs. They follow the member's last rows.
func (c Picks) Len() int { return c.outputs.Len() }

// ID is the greedy pick of output i.
func (c Picks) ID(i int) int32 { return c.pass.frame.picks[c.outputs.From+i] }

// Position is that of the row which output i follows.
func (c Picks) Position(i int) int { return c.pos + len(c.ids) - c.Len() + i }

// Logits is the row behind output i, valid until the next call.
func (c Picks) Logits(i int) ([]float32, error) { return c.pass.frame.readLogits(c.outputs.From + i) }

// Input is the position of the member's first row, and the token of each.
func (c Picks) Input() (pos int, ids []int32) { return c.pos, c.ids }

// Refuse is the error for an output that the caller can make no token of.
func (c Picks) Refuse(i int, what string) error { return c.pass.badPick(c.outputs.From+i, "row", what) }

// Picks returns a member's outputs if every one passes. A window with one bad
// row gives nothing, since the rows after it were computed from its garbage.
func (p *Pass) Picks(member int) (_ Picks, err error) {
	defer Recover(&err)
	if !p.ran {
		return Picks{}, fmt.Errorf("%v: the pass has not run to its end", p.label)
	}
	outputs := p.outputsOf(member)
	for output := outputs.From; output < outputs.To; output++ {
		if err := p.funnel(output); err != nil {
			p.model.doubtWeights()
			return Picks{}, err
		}
	}
	// In a batch, each member has one row.
	span := p.label.Spans[member]
	ids := p.ids[member:][:span.Rows]
	if p.why.chained() {
		copy(ids[1:], p.frame.picks)
	}
	return Picks{p, outputs, ids, span.Pos}, nil
}

// funnel checks the pick of one output. Every pick on every path goes through it.
func (p *Pass) funnel(output int) error {
	if p.why.Path.Unfused {
		row, err := p.frame.readLogits(output)
		if err != nil {
			return err
		}
		p.frame.picks[output] = sample.Argmax(row)
	}
	pick := p.frame.picks[output]

	// An all-NaN row leaves argmax at its start value, which then crashes the
	// detokenizer.
	if pick == device.Sentinel {
		return p.badPick(output, "sentinel", "no token was picked: the logits are all NaN or -Inf, or argmax did not run")
	}
	// A row that is only partly NaN still yields a plausible pick.
	clean, err := p.rowIsClean(output)
	if err != nil {
		return err
	}
	if !clean {
		return p.badPick(output, "row", "the logits have a NaN or +Inf, or no finite value")
	}
	// Any other wild pick would index past the embedding matrix.
	if !p.model.InVocabulary(pick) {
		return p.badPick(output, "range", fmt.Sprintf("the device picked id %d, outside the vocabulary of %d", pick, p.model.spec.Vocabulary))
	}
	return p.auditOutput(output)
}

// InVocabulary reports whether id is a token's.
func (m *Model) InVocabulary(id int32) bool { return id >= 0 && int(id) < m.spec.Vocabulary }

// rowIsClean trusts only a verdict that names this pass. A scan kernel that is
// a stub leaves zero, and zero must not mean clean.
func (p *Pass) rowIsClean(output int) (bool, error) {
	switch p.frame.verdicts[output] {
	case p.stamp:
		return true, nil
	case -p.stamp:
		return false, nil
	}
	row, err := p.frame.readLogits(output)
	return sample.Clean(row), err
}

// A PickError is a pick that cannot be trusted.
type PickError struct {
	// Reason names the check that refused it, as engine.Reason does.
	Reason string
	text   string
}

func (e *PickError) Error() string { return e.text }

func (p *Pass) badPick(output int, reason, what string) error {
	return &PickError{reason, fmt.Sprintf("%v: %s", p.why.Label(p.spanOf(output).Pos, 1), what)}
}

// outputsOf is the picks and rows of logits that belong to a member.
func (p *Pass) outputsOf(member int) device.Range {
	each := p.outputs / len(p.sequences)
	return device.Range{From: member * each, To: (member + 1) * each}
}

// spanOf is the row that an output's logits came from.
func (p *Pass) spanOf(output int) device.Span {
	member := output * len(p.sequences) / p.outputs
	span := p.label.Spans[member]
	span.Pos += span.Rows - (p.outputsOf(member).To - output)
	span.Rows = 1
	return span
}
