package metal

import (
	"errors"
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/metal/internal/gpu"
	"github.com/sputter/sputter/metal/internal/mtl"
)

func open(opts Options) (device.Device, error) {
	text, err := source()
	if err != nil {
		return nil, err
	}
	d, err := gpu.Open(mtl.Libraries{
		ObjC:         "/usr/lib/libobjc.A.dylib",
		Metal:        "/System/Library/Frameworks/Metal.framework/Metal",
		CoreGraphics: "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics",
	}, text, gpu.Options{Memory: opts.Memory})
	if _, ok := errors.AsType[gpu.UnavailableError](err); ok {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return d, err
}
