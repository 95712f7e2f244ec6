package oracle

import (
	"fmt"
	"slices"

	"github.com/sputter/sputter/faultinject"
)

// A request that reuses cached KV gives what it gives with no cache. The clean run
// reuses it too, so a cache that is always wrong shows only here.
func init() {
	define(85, "reuse", func(j *judgement) {
		for request, got := range j.replies {
			cold, known := j.clean.Cold[request]
			if !known || j.got.Device == nil || !j.got.Device.Warm(request) || got.Context != cold.Reply.Context {
				continue
			}
			if slices.ContainsFunc(j.got.Device.Touched(request).Indexes(), j.spoilsColdToo) {
				continue
			}
			if i := firstDifference(cold.Reply.Tokens, got.Tokens); i >= 0 {
				j.noteOn(request, fmt.Sprintf("token %d is id %d from cached KV, and %d with no cache", i, got.Tokens[i], cold.Reply.Tokens[i]))
			}
			j.noteOn(request, j.otherRow(request, got, cold, "a run with no cache"))
		}
	})
}

// spoilsColdToo reports whether a fault would have changed the request with no cache
// as well, so that the cache is not to blame.
func (j *judgement) spoilsColdToo(fault int) bool {
	f := j.Faults[fault]
	return f.Silent(j.got.Vocabulary) && f.Cache != "hit" && f.Target != faultinject.KV && f.Kind != faultinject.Swap
}
