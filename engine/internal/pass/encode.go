package pass

import "github.com/sputter/sputter/engine/device"

// A cursor is the next thing to encode. A chain has a step for each row, and any
// other pass has one step for all of its rows.
type cursor struct {
	step, layer int
	// routed means that the layer has stopped at its router, for streamed experts.
	routed bool
}

func (p *Pass) steps() int {
	if p.why.chained() {
		return len(p.ids)
	}
	return 1
}

// encoded reports whether the latest command buffer is the pass's last.
func (p *Pass) encoded() bool { return p.next.step == p.steps() }

// encode fills the next command buffer. This is all that the decode paths change
// about the forward pass: where it is cut, and what feeds it.
func (p *Pass) encode() error {
	if p.next == (cursor{}) {
		p.stamp = p.receipt
	}
	f := &p.forward
	f.Begin(p.cb)
	f.Weights, f.Sequences = p.model.weights, p.sequences
	f.Routing.Buffer, f.Routing.Copies = p.frame.routing, f.Routing.Copies[:0]
	p.selectRows()
	if len(p.adopted) == 0 {
		for more := true; more && !p.encoded(); {
			more = p.encodeLayer()
		}
	} else if err := p.copyAdopted(); err != nil {
		return err
	}
	f.FirstRow = 0
	f.Dispatch(0, &device.Op{Kind: device.Receipt, Dst: p.frame.receiptView(), Word: p.receipt})
	return f.Err()
}

// selectRows points the forward pass at the rows of the next step.
func (p *Pass) selectRows() {
	f, row := &p.forward, p.next.step
	f.Activations, f.Outputs = p.activations(), p.outputs
	if p.why.chained() {
		p.sequences[0].Pos, p.sequences[0].Rows = p.label.Spans[0].Pos+row, 1
		f.FirstRow, f.Activations, f.Outputs = row, f.Activations.Slice(row, 1), 1
	}
}

// encodeLayer encodes the next layer, with the input before the first and the
// picks after the last. It reports whether the command buffer can take more.
func (p *Pass) encodeLayer() bool {
	if p.next.routed {
		p.forward.Resume(p.next.layer, p.receipt)
		p.next.routed = false
	} else {
		if p.next.layer == 0 {
			p.encodeInput()
		}
		if p.next.routed = !p.forward.Layer(p.next.layer); p.next.routed {
			return false
		}
	}
	if p.next.layer++; p.next.layer == p.model.spec.Layers {
		p.encodePicks()
		p.next = cursor{step: p.next.step + 1}
	}
	return !p.why.Path.ByLayer
}

func (p *Pass) encodeInput() {
	f, step := &p.forward, p.next.step
	switch {
	case step > 0:
		p.selectRows()
		p.encodeFeed(p, step-1)
	case p.feeder != nil:
		p.encodeFeed(p.feeder, 0)
	}
	if !p.embedded {
		f.Embed(p.frame.idsView().Slice(step, f.Activations.Hidden.Rows))
	}
}

// encodeFeed makes a pick the id of the next step without waiting for the host.
// The funnel has not seen that pick yet, so the device keeps a bad one away from
// the embedding lookup.
func (p *Pass) encodeFeed(from *Pass, output int) {
	p.forward.Dispatch(0, &device.Op{
		Kind:  device.Feed,
		Dst:   p.frame.idsView().Slice(p.next.step, 1),
		Src:   from.frame.picksView().Slice(output, 1),
		Arg:   from.frame.verdictsView().Slice(output, 1),
		Word:  from.stamp,
		Lanes: device.Range{To: p.model.spec.Vocabulary},
	})
}

func (p *Pass) encodePicks() {
	f, step := &p.forward, p.next.step
	logits, row := p.frame.logitsView().Slice(step, f.Outputs), f.Activations.Hidden.Rows-f.Outputs
	f.Head(logits)
	f.Dispatch(row, &device.Op{Kind: device.Scan, Dst: p.frame.verdictsView().Slice(step, f.Outputs), Src: logits, Word: p.stamp})
	if !p.why.Path.Unfused {
		f.Dispatch(row, &device.Op{Kind: device.Argmax, Dst: p.frame.picksView().Slice(step, f.Outputs), Src: logits})
	}
}
