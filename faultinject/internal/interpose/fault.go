package interpose

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
)

// Inexpressible says why no interposer can express a fault, or is empty. An API
// shows buffers and kernels, and nothing of what they are for.
//
// The ran and residue of a failure are let pass: no API defines what a failed
// submission has written, so to withhold it all is as true.
func Inexpressible(f faultinject.Fault) string {
	switch {
	case f.Path != "" || f.Phase == device.PhaseVerify:
		return "another program has no decode paths"
	case f.Cache != "" || f.MinRows > 0:
		return "another program does not show its cache or its rows"
	case f.Layer != faultinject.Any:
		return "another program does not show its layers"
	}
	switch f.Kind {
	case faultinject.Fail, faultinject.Stall, faultinject.Skip, faultinject.Memory:
		return ""
	case faultinject.Alloc:
		if f.Role != "" {
			return "another program does not say what a buffer is for: leave out role="
		}
		return ""
	case faultinject.Poison:
		if f.Target != faultinject.Logits || f.Row != faultinject.Any || f.Lanes.Len() > 0 || !math.IsNaN(float64(f.Value.Float32())) {
			return "in another program, poison can only fill all that a dispatch wrote with NaN"
		}
		return ""
	}
	return fmt.Sprintf("%s has no form at a GPU's API", f.Kind)
}

// order is the words that carry out a fault on a submission.
func order(f faultinject.Fault) []any {
	switch f.Kind {
	case faultinject.Fail, faultinject.Memory:
		e := f.MetalError()
		return []any{"fail", cmp.Or(f.Error, "oom"), int(e.Code), e.Text}
	case faultinject.Stall:
		if f.For == faultinject.Forever {
			return []any{"stall", -1}
		}
		return []any{"stall", int64((f.For + time.Millisecond - 1) / time.Millisecond)}
	}
	return []any{f.Kind}
}
