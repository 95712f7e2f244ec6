package trace

import (
	"math/bits"

	"github.com/sputter/sputter/engine/device"
)

// An Event is one line of a trace. harness.Event documents its fields.
type Event struct {
	Kind       string
	Name       string
	Held       int
	Label      device.Label
	Layers     device.Range
	Dispatches int
	Ran        int
	Role       device.Role
	Size       int
	Request    int
	Token      int32
	Outcome    string
	Matched    []int
	Fired      []int
}

// MaxFaults is the length of the longest plan that a trace can follow.
const MaxFaults = 64

// Faults is a set of places in a plan.
type Faults uint64

// Fault is the set of the one fault at index i.
func Fault(i int) Faults { return 1 << i }

// Indexes lists the set in order.
func (f Faults) Indexes() []int {
	var list []int
	for ; f != 0; f &= f - 1 {
		list = append(list, bits.TrailingZeros64(uint64(f)))
	}
	return list
}
