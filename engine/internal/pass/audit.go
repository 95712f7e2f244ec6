package pass

import (
	"context"
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/audit"
	"github.com/sputter/sputter/engine/internal/sample"
)

// checkTwin holds an audit's second command buffer to what the first has passed.
func (p *Pass) checkTwin(ctx context.Context) error {
	if p.model.audit == nil {
		return nil
	}
	if err := device.Await(ctx, audit.Twin(p.cb)); err != nil {
		return err
	}
	for _, receipts := range [...]device.View{p.frame.receiptView(), p.forward.Routing.Receipts()} {
		if receipts.Rows == 0 {
			continue
		}
		if same, err := audit.Agree(receipts); err != nil {
			return err
		} else if !same {
			return fmt.Errorf("%v: one of the audit's two runs reported success, but left no receipt: it did not run", p.label)
		}
	}
	return nil
}

// auditChoices keeps the first run's wrong choice of experts from passing in both.
func (p *Pass) auditChoices() error {
	if p.model.audit == nil {
		return nil
	}
	return audit.VoidChoices(p.forward.Routing.Chosen())
}

// doubtWeights has an audited model upload its weights and experts again. It
// follows any row that is refused, since a corrupt weight may give a NaN too.
func (m *Model) doubtWeights() {
	if m.audit == nil {
		return
	}
	m.audit.Doubt()
	if slots := m.weights.Slots; slots != nil {
		slots.Empty()
	}
}

// auditOutput refuses a row that the second run did not give too, and a pick that
// is not the row's.
func (p *Pass) auditOutput(output int) error {
	if p.model.audit == nil {
		return nil
	}
	where := p.why.Label(p.spanOf(output).Pos, 1)
	same, err := audit.Agree(p.frame.logitsView().Slice(output, 1))
	if err != nil {
		return err
	}
	if !same {
		return fmt.Errorf("%v: %w: the same work gave other logits the second time", where, audit.ErrCorrupt)
	}
	row, err := p.frame.readLogits(output)
	if pick := p.frame.picks[output]; err == nil && pick != sample.Argmax(row) {
		return fmt.Errorf("%v: %w: the device picked id %d, which does not have the greatest logit", where, audit.ErrCorrupt, pick)
	}
	return err
}
