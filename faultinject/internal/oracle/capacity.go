package oracle

import (
	"fmt"

	"github.com/sputter/sputter/faultinject/internal/trace"
)

// Nothing is written past a window or a buffer, and a prompt that does not fit is
// refused.
func init() {
	define(90, "capacity", func(j *judgement) {
		if device := j.got.Device; device != nil {
			j.note(device.Findings().Overrun)
		}
		for request, reply := range j.replies {
			if reply.Context > 0 && reply.Window > 0 {
				j.noteOn(request, j.overflow(request, reply))
			}
		}
	})
}

func (j *judgement) overflow(request int, got *trace.Reply) string {
	answered := len(got.Tokens) > 0 || got.Text != "" || (!got.Failed && got.Finish != trace.FinishCancelled)
	switch device := j.got.Device; {
	case got.Context > got.Window && answered:
		return fmt.Sprintf("a prompt of %d tokens was answered in a window of %d", got.Context, got.Window)
	case len(got.Tokens) > 0 && got.Context+len(got.Tokens)-1 > got.Window:
		return fmt.Sprintf("%d tokens follow a prompt of %d, in a window of %d", len(got.Tokens), got.Context, got.Window)
	case device != nil && device.Reach(request) > got.Window:
		return fmt.Sprintf("position %d was encoded in a window of %d", device.Reach(request)-1, got.Window)
	}
	return ""
}
