package cpu

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/sputter/sputter/engine/cpu/internal/arena"
	"github.com/sputter/sputter/engine/cpu/internal/host"
	"github.com/sputter/sputter/engine/cpu/internal/matmul"
	"github.com/sputter/sputter/engine/device"
)

// A buffer's data is the caller's weights, a block of the arena or of a kit, or Go memory.
type buffer struct {
	owner    *processor
	data     []byte
	released atomic.Bool
	// block holds a KV page, or the packed form of a matrix.
	block  arena.Block
	role   device.Role
	matrix device.Shape
	// packed says that block is packed, and constant that no op may write to it.
	packed, constant bool

	// The rest is for a [Memo]. digest is 0 until it is needed, and after a write.
	mapped bool
	// private says that ops write to it, and the host cannot.
	private bool
	digest  uint64
	number  int
}

func (p *processor) NewBuffer(spec device.BufferSpec) (device.Buffer, error) {
	p.mapped.RLock()
	defer p.mapped.RUnlock()
	switch {
	case p.closed.Load():
		return nil, errClosed
	case spec.Size <= 0:
		return nil, fmt.Errorf("cannot allocate a %s buffer of %d bytes", spec.Role, spec.Size)
	case spec.Data != nil && len(spec.Data) != spec.Size:
		return nil, fmt.Errorf("a %s buffer of %d bytes has %d bytes of data", spec.Role, spec.Size, len(spec.Data))
	case spec.Matrix != device.Shape{} && !fits(&spec):
		return nil, fmt.Errorf("a %v matrix does not match its %d bytes of data", spec.Matrix, len(spec.Data))
	case spec.Data == nil && int64(spec.Size) > host.Memory():
		// Go would end the process rather than refuse.
		return nil, fmt.Errorf("a %s buffer of %d bytes is larger than physical memory: %w",
			spec.Role, spec.Size, device.ErrOutOfMemory)
	}
	b := &buffer{owner: p, role: spec.Role, matrix: spec.Matrix, constant: spec.Role == device.RoleWeights}
	if err := b.back(&spec); err != nil {
		return nil, fmt.Errorf("a %s buffer of %d bytes: %w (%w)", spec.Role, spec.Size, device.ErrOutOfMemory, err)
	}
	p.allocated.Add(int64(spec.Size))
	return b, nil
}

// back gives b its memory.
func (b *buffer) back(spec *device.BufferSpec) error {
	p := b.owner
	packedSize := matmul.PackedSize(p.set, spec.Matrix, spec.Stack)
	b.packed = packedSize > 0
	switch {
	case (spec.Role == device.RoleWeights || spec.Role == device.RoleExpert) && spec.Data != nil:
		b.data, b.constant, b.mapped = spec.Data, true, spec.Mapped
		if b.packed && b.mapped && p.memo != nil {
			var err error
			b.block.Bytes, err = p.memo.pack(p, spec, packedSize)
			return err
		}
		if b.packed {
			if err := p.allocate(&b.block, packedSize); err != nil {
				return err
			}
			matmul.Pack(b.block.Bytes, p.set, spec.Matrix, spec.Data, p.threads)
		}
		return nil
	case spec.Role == device.RoleKV || spec.Role == device.RoleExpert:
		if err := p.allocate(&b.block, max(spec.Size, packedSize)); err != nil {
			return err
		}
		b.data, b.private = b.block.Bytes[:spec.Size], true
		if spec.Role == device.RoleKV && spec.Data == nil {
			b.digest = uint64(spec.Size) // stands for so many zeros
		}
	default:
		if b.data = p.borrow(spec.Size); b.data == nil {
			b.data = make([]byte, spec.Size)
		}
	}
	copy(b.data, spec.Data)
	return nil
}

func (p *processor) allocate(block *arena.Block, size int) error {
	if block.Bytes = p.borrow(size); block.Bytes != nil {
		return nil
	}
	return p.arena.Allocate(block, size, p.allocated.Load())
}

// borrow returns zeros from the device's kit, or nil.
func (p *processor) borrow(size int) []byte {
	if p.kit == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.kit.take(size)
}

func fits(spec *device.BufferSpec) bool {
	matrix, slots := spec.Matrix, spec.Role == device.RoleExpert
	lanes, _ := matrix.Type.Block()
	return lanes > 0 && matrix.Cols > 0 && matrix.Cols%lanes == 0 && matrix.Size() == spec.Size &&
		(spec.Data != nil || slots) && (!slots || spec.Stack > 0 && matrix.Rows%spec.Stack == 0)
}

func (b *buffer) Size() int { return len(b.data) }

func (b *buffer) Write(offset int, p []byte) error {
	part, err := b.reach(offset, len(p))
	copy(part, p)
	return err
}

func (b *buffer) Read(offset int, p []byte) error {
	part, err := b.reach(offset, len(p))
	copy(p, part)
	return err
}

func (b *buffer) Inspect(offset int, p []byte) error { return b.Read(offset, p) }

// reach returns n bytes for the host to read or write.
func (b *buffer) reach(offset, n int) ([]byte, error) {
	switch {
	case b.released.Load():
		return nil, errors.New("the buffer has been released")
	case b.owner.memo != nil && b.owner.closed.Load():
		return nil, errClosed // its memory is the next device's
	case b.role == device.RoleWeights || b.role == device.RoleKV || b.role == device.RoleExpert:
		return nil, fmt.Errorf("the host cannot reach a %s buffer", b.role)
	case offset < 0 || offset > len(b.data)-n:
		return nil, fmt.Errorf("%d bytes at offset %d are outside a buffer of %d bytes", n, offset, len(b.data))
	}
	return b.data[offset : offset+n], nil
}

func (b *buffer) Release() {
	if b.released.CompareAndSwap(false, true) {
		b.owner.allocated.Add(-int64(len(b.data)))
		b.block.Release()
	}
}
