package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/audit"
	"github.com/sputter/sputter/engine/internal/kv"
	"github.com/sputter/sputter/engine/internal/pass"
)

// A Code names a kind of failure. It is an error, to test for with [errors.Is].
type Code string

// The codes. A refusal (bad input, or no room in the window or in memory) leaves
// its session as it was. Any other failure poisons the session.
const (
	// ErrInvalid is a bad argument, or a call in the wrong state.
	ErrInvalid Code = "invalid_request"
	// ErrContextLength is input that does not fit the session's window.
	ErrContextLength Code = "context_length_exceeded"
	// ErrKVExhausted means that the KV memory which sessions share is used up.
	ErrKVExhausted Code = "kv_exhausted"
	// ErrOutOfMemory is a refused allocation, work too large for the device's
	// budget, or a command buffer that ended with [device.CodeOutOfMemory].
	ErrOutOfMemory Code = "gpu_out_of_memory"
	// ErrCommandBuffer is any other failed command buffer, or one that did not run.
	ErrCommandBuffer Code = "gpu_command_buffer_failed"
	// ErrTimeout is a command buffer that had not ended by [Config.Timeout].
	ErrTimeout Code = "gpu_timeout"
	// ErrNonfinite is a pick that cannot be trusted. See [Reason].
	ErrNonfinite Code = "nonfinite_logits"
	// ErrCorrupt is a wrong but finite result, which [Config.Audit] found.
	ErrCorrupt Code = "corrupt_result"
	// ErrInternal is a recovered panic.
	ErrInternal Code = "internal_error"
)

func (c Code) Error() string { return string(c) }

// A Reason says which check refused a pick.
type Reason string

// The reasons for [ErrNonfinite], in the order in which they are checked.
const (
	ReasonSentinel Reason = "sentinel" // no lane won, or nothing wrote the pick
	ReasonRow      Reason = "row"      // the row has a NaN, a +Inf or no finite lane
	ReasonRange    Reason = "range"    // the pick is outside the vocabulary
)

// An Error is a failure to load or run a model. It matches its Code and wraps
// its cause, such as a [*device.Error]. Cancellation is the context's own error.
type Error struct {
	Code Code
	// Reason is set for [ErrNonfinite].
	Reason Reason

	cause error
}

func (e *Error) Error() string {
	if e.cause == nil {
		return string(e.Code)
	}
	return e.cause.Error()
}

// Is reports whether target is the error's code.
func (e *Error) Is(target error) bool { return target == e.Code }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.cause }

// CodeOf is the code of err, or "" if it has none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	code, _ := errors.AsType[Code](err)
	return code
}

func errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, cause: fmt.Errorf(format, args...)}
}

// classify gives an error from a pass or the device its code, and says what to do.
func classify(err error) error {
	pick, badPick := errors.AsType[*pass.PickError](err)
	_, tooLong := errors.AsType[*pass.WindowError](err)
	switch {
	case CodeOf(err) != "":
		return err
	case badPick:
		return &Error{Code: ErrNonfinite, Reason: Reason(pick.Reason), cause: fmt.Errorf("%w; --debug-logits shows each row", err)}
	case errors.Is(err, audit.ErrCorrupt):
		return errorf(ErrCorrupt, "%w; what it read has been dropped, so try again, and suspect the device or its memory if it recurs", err)
	case tooLong:
		return errorf(ErrContextLength, "%w; raise --ctx", err)
	case errors.Is(err, pass.ErrTooLarge):
		return errorf(ErrOutOfMemory, "%w; raise --memory or use a smaller --kv mode", err)
	case errors.Is(err, pass.ErrPanic):
		return &Error{Code: ErrInternal, cause: err}
	case errors.Is(err, device.ErrKVExhausted):
		return errorf(ErrKVExhausted, "%w; raise --memory, run fewer sessions or use a smaller --kv mode", err)
	case errors.Is(err, device.ErrOutOfMemory):
		return errorf(ErrOutOfMemory, "%w; use a shorter context, a smaller --kv mode or model, or --path split", err)
	case errors.Is(err, device.ErrTimeout):
		return errorf(ErrTimeout, "%w; raise --gpu-timeout if the work is only slow", err)
	default:
		return &Error{Code: ErrCommandBuffer, cause: err}
	}
}

// refusal is the error for n rows from pos that were not started.
func refusal(why pass.Purpose, pos, n int, err error) error {
	return classify(fmt.Errorf("%v: %w", why.Label(pos, n), err))
}

// interrupted reports whether err is no more than ctx being done.
func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}

// temporary reports whether err is a shortage of KV memory that could end when
// another session lets go of its pages.
func temporary(err error) bool {
	budget, ok := errors.AsType[*kv.BudgetError](err)
	return errors.Is(err, ErrKVExhausted) && (!ok || !budget.Hopeless)
}
