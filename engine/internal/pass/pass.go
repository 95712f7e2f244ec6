package pass

import (
	"context"
	"errors"
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/model"
)

// A Pass is one run of the model over some rows, in one command buffer or in
// several in turn. Its life is Prepare, Join for each member, Start, Wait, and
// then Picks for each member. It is reused, so as not to allocate, and the zero
// Pass is ready. One goroutine at a time may use it.
type Pass struct {
	model *Model
	why   Purpose
	frame frame

	// The label has a span, and sequences an entry, for each member.
	label     device.Label
	sequences []model.Sequence
	// ids has the token of each row. A row that the device feeds gets its own
	// once the pick before it has been through the funnel.
	ids     []int32
	outputs int
	// embedded means that the rows were given as vectors.
	embedded bool
	// feeder is the pass whose pick is this one's first row, if any.
	feeder *Pass
	// adopted is the KV from the prompt cache that an audit has yet to compare.
	adopted []device.Buffer

	forward model.Forward
	next    cursor
	cb      device.CommandBuffer // nil unless in flight
	// receipt is that of the latest command buffer, and stamp that of the first,
	// which marks the verdicts of the whole pass.
	receipt, stamp int32
	// ran means that every command buffer has completed and left its receipt.
	ran bool
}

// Prepare empties the pass, and sizes it for a cut.
func (p *Pass) Prepare(m *Model, why Purpose, c Cut) error {
	p.model, p.why = m, Purpose{why.Phase, c.Path, why.Owner}
	p.label = device.Label{Phase: why.Phase, Path: c.Path.Name, Spans: p.label.Spans[:0], Timeout: m.config.Timeout}
	p.sequences, p.ids = p.sequences[:0], p.ids[:0]
	p.outputs, p.feeder, p.adopted, p.next, p.ran = c.outputs, nil, nil, cursor{}, false
	return p.frame.fit(m, why, c)
}

// Join adds a member, whose rows take the first of ids.
func (p *Pass) Join(rows Rows, ids []int32) {
	seq := rows.sequence
	p.label.Spans = append(p.label.Spans, device.Span{Owner: rows.owner, Pos: seq.Pos, Rows: seq.Rows})
	p.sequences = append(p.sequences, seq)
	p.ids = append(p.ids, ids[:seq.Rows]...)
	if p.model.audit != nil {
		p.adopted = append(p.adopted, rows.table.TakeAdopted()...)
	}
}

// FeedFrom has the device take the id of the first row from the pick of a pass
// that is still in flight.
func (p *Pass) FeedFrom(feeder *Pass) { p.feeder = feeder }

// Fed tells the pass what that pick was, once it has been through the funnel.
func (p *Pass) Fed(from Picks) { p.ids[0] = from.ID(0) }

// Span is a member's rows.
func (p *Pass) Span(member int) device.Span { return p.label.Spans[member] }

// Start commits the first command buffer, on vectors if there are any. An error
// from it or from Wait is a fault of every member, unless it is [ErrStale].
func (p *Pass) Start(vectors []float32) error {
	p.embedded = len(vectors) > 0
	if err := p.write(vectors); err != nil {
		return p.fail(err)
	}
	if err := p.submit(); err != nil {
		return p.fail(err)
	}
	return nil
}

func (p *Pass) write(vectors []float32) (err error) {
	defer Recover(&err)
	if err := p.frame.clear(); err != nil {
		return err
	}
	if p.embedded {
		return p.frame.scratch.Write(p.activations().Hidden.Offset, model.Bytes(vectors))
	}
	return p.frame.result.Write(p.frame.idsView().Offset, model.Bytes(p.ids))
}

func (p *Pass) activations() model.Activations {
	return p.model.weights.Activations(p.frame.scratch, len(p.ids))
}

// submit encodes and commits the next command buffer.
func (p *Pass) submit() (err error) {
	defer Recover(&err)
	p.releaseCommandBuffer()
	cb, err := p.model.device.NewCommandBuffer(p.label)
	if err != nil {
		return fmt.Errorf("%v: %w", p.label, err)
	}
	p.cb, p.receipt = cb, p.model.newReceipt()
	if slots := p.model.weights.Slots; slots != nil {
		slots.Lock()
		defer slots.Unlock()
	}
	if err := p.encode(); err != nil {
		return fmt.Errorf("%v: %w", p.label, err)
	}
	cb.Commit()
	return nil
}

// InFlight reports whether the pass has started, and has not been seen to end.
func (p *Pass) InFlight() bool { return p.cb != nil }

// Wait runs the pass to its end. If ctx is done first, it returns ctx.Err() with
// the pass still in flight, and may be called again.
func (p *Pass) Wait(ctx context.Context) error {
	for p.InFlight() {
		err := p.check(ctx)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return err
		}
		if p.model.config.Debug != nil {
			p.debug(err)
		}
		if err == nil {
			err = p.proceed()
		}
		if err != nil {
			return p.fail(err)
		}
	}
	return nil
}

// check returns nil only if the command buffer in flight completed and ran.
func (p *Pass) check(ctx context.Context) (err error) {
	defer Recover(&err)
	if err := device.Await(ctx, p.cb); err != nil {
		return err
	}
	if err := p.frame.readHeader(); err != nil {
		return err
	}
	// Completed is only the driver's word. The last dispatch is the work's own.
	if p.frame.receipt() != p.receipt {
		return fmt.Errorf("%v: the command buffer reported success, but left no receipt: it did not run", p.label)
	}
	if err := p.checkTwin(ctx); err != nil {
		return err
	}
	if len(p.adopted) > 0 {
		return p.compareAdopted()
	}
	return p.checkRouting()
}

// proceed follows a good command buffer with the next, if there is one.
func (p *Pass) proceed() (err error) {
	if !p.encoded() {
		return p.submit()
	}
	defer Recover(&err)
	p.releaseCommandBuffer()
	p.ran = true
	return nil
}

// fail gives up the pass's buffers, since its command buffer may be in any state.
func (p *Pass) fail(err error) error {
	p.Release()
	return err
}

// Release gives up the work in flight, if any, and the pass's buffers.
func (p *Pass) Release() {
	p.ran = false
	p.releaseCommandBuffer()
	p.frame.release()
}

func (p *Pass) releaseCommandBuffer() {
	if cb := p.cb; cb != nil {
		p.cb = nil
		cb.Release()
	}
}
