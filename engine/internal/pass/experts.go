package pass

import (
	"fmt"

	"github.com/sputter/sputter/engine/internal/model"
)

// checkRouting follows a command buffer that completed and ran, with the guards
// of streamed experts.
func (p *Pass) checkRouting() error {
	if err := p.confirmCopies(); err != nil || !p.next.routed {
		return err
	}
	routing := &p.forward.Routing
	if err := routing.ReadChoices(); err != nil {
		return err
	}
	if err := p.auditChoices(); err != nil {
		return err
	}
	// A router with a NaN chooses no expert, and that would index past them all.
	// The device makes such a row NaN, so the funnel refuses it and no other.
	for i, expert := range routing.Choices {
		if expert < 0 || int(expert) >= p.model.spec.Experts {
			routing.Choices[i] = model.NoExpert
		}
	}
	return nil
}

// confirmCopies is the only way for a slot to count as holding an expert. One
// whose copy did not run holds another, and gives fluent, wrong text.
func (p *Pass) confirmCopies() error {
	routing := &p.forward.Routing
	if len(routing.Copies) == 0 {
		return nil
	}
	missed, err := routing.ReadReceipts(p.receipt)
	if err != nil {
		return err
	}
	if missed != nil {
		return fmt.Errorf("%v: the copy of expert %d of layer %d left no receipt: it did not run", p.label, missed.Expert, missed.Layer)
	}
	p.model.weights.Slots.Confirm(routing.Copies)
	return nil
}
