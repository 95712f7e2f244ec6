package pass

import (
	"errors"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/audit"
)

// A flipped bit of KV may change no row of the request that it strikes, and so
// reach the prompt cache. An audited pass therefore starts by comparing the two
// copies of each page that has just come from there. The host cannot read KV, so
// command buffers of their own copy it out, a part at a time.

// ErrStale is a pass that found cached KV to be corrupt before it used any. Nothing
// of the request is lost: it can start again without those pages.
var ErrStale = errors.New("the audit's two copies of a cached page differ")

// nextAdopted is where the next part goes, with a row for each buffer.
func (p *Pass) nextAdopted() device.View {
	const partSize = 8 << 20
	size := p.adopted[0].Size()
	rows := min(len(p.adopted), max(1, int(min(partSize, p.model.budget/4))/size))
	return device.View{Buffer: p.frame.pages, Shape: device.Shape{Type: device.I32, Rows: rows, Cols: size / 4}}
}

func (p *Pass) copyAdopted() error {
	part, spec := p.nextAdopted(), p.why.BufferSpec()
	spec.Role, spec.Size = device.RoleResult, part.Size()
	if err := p.model.resize(&p.frame.pages, spec, 0); err != nil {
		return err
	}
	part.Buffer = p.frame.pages
	for i := range part.Rows {
		row := part.Slice(i, 1)
		p.forward.Dispatch(0, &device.Op{Kind: device.Xor, Dst: row, Src: device.View{Buffer: p.adopted[i], Shape: row.Shape}})
	}
	return nil
}

func (p *Pass) compareAdopted() error {
	part := p.nextAdopted()
	if same, err := audit.Agree(part); err != nil {
		return err
	} else if !same {
		return ErrStale
	}
	if p.adopted = p.adopted[part.Rows:]; len(p.adopted) == 0 {
		p.frame.pages.Release()
		p.frame.pages = nil
	}
	return nil
}
