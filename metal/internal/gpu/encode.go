package gpu

import (
	"encoding/binary"
	"unsafe"

	"github.com/sputter/sputter/metal/internal/mtl"
)

// The buffer slots, the same in every kernel.
const (
	slotArgs   = 0
	slotHalted = 1
	slotViews  = 2 // and the next three, in the order of [device.Op.Views]
	slotPages  = 6
	slotOpen   = 7
)

const addressSize = 8

// unread is for a slot that a kernel declares and will not read: Metal wants it bound.
var unread = make([]byte, addressSize)

// A ledger is a command buffer's own memory: the word by which a kernel halts
// it, and then the page tables of its launches.
type ledger struct {
	metal mtl.Buffer
	bytes []byte
}

// newLedger returns a ledger with room for the page tables of launches.
func (g *gpu) newLedger(launches []launch) (ledger, error) {
	size := addressSize
	for i := range launches {
		size += addressSize * (len(launches[i].pages) + len(launches[i].open))
	}
	metal, err := g.allocate(size)
	if err != nil {
		return ledger{}, err
	}
	bytes := metal.Contents(size)[:addressSize]
	clear(bytes)
	return ledger{metal, bytes}, nil
}

func (l *ledger) halted() bool { return binary.LittleEndian.Uint32(l.bytes) != 0 }

// bindPages writes a page table, and makes its pages resident. That also tells
// Metal of the hazards between dispatches, which it cannot see in an address.
func (l *ledger) bindPages(e mtl.Encoder, slot int, pages []*buffer, usage mtl.Usage) {
	e.SetBuffer(slot, l.metal, len(l.bytes))
	resources := make([]mtl.Buffer, len(pages))
	for i, page := range pages {
		resources[i] = page.metal
		l.bytes = binary.LittleEndian.AppendUint64(l.bytes, page.gpuAddress())
	}
	e.UseResources(resources, usage)
}

func (g *gpu) encode(e mtl.Encoder, launches []launch, book *ledger) {
	e.SetBuffer(slotHalted, book.metal, 0)
	// Attention declares the slot in every KV mode, and reads it only in kivi.
	e.SetBytes(slotOpen, unread)
	for i := range launches {
		l := &launches[i]
		e.SetPipeline(g.pipelines[l.kernel])
		e.SetBytes(slotArgs, unsafe.Slice((*byte)(unsafe.Pointer(&l.args)), unsafe.Sizeof(l.args)))
		for v, view := range l.views {
			if view.buffer != nil {
				e.SetBuffer(slotViews+v, view.buffer.metal, view.buffer.start+view.offset)
			} else if view.size > 0 || v == viewAddend && l.kernel == opMatMul {
				e.SetBytes(slotViews+v, unread)
			}
		}
		if l.pages != nil {
			usage := mtl.UsageRead
			if l.kernel != opAttention {
				usage |= mtl.UsageWrite
			}
			book.bindPages(e, slotPages, l.pages, usage)
		}
		if l.open != nil {
			book.bindPages(e, slotOpen, l.open, mtl.UsageRead)
		}
		e.Dispatch(size(l.groups), size(grid{l.threads, 1, 1}))
	}
}

func size(g grid) mtl.Size { return mtl.Size{Width: uint(g[0]), Height: uint(g[1]), Depth: uint(g[2])} }
