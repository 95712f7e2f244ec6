// Package device is the contract that every backend meets. It is Metal's: a
// [Device] makes buffers and command buffers, a [CommandBuffer] takes
// dispatches, is committed and runs asynchronously, and waiting for it says
// nothing of how it ended. [Await] is the one wait that does.
//
// A device promises the same bits for a row whatever rows share its dispatch
// and however many threads run it. Its kernels do not launder: a NaN or Inf
// that a result depends on leaves the result non-finite, and memory that a
// result does not depend on never reaches it. Package devicetest checks both.
package device

import "time"

// A Device owns memory and one queue, on which command buffers run in commit
// order. It is safe for concurrent use.
type Device interface {
	Info() Info

	// NewBuffer allocates a buffer. Unless spec.Data is set, its contents are
	// undefined. A refusal matches [ErrOutOfMemory] or [ErrKVExhausted].
	NewBuffer(spec BufferSpec) (Buffer, error)

	// NewCommandBuffer starts a command buffer. The device copies the label.
	NewCommandBuffer(label Label) (CommandBuffer, error)

	// Allocated is the total size of the buffers not yet released.
	Allocated() int64

	// Close returns once no work is running. Command buffers that had not
	// ended end in error. The device reads no [BufferSpec.Data] afterwards.
	Close() error
}

// Info describes a device.
type Info struct {
	// Name is the backend and its processor, for people to read.
	Name string
	// Memory is the budget in bytes: the most that the distinct buffers bound
	// by one command buffer should add up to. The device does not enforce it.
	Memory int64
}

// A Buffer is device memory. Offsets and sizes are in bytes, and values are
// little-endian. The host reaches scratch and result buffers only: the layout
// of weights, experts and KV pages is the device's own.
type Buffer interface {
	Size() int

	// Write copies p into the buffer.
	Write(offset int, p []byte) error

	// Read copies out a result. It is sound only once [Await] has returned nil
	// for the command buffer that wrote it.
	Read(offset int, p []byte) error

	// Inspect is Read for diagnostics. It may follow a failed command buffer,
	// and what it returns never feeds a token.
	Inspect(offset int, p []byte) error

	// Release gives the buffer up, once. A command buffer that has already
	// bound it keeps the memory alive until it ends.
	Release()
}

// A CommandBuffer is a list of dispatches that run in order, each seeing what
// those before it wrote. One goroutine at a time may use it.
type CommandBuffer interface {
	// Label is valid until Release.
	Label() Label

	// Dispatch encodes op, and keeps nothing of it: the caller may reuse op
	// and its slices. It refuses what [Op.Validate] refuses. An access out of
	// bounds is not refused: when its turn comes, it ends the command buffer
	// with [CodePageFault], and neither it nor later dispatches run.
	Dispatch(op *Op) error

	// Commit queues the command buffer.
	Commit()

	// Watch returns channels that are each good for one receive: ended once
	// the command buffer has ended, and expired once [Label.Timeout] has passed
	// on the device's clock, counted from the first call.
	Watch() (ended <-chan struct{}, expired <-chan time.Time)

	// WaitUntilCompleted blocks until the command buffer has ended, well or
	// badly. Call [Await] instead.
	WaitUntilCompleted()

	Status() Status

	// Err is an [*Error] when Status is [StatusError], and nil otherwise. The
	// outputs of a failed command buffer are untouched or half written.
	Err() error

	// Release gives the command buffer up, once, in any state. If it was
	// committed it may still run.
	Release()
}

// Status is the state of a command buffer, numbered as MTLCommandBufferStatus.
// Error is above Completed, so "at least Completed" does not mean success.
type Status int

// The states of a command buffer, in order.
const (
	StatusNotEnqueued Status = iota
	StatusEnqueued
	StatusCommitted
	StatusScheduled
	StatusCompleted
	StatusError
)

// String is the name of the status in lower case.
func (s Status) String() string {
	names := [...]string{"not enqueued", "enqueued", "committed", "scheduled", "completed", "error"}
	if s < 0 || int(s) >= len(names) {
		return "unknown"
	}
	return names[s]
}
