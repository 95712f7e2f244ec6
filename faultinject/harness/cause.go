package harness

import (
	"fmt"
	"math"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/internal/witness"
)

// wrongCause says why nothing accounts for the way that a reply ended, or is
// empty. It does not look at the clean run, so an engine that only ever errors
// fails here.
func (o *oracle) wrongCause(request *Request, got *Reply, touched witness.Faults) string {
	switch {
	case got.code() == CodeCrash:
		return "the target crashed: " + got.Error.Message
	case got.Finish == engine.FinishCancelled && request.CancelAfter == nil:
		return "it ended as cancelled, which nobody asked for"
	case got.Finish == engine.FinishError && got.Error == nil:
		return "it ended in an error that has no code"
	case got.Error == nil || o.settingsCallFor(got):
		return ""
	}
	var called []string
	for _, i := range touched.Indexes() {
		f := o.scenario.Faults[i]
		if f.Harmless(o.scenario.Engine.GPUTimeout) {
			continue
		}
		// A foreign engine has its own codes, and a broken connection has none.
		if o.witness == nil || len(f.Codes()) == 0 {
			return ""
		}
		called = append(called, f.Codes()...)
	}
	switch {
	case slices.Contains(called, string(got.Error.Code)):
		return ""
	case len(called) == 0:
		return fmt.Sprintf("it ended in %s, and no fault that touched it calls for an error: %s", got.Error.Code, got.Error.Message)
	default:
		return fmt.Sprintf("it ended in %s, where the fault calls for %s: %s", got.Error.Code, called[0], got.Error.Message)
	}
}

// settingsCallFor reports whether a reply's error needs no fault to explain it.
// The target's word is not enough: it must show the window that is full.
func (o *oracle) settingsCallFor(got *Reply) bool {
	switch got.Error.Code {
	case engine.ErrContextLength:
		return got.Window > 0 && got.Context+len(got.Tokens) > got.Window
	case engine.ErrKVExhausted, engine.ErrOutOfMemory:
		return o.scenario.Engine.Memory > 0
	default:
		return false
	}
}

// breaksLoad reports whether a load that checks its warm-up pass must notice f.
// An infinite weight may leave the one row of that pass clean.
func (o *oracle) breaksLoad(f faultinject.Fault) bool {
	infiniteWeight := f.Target == faultinject.Weights && math.IsInf(float64(f.Value.Float32()), 0)
	return !f.Harmless(o.scenario.Engine.GPUTimeout) && !f.Silent(o.vocabulary()) && !infiniteWeight
}
