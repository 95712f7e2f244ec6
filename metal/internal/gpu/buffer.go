package gpu

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/metal/internal/mtl"
)

const (
	wordSize = 4
	// shareFrom is the size below which weights are copied. Sharing maps whole
	// pages into the GPU, which costs more than a small copy does.
	shareFrom = 128 << 10
)

// A buffer keeps its memory until it has been released, and every command
// buffer that bound it has ended. Metal would see to that for buffers in slots,
// but not for KV pages, which kernels reach by address.
type buffer struct {
	owner *gpu
	role  device.Role
	size  int
	// constant means that no op may write to it.
	constant bool

	metal   mtl.Buffer
	start   int // of the contents within metal
	address uint64
	bytes   []byte // for shared weights, this keeps the caller's slice alive

	released bool
	bindings int
}

func (g *gpu) NewBuffer(spec device.BufferSpec) (device.Buffer, error) {
	switch {
	case spec.Size <= 0:
		return nil, fmt.Errorf("a %s buffer cannot have %d bytes", spec.Role, spec.Size)
	case spec.Data != nil && len(spec.Data) != spec.Size,
		spec.Matrix != device.Shape{} && (spec.Matrix.Size() != spec.Size || spec.Data == nil && spec.Role != device.RoleExpert):
		return nil, fmt.Errorf("a %s buffer of %d bytes and shape %v was given %d bytes of data",
			spec.Role, spec.Size, spec.Matrix, len(spec.Data))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errClosed
	}
	b := &buffer{owner: g, role: spec.Role, size: spec.Size}
	b.constant = spec.Role == device.RoleWeights || spec.Role == device.RoleExpert && spec.Data != nil
	var err error
	g.runtime.Pool(func() {
		if !b.share(&spec) {
			err = b.allocate(spec.Data)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("%s buffer: %w", spec.Role, err)
	}
	g.buffers[b] = struct{}{}
	g.allocated += int64(b.size)
	return b, nil
}

// share lends the GPU the pages that weights lie in, if that is allowed and worthwhile.
// Metal wants them in one VM region, which Go's heap does not promise.
func (b *buffer) share(spec *device.BufferSpec) bool {
	data := spec.Data
	if !b.owner.lends || !spec.Mapped || !b.constant || len(data) < shareFrom {
		return false
	}
	page := os.Getpagesize()
	address := uintptr(unsafe.Pointer(&data[0]))
	start := int(address % uintptr(page))
	length := ceilDiv(start+len(data), page) * page
	if start%wordSize != 0 || length > b.owner.maxBuffer {
		return false
	}
	metal, ok := b.owner.metal.NewBufferNoCopy(address-uintptr(start), length)
	if ok {
		b.metal, b.start, b.bytes = metal, start, data
	}
	return ok
}

func (b *buffer) allocate(data []byte) (err error) {
	if b.metal, err = b.owner.allocate(b.size); err != nil {
		return err
	}
	b.bytes = b.metal.Contents(b.size)
	copy(b.bytes, data)
	return nil
}

func (g *gpu) allocate(size int) (mtl.Buffer, error) {
	if size > g.maxBuffer {
		return mtl.Buffer{}, fmt.Errorf("%w: %d bytes is above Metal's limit of %d a buffer",
			device.ErrOutOfMemory, size, g.maxBuffer)
	}
	metal, ok := g.metal.NewBuffer(size)
	if !ok {
		return mtl.Buffer{}, fmt.Errorf("%w: Metal refused %d bytes", device.ErrOutOfMemory, size)
	}
	return metal, nil
}

func (b *buffer) Size() int { return b.size }

func (b *buffer) Write(offset int, p []byte) error {
	return b.access(offset, len(p), func(part []byte) { copy(part, p) })
}

func (b *buffer) Read(offset int, p []byte) error {
	return b.access(offset, len(p), func(part []byte) { copy(p, part) })
}

func (b *buffer) Inspect(offset int, p []byte) error { return b.Read(offset, p) }

// access calls f with n bytes of the buffer, which cannot be unmapped meanwhile.
func (b *buffer) access(offset, n int, f func([]byte)) error {
	b.owner.mu.Lock()
	defer b.owner.mu.Unlock()
	switch {
	case b.released:
		return errors.New("the buffer has been released")
	case b.bytes == nil:
		return errClosed
	case b.role == device.RoleWeights || b.role == device.RoleKV || b.role == device.RoleExpert:
		return fmt.Errorf("a %s buffer is closed to the host", b.role)
	case offset < 0 || n > b.size-offset:
		return fmt.Errorf("a buffer of %d bytes has no %d bytes at offset %d", b.size, n, offset)
	}
	f(b.bytes[offset : offset+n])
	return nil
}

func (b *buffer) Release() {
	b.owner.mu.Lock()
	defer b.owner.mu.Unlock()
	if b.released {
		return
	}
	b.released = true
	b.owner.allocated -= int64(b.size)
	if b.bindings == 0 {
		b.free()
	}
}

// unbind undoes one binding of each buffer.
func (g *gpu) unbind(buffers []*buffer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, b := range buffers {
		if b.bindings--; b.bindings == 0 && b.released {
			b.free()
		}
	}
}

// free gives the memory back, unless Close has. The caller holds owner.mu.
func (b *buffer) free() {
	if b.bytes != nil {
		b.owner.runtime.Pool(b.metal.Release)
		b.bytes = nil
		delete(b.owner.buffers, b)
	}
}

// gpuAddress is for page tables. Only the queue's encoding goroutine calls it.
func (b *buffer) gpuAddress() uint64 {
	if b.address == 0 {
		b.address = b.metal.GPUAddress()
	}
	return b.address
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }
