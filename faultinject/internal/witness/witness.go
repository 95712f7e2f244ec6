// Package witness keeps what the fault layer saw on a device, for the oracle:
// what really ran, what the host read, and whom each firing reached.
//
// It relies on virtual time, in which a command buffer's results can be
// inspected the moment that it ends. The methods that the fault layer calls do
// nothing on a nil *Witness.
package witness

import (
	"fmt"
	"sync"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/trace"
)

// Watched is a device that asks faultinject.Wrap to report to a witness.
type Watched struct {
	device.Device
	Witness *Witness
}

// A Witness is safe for concurrent use. The zero value is ready.
type Witness struct {
	mu       sync.Mutex
	events   []trace.Event
	findings trace.Findings
	requests map[int]*request
	everyone trace.Faults
	live     []holding
	// seen is the last command buffer, in the order in which they ended, whose
	// end the host has seen. The queue is in order, so that covers those before.
	ended, seen int
	vocabulary  int
	row         []byte
	// latest is the command buffer that was committed last.
	latest *Command
}

type request struct {
	touched trace.Faults
	// reach is one past the highest position that was encoded.
	reach int
	// warm means that its first work was past position 0.
	warm bool
	// gap is the first position that the pass under way reads unstored, or none.
	gap int
	// unloaded means that it used a slot whose copy did not run.
	unloaded bool
	passes   map[int]trace.Pass
}

func (w *Witness) request(n int) *request {
	if w.requests[n] == nil {
		if w.requests == nil {
			w.requests = map[int]*request{}
		}
		w.requests[n] = &request{gap: none, passes: map[int]trace.Pass{}}
	}
	return w.requests[n]
}

func note(finding *string, format string, args ...any) {
	if *finding == "" {
		*finding = fmt.Sprintf(format, args...)
	}
}

// Touch notes that faults reached a request.
func (w *Witness) Touch(request int, faults trace.Faults) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.request(request).touched |= faults
}

// TouchAll notes that faults hit something that every request shares.
func (w *Witness) TouchAll(faults trace.Faults) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.everyone |= faults
}

// Touched is the faults that reached a request.
func (w *Witness) Touched(request int) trace.Faults {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.request(request).touched | w.everyone
}

// Reach is one past the highest position encoded for a request.
func (w *Witness) Reach(request int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.request(request).reach
}

// Warm reports whether a request started from KV that was there already.
func (w *Witness) Warm(request int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.request(request).warm
}

// Findings returns the breaches so far.
func (w *Witness) Findings() trace.Findings {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.findings
}

// Vocabulary is the width of the logits, or 0 before any were encoded.
func (w *Witness) Vocabulary() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.vocabulary
}

// Live is the bytes of each role that have been allocated and not released.
func (w *Witness) Live() map[device.Role]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.live == nil {
		return nil
	}
	live := map[device.Role]int{}
	for _, h := range w.live {
		live[h.role] = h.bytes
	}
	return live
}

// spare has the memory of traces that are no longer needed.
var spare = sync.Pool{New: func() any { return new([]trace.Event) }}

func (w *Witness) log(e trace.Event) {
	if w.events == nil {
		w.events = *spare.Get().(*[]trace.Event)
	}
	w.events = append(w.events, e)
}

// Recycle empties the trace, for another witness to use its memory. Nothing may be
// left that could use the device.
func (w *Witness) Recycle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	spare.Put(new(w.events[:0]))
	w.events = nil
}

// Log adds an event that the device does not see.
func (w *Witness) Log(e trace.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log(e)
}

// Len is the number of events so far.
func (w *Witness) Len() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.events)
}

// Events yields the trace so far. The loop's body must not call the witness.
func (w *Witness) Events(yield func(trace.Event) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.events {
		if !yield(e) {
			return
		}
	}
}
