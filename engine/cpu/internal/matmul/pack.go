package matmul

import (
	"sync"

	"github.com/sputter/sputter/engine/cpu/internal/kernel"
	"github.com/sputter/sputter/engine/device"
)

// packerBytes is the least work worth a goroutine.
const packerBytes = 128 << 10

// PackedSize is the size in bytes of a matrix's whole panels, or 0 if the set has
// no use for a packed form of it. A stack of matrices is packed only if each is
// whole panels.
func PackedSize(set *kernel.Set, shape device.Shape, stack int) int {
	format, quantised := kernel.FormatOf(shape.Type)
	if !quantised || set.PanelRows == 0 || stack > 0 && shape.Rows/stack%set.PanelRows != 0 {
		return 0
	}
	return shape.Rows / set.PanelRows * set.PanelSize(format, shape.Cols)
}

// Pack fills packed, which has [PackedSize] bytes, on up to that many threads.
func Pack(packed []byte, set *kernel.Set, shape device.Shape, data []byte, threads int) {
	panels, packers := shape.Rows/set.PanelRows, max(1, min(threads, len(packed)/packerBytes))
	pack := func(part int) {
		for i := part * panels / packers; i < (part+1)*panels/packers; i++ {
			set.Pack(packed[i*(len(packed)/panels):], data[i*set.PanelRows*shape.Type.RowSize(shape.Cols):], shape.Type, shape.Cols)
		}
	}
	var others sync.WaitGroup
	for part := 1; part < packers; part++ {
		others.Go(func() { pack(part) })
	}
	pack(0)
	others.Wait()
}
