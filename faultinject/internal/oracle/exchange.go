package oracle

import (
	"slices"

	"github.com/sputter/sputter/faultinject/internal/trace"
)

// An exchange is one request, as both runs answered it.
type exchange struct {
	*Request
	number     int
	clean, got *trace.Reply
	// touched is the faults that reached it, or its session before it.
	touched trace.Faults
	// comparable means that the clean reply is the one that it should have had.
	comparable bool
}

// A history is what a session's earlier requests pass on to the next.
type history struct {
	touched trace.Faults
	// diverged means that the context is no longer the clean run's.
	diverged bool
	// halfStarted means that a request failed somewhere among its reset, its pin
	// and its prompt. The same error on both instances may have left the pin in
	// only one.
	halfStarted bool
}

func (j *judgement) pair() []exchange {
	exchanges := make([]exchange, len(j.got.Replies))
	sessions := map[string]history{}
	for i := range exchanges {
		request, clean, got := &j.Requests[i], &j.clean.Replies[i], &j.got.Replies[i]
		var past history
		if request.Continues {
			past = sessions[request.Session]
			past.diverged = past.diverged || (past.halfStarted && clean.Context != got.Context)
		}
		touched := past.touched | j.touched(i)
		exchanges[i] = exchange{request, i, clean, got, touched, !past.diverged && !j.withheld(i, clean, got)}
		halfStarted := !request.Continues && got.Failed && len(got.Tokens) == 0
		sessions[request.Session] = history{touched, past.diverged || !same(clean, got), halfStarted}
	}
	return exchanges
}

// withheld reports whether the clean run computed as many tokens as got has, but
// then met an error that carries none, as one over HTTP does. That leaves nothing
// to compare got with.
func (j *judgement) withheld(request int, clean, got *trace.Reply) bool {
	if clean.Finish != trace.FinishError || len(clean.Tokens) > 0 || len(got.Tokens) == 0 || got.Context == 0 {
		return false
	}
	return j.touched(request) != 0 && j.clean.Device != nil && j.clean.Device.Pass(request, got.Context+len(got.Tokens)-2).Ran
}

// touched is the faults that reached a request. Where there is no telling, it is
// all those that fired.
func (j *judgement) touched(request int) trace.Faults {
	if j.got.Device != nil && j.got.LoadError == nil {
		return j.got.Device.Touched(request)
	}
	return j.got.Fired
}

// onlyText reports whether two replies must be compared by their text.
func onlyText(a, b *trace.Reply) bool {
	return len(a.Tokens)+len(b.Tokens) == 0 && len(a.Text)+len(b.Text) > 0
}

func same(a, b *trace.Reply) bool {
	return slices.Equal(a.Tokens, b.Tokens) && (!onlyText(a, b) || a.Text == b.Text) && a.Finish == b.Finish && a.Code == b.Code
}

// cutShort reports whether the length of a reply depends on timing, which any
// fault may change: the caller left, or other requests had the KV memory.
func cutShort(r *trace.Reply) bool {
	return r.Finish == trace.FinishCancelled || r.Code == trace.CodeKVExhausted
}
