package gpu

import (
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// inPlace lists the inputs that a kernel can read through Dst.
var inPlace = map[device.Kind][]int{
	device.Norm:   {viewSrc},
	device.MatMul: {viewAddend},
	device.Add:    {viewSrc, viewAddend},
	device.SwiGLU: {viewSrc},
	device.GeGLU:  {viewSrc},
	device.Xor:    {viewSrc},
	device.Scale:  {viewSrc},
}

// separate leaves no two views of l overlapping, which the shading language
// forbids (section 5.2). An input that is Dst is read through Dst. Any other
// overlap, of which a forward pass has none, costs a copy.
func (c *commandBuffer) separate(kind device.Kind, l *launch) error {
	for v := viewSrc; v < len(l.views); v++ {
		view := &l.views[v]
		switch {
		case !slices.ContainsFunc(l.views[:v], view.overlaps):
		case *view == l.views[viewDst] && slices.Contains(inPlace[kind], v):
			l.args.inPlace |= 1 << v
			*view = binding{size: view.size}
		default:
			if err := c.copyApart(view); err != nil {
				return failure(device.CodeOutOfMemory, err.Error())
			}
		}
	}
	return nil
}

func (b binding) overlaps(other binding) bool {
	return b.buffer != nil && b.buffer == other.buffer &&
		b.offset < other.offset+other.size && other.offset < b.offset+b.size
}

// copyApart moves a view to a temporary buffer.
func (c *commandBuffer) copyApart(view *binding) error {
	words := ceilDiv(view.size, wordSize)
	apart, err := c.temporary(device.BufferSpec{Role: device.RoleScratch, Size: words * wordSize})
	if err != nil {
		return err
	}
	l := launch{args: args{rows: 1, cols: uint32(words)}}
	l.views[viewDst], l.views[viewSrc] = binding{apart, 0, view.size}, *view
	c.launches = append(c.launches, l.onCells(opCopy, words)...)
	*view = l.views[viewDst]
	return nil
}
