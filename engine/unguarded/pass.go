package unguarded

import (
	"cmp"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/model"
	"github.com/sputter/sputter/engine/internal/sample"
)

// A pass is one run of the model. It works in the buffers of its first session,
// whose result buffer holds, in 4-byte words:
//
//	a pick an output, and one spare | an id a row | logits
type pass struct {
	label device.Label
	// sessions share ids equally. Vectors, if any, stand for the ids.
	sessions []*Session
	ids      []int32
	vectors  []float32
	// after is the pass whose pick is this one's id, on the pipelined path. The
	// two take turns at slot 0 and the spare.
	after *pass
	slot  int

	// open is the command buffer being encoded, and cb the last one committed.
	open, cb device.CommandBuffer
}

func (s *Session) newPass(phase device.Phase, ids []int32) *pass {
	return &pass{label: device.Label{Phase: phase, Path: s.path}, sessions: []*Session{s}, ids: ids}
}

func (p *pass) run() error {
	defer p.wait()
	return p.commit()
}

// wait waits for the last command buffer, and takes its end for success.
func (p *pass) wait() {
	if cb := p.cb; cb != nil {
		p.cb = nil
		defer cb.Release()
		cb.WaitUntilCompleted() // cb-unchecked: this is the bug that the control exists to have
	}
}

// commit appends the rows to their sessions, and queues the work.
func (p *pass) commit() error {
	host, rows := p.sessions[0], len(p.ids)/len(p.sessions)
	m, f := host.model, &host.forward
	f.Sequences = f.Sequences[:0]
	for _, s := range p.sessions {
		pos := len(s.tokens)
		if err := s.table.Reserve(min(pos+rows, s.window), p.spec(s)); err != nil {
			return err
		}
		if err := s.table.Open(device.Range{From: pos, To: pos + rows}, p.spec(s)); err != nil {
			return err
		}
		p.label.Spans = append(p.label.Spans, device.Span{Owner: s.owner, Pos: pos, Rows: rows})
		f.Sequences = append(f.Sequences, model.Sequence{Pos: pos, Rows: rows, Cache: s.table, Rope: m.rope})
	}
	if err := p.writeInput(); err != nil {
		return err
	}
	if err := p.encode(); err != nil {
		return err
	}
	for i, s := range p.sessions {
		s.tokens = append(s.tokens, p.ids[i*rows:][:rows]...)
	}
	return nil
}

func (p *pass) writeInput() error {
	host := p.sessions[0]
	weights, logits := host.model.weights, p.logitsView()
	if err := p.fit(&host.scratch, device.RoleScratch, weights.ScratchSize(len(p.ids))); err != nil {
		return err
	}
	if err := p.fit(&host.result, device.RoleResult, logits.Offset+logits.Size()); err != nil {
		return err
	}
	if size := weights.RoutingSize(len(p.ids)); size > 0 {
		if err := p.fit(&host.forward.Routing.Buffer, device.RoleResult, size); err != nil {
			return err
		}
	}
	switch {
	case p.after != nil:
		return nil
	case len(p.vectors) > 0:
		return host.scratch.Write(weights.Activations(host.scratch, len(p.ids)).Hidden.Offset, model.Bytes(p.vectors))
	default:
		return host.result.Write(p.idsView().Offset, model.Bytes(p.ids))
	}
}

// fit replaces a buffer that is too small. One that fits keeps its old contents.
func (p *pass) fit(buffer *device.Buffer, role device.Role, size int) error {
	if *buffer != nil && (*buffer).Size() >= size {
		return nil
	}
	release(buffer)
	spec := p.spec(p.sessions[0])
	spec.Role, spec.Size = role, size
	fresh, err := p.sessions[0].model.device.NewBuffer(spec)
	if err != nil {
		return err
	}
	if *buffer = fresh; role == device.RoleResult {
		return fresh.Write(0, make([]byte, size)) // as Metal zeroes a new buffer
	}
	return nil
}

// encode commits the command buffers of the pass.
func (p *pass) encode() error {
	host := p.sessions[0]
	if host.model.weights.Slots != nil {
		host.model.streaming.Lock()
		defer host.model.streaming.Unlock()
	}
	defer func() {
		if p.open != nil {
			p.open.Release()
			p.open = nil
		}
	}()
	if err := p.begin(); err != nil {
		return err
	}
	f, all := &host.forward, host.model.weights.Activations(host.scratch, len(p.ids))
	f.Weights, f.Activations, f.Outputs = host.model.weights, all, p.outputs()
	ids := p.idsView()
	if p.after != nil {
		ids = p.after.picksView()
	}
	if p.label.Path != device.PathChain || p.label.Phase != device.PhaseDecode {
		if err := p.encodeRows(ids, 0); err != nil {
			return err
		}
		return p.submit()
	}
	for row := range p.ids {
		f.Sequences[0].Pos, f.Sequences[0].Rows = p.label.Spans[0].Pos+row, 1
		f.FirstRow, f.Activations, f.Outputs = row, all.Slice(row, 1), 1
		if err := p.encodeRows(ids.Slice(0, 1), row); err != nil {
			return err
		}
		ids = p.picksView().Slice(row, 1)
	}
	return p.submit()
}

// encodeRows encodes the lookup of ids, the layers, and the outputs from the one given.
func (p *pass) encodeRows(ids device.View, output int) error {
	host := p.sessions[0]
	f := &host.forward
	if len(p.vectors) == 0 {
		f.Embed(ids)
	}
	for layer := range host.model.file.Spec().Layers {
		if layer > 0 && p.label.Path == device.PathSplit {
			if err := p.cut(); err != nil {
				return err
			}
		}
		if !f.Layer(layer) {
			if err := p.stream(layer); err != nil {
				return err
			}
		}
	}
	logits := p.logitsView().Slice(output, f.Outputs)
	f.Head(logits)
	if p.label.Path != device.PathComposed {
		f.Dispatch(ids.Rows-f.Outputs, &device.Op{Kind: device.Argmax, Dst: p.picksView().Slice(output, f.Outputs), Src: logits})
	}
	return nil
}

// stream fetches whatever experts the router's output names, and takes a slot to
// hold its expert as soon as the copy is encoded.
func (p *pass) stream(layer int) error {
	f := &p.sessions[0].forward
	if err := p.cut(); err != nil {
		return err
	}
	p.wait()
	if err := f.Routing.ReadChoices(); err != nil {
		return err
	}
	f.Resume(layer, 0)
	f.Weights.Slots.Confirm(f.Routing.Copies)
	return nil
}

func (p *pass) begin() (err error) {
	host := p.sessions[0]
	if p.open, err = host.model.device.NewCommandBuffer(p.label); err != nil {
		return err
	}
	host.forward.Begin(p.open)
	return nil
}

// submit commits the open command buffer. The queue is in order, so it lets go
// of the one before without a look.
func (p *pass) submit() error {
	if err := p.sessions[0].forward.Err(); err != nil {
		return err
	}
	p.open.Commit()
	if p.cb != nil {
		p.cb.Release()
	}
	p.cb, p.open = p.open, nil
	return nil
}

// cut goes on in a new command buffer.
func (p *pass) cut() error {
	f := &p.sessions[0].forward
	row := f.FirstRow
	err := p.submit()
	if err == nil {
		err = p.begin()
	}
	f.FirstRow = row
	return err
}

// picks is the greedy pick of each output.
func (p *pass) picks() (picks []int32, err error) {
	picks = make([]int32, p.outputs())
	for i := range picks {
		var failed error
		picks[i], failed = p.pick(i, &sample.Sampler{})
		err = cmp.Or(err, failed)
	}
	return picks, err
}

// pick is the token of an output, whatever its row holds.
func (p *pass) pick(output int, sampler *sample.Sampler) (int32, error) {
	if sampler.Greedy() && p.label.Path != device.PathComposed {
		view, pick := p.picksView().Slice(output, 1), make([]int32, 1)
		err := view.Buffer.Read(view.Offset, model.Bytes(pick))
		return pick[0], err
	}
	view := p.logitsView().Slice(output, 1)
	row := make([]float32, view.Cols)
	if err := view.Buffer.Read(view.Offset, model.Bytes(row)); err != nil {
		return 0, err
	}
	each := p.outputs() / len(p.sessions)
	span := p.label.Spans[output/each]
	sampler.Alter(row)
	return sampler.Draw(row, span.Pos+span.Rows-each+output%each), nil
}

func (p *pass) outputs() int {
	if p.label.Phase == device.PhasePrefill {
		return 1
	}
	return len(p.ids)
}

func (p *pass) picksView() device.View { return p.words(p.slot, p.outputs()) }
func (p *pass) idsView() device.View   { return p.words(p.outputs()+1, len(p.ids)) }

func (p *pass) logitsView() device.View {
	view := p.words(p.outputs()+1+len(p.ids), p.outputs())
	view.Type, view.Cols = device.F32, p.sessions[0].model.file.Spec().Vocabulary
	return view
}

func (p *pass) words(from, n int) device.View {
	return device.View{Buffer: p.sessions[0].result, Offset: 4 * from, Shape: device.Shape{Type: device.I32, Rows: n, Cols: 1}}
}

func (p *pass) spec(s *Session) device.BufferSpec {
	return device.BufferSpec{Layer: device.NoLayer, Phase: p.label.Phase, Path: p.label.Path, Owner: s.owner}
}

func release(buffer *device.Buffer) {
	if *buffer != nil {
		(*buffer).Release()
		*buffer = nil
	}
}
