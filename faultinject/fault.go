// Package faultinject makes a GPU fail on demand. [Parse] reads a [Fault], and
// [Wrap] puts faults into any [device.Device], below the engine's checks: it
// withholds dispatches, adds its own, and reports the status that Metal would.
// The engine above needs no hook and cannot tell the fault from a real one.
package faultinject

import (
	"math"
	"time"

	"github.com/sputter/sputter/engine/device"
)

// A Kind is what a fault does.
type Kind string

// The kinds of fault, and the fields of [Fault] that each uses.
const (
	Fail    Kind = "fail"     // runs Ran dispatches, leaves Residue, and ends in Error
	Stall   Kind = "stall"    // starts after For
	Skip    Kind = "skip"     // reports Completed without running
	Stub    Kind = "stub"     // the kernel Op does nothing
	Poison  Kind = "poison"   // writes Value to Row and Lanes of Target
	Pick    Kind = "pick"     // writes ID over the pick of Row
	Alloc   Kind = "alloc"    // refuses a buffer of Role
	Memory  Kind = "memory"   // fails a command buffer whose working set is above Limit
	KVLimit Kind = "kv-limit" // grants KV memory for Tokens positions in all
	Panic   Kind = "panic"    // Commit panics
	Wire    Kind = "wire"     // breaks a connection by Mode, After some events; see [Device.Wire]
)

// A Target is the memory that [Poison] overwrites.
type Target string

// The targets.
const (
	Logits  Target = "logits"
	Hidden  Target = "hidden"  // the hidden state, as it enters a layer
	KV      Target = "kv"      // positions in use
	FreeKV  Target = "free-kv" // the rest of the page in use
	Weights Target = "weights" // the output matrix, or a layer's last matrix
)

const (
	// Any is the Row, Layer, Request or Position that matches every one.
	Any = -1
	// Forever is the Times or For that has no end.
	Forever = -1
)

// A Value is the bits of a float32, so that faults which write NaN are equal.
type Value uint32

// Float32 is the number that v stands for.
func (v Value) Float32() float32 { return math.Float32frombits(uint32(v)) }

func (v Value) finite() bool { return v&0x7f800000 != 0x7f800000 }

// A Fault is an effect, and selectors that say where and when it fires. Faults
// compare with ==. Start from one that [Parse] returned: zero is not the
// default of every field.
type Fault struct {
	Kind Kind

	Error      string // the name of a Metal error, such as "oom"
	Ran        int
	RanPercent bool   // Ran is a share of the dispatches, not a count
	Residue    string // "stale", "zero" or "junk"
	For        time.Duration
	Op         device.Kind
	Target     Target
	Value      Value
	Row        int          // of the command buffer or, for [Weights], of the matrix
	Lanes      device.Range // empty for all
	ID         int
	Role       device.Role // empty for any
	Limit      Size
	Tokens     int
	Mode       string // "reset", "eof" or "hang"
	After      int

	Phase    device.Phase // empty for all but load
	Path     device.Path  // empty for any
	Layer    int
	Request  int
	Position int
	Nth      int // the first match that fires, from 1
	Times    int
	P        float64 // the chance that a match fires; 0 for every match
}

// Harmless reports whether an engine that gives a command buffer this long must
// deliver the whole clean reply in spite of the fault.
func (f Fault) Harmless(deadline time.Duration) bool {
	switch f.Kind {
	case Poison:
		return f.Target == FreeKV
	case Stub:
		return f.Op == device.Scan
	case Stall:
		return f.For != Forever && (deadline == 0 || f.For <= deadline)
	default:
		return false
	}
}

// Silent reports whether the fault can give a wrong token that no guard sees,
// in a model whose vocabulary has this many tokens.
func (f Fault) Silent(vocabulary int) bool {
	switch f.Kind {
	case Poison:
		value := float64(f.Value.Float32())
		someLanes := f.Lanes.Len() > 0
		// One row of the output matrix makes one logit, which may come out as -Inf.
		oneLogit := f.Target == Weights && f.Layer == Any && f.Row != Any
		return f.Target != FreeKV &&
			(f.Value.finite() || (math.IsInf(value, -1) && someLanes) || (math.IsInf(value, 0) && (f.Target == KV || oneLogit)))
	case Pick:
		return 0 <= f.ID && f.ID < vocabulary
	case Stub:
		return f.Op != device.Scan && f.Op != device.Argmax && f.Op != device.Receipt
	default:
		return false
	}
}

// Reported reports whether an API tells the program of the fault.
func (f Fault) Reported() bool { return f.Kind == Fail || f.Kind == Alloc || f.Kind == Memory }

// MarshalText is [Fault.String].
func (f Fault) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText is [Parse].
func (f *Fault) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*f = parsed
	}
	return err
}
