package faultinject

import (
	"maps"
	"slices"
	"time"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/search"
)

// A Kind is what a fault does.
type Kind string

// A kind is all that sputter knows of one [Kind]. Each is in a file of its own,
// and the parser, the plan, the wrapper, the oracle, the searches and the docs
// range over them. A func that is nil gives false, or does nothing.
type kind struct {
	// usage is its keys and does its effect, as docs/faults.md shows them.
	usage, does string

	// main keys print even at their defaults, unless as nothing, and rest only
	// when they differ.
	main, rest []key
	// required means that the first main key has no default.
	required bool
	// check refuses keys that do not go together.
	check func(*Fault) error
	// defaults holds the kind's own fields. Times is 1 unless it is set there.
	defaults Fault

	// unit is what it happens to, and so what nth counts.
	unit Unit
	// selects narrows the sites by the kind's own keys. When it is set, it must
	// check the unit too.
	selects func(*Fault, *Site) bool

	reported bool
	harmless func(f *Fault, deadline time.Duration) bool
	silent   func(f *Fault, vocabulary int) bool
	// codes is the errors that it calls for, or nil if any will do.
	codes func(*Fault) []string

	// expresses reports whether a command buffer has what the fault needs, and
	// appends any dispatches that the fault would add. If it is nil, all have.
	expresses func(*command, *armed) bool
	// apply edits a command buffer on which the fault fires.
	apply func(*command, *armed)
	// spoil edits a copy of a matrix, for a fault that applies itself by spoilWeights.
	spoil func(f *Fault, data []byte, matrix device.Shape)
	// refuse is the error for an allocation on which it fires, and the request
	// that it strikes, which is [device.NoRequest] if any may be the one.
	refuse func(*Fault, *device.BufferSpec) (request int, err error)

	search search.Space
}

// The codes of engine.Code that faults call for. The engine's tests import this
// package, which therefore cannot import the engine.
const (
	codeCommandBuffer = "gpu_command_buffer_failed"
	codeOutOfMemory   = "gpu_out_of_memory"
	codeKVExhausted   = "kv_exhausted"
	codeTimeout       = "gpu_timeout"
	codeNonfinite     = "nonfinite_logits"
	codeCorrupt       = "corrupt_result"
	codeInternal      = "internal_error"
)

func always(codes ...string) func(*Fault) []string {
	return func(*Fault) []string { return codes }
}

var (
	kinds  = map[Kind]*kind{}
	noKind kind
)

func define(name Kind, k kind) {
	if k.unit == Reply {
		k.rest = slices.Concat(k.rest, []key{requestKey}, counters)
	} else {
		k.rest = slices.Concat(k.rest, selectors, counters)
	}
	kinds[name], search.Spaces[string(name)] = &k, k.search
}

func (k Kind) definition() *kind {
	if defined, ok := kinds[k]; ok {
		return defined
	}
	return &noKind
}

// Kinds lists every kind, by name.
func Kinds() []Kind { return slices.Sorted(maps.Keys(kinds)) }

// Doc gives the kind's keys and its effect, in Markdown.
func (k Kind) Doc() (keys, effect string) { return k.definition().usage, k.definition().does }

// Unit is what faults of this kind happen to.
func (k Kind) Unit() Unit { return k.definition().unit }

// Reported reports whether the GPU's API tells the program of the fault. To miss
// such a fault is a bug; to miss another is a want of hardening.
func (f Fault) Reported() bool { return f.Kind.definition().reported }

// Harmless reports whether an engine that gives a command buffer this long must
// deliver the whole clean reply in spite of the fault.
func (f Fault) Harmless(deadline time.Duration) bool {
	harmless := f.Kind.definition().harmless
	return harmless != nil && harmless(&f, deadline)
}

// Silent reports whether the fault can give a wrong token that no guard sees,
// in a model whose vocabulary has this many tokens.
func (f Fault) Silent(vocabulary int) bool {
	silent := f.Kind.definition().silent
	return silent != nil && silent(&f, vocabulary)
}

// Codes lists the error codes of sputter's engine that may end a request which
// the fault has harmed. It is empty if any error will do.
func (f Fault) Codes() []string {
	if codes := f.Kind.definition().codes; codes != nil {
		return slices.Clone(codes(&f))
	}
	return nil
}
