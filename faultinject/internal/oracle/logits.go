package oracle

import (
	"fmt"

	"github.com/sputter/sputter/faultinject/internal/trace"
)

// Each delivered token's row is the same bits as the clean run's, even where the
// pick is the same.
func init() {
	define(65, "logits", func(j *judgement) {
		for request, got := range j.replies {
			clean := &j.clean.Recovery
			if request < len(j.exchanges) {
				if clean = j.exchanges[request].clean; !j.exchanges[request].comparable {
					continue
				}
			}
			if j.got.Device != nil && j.clean.Device != nil && got.Context > 0 && got.Context == clean.Context {
				j.noteOn(request, j.otherRow(request, got, trace.Twin{Device: j.clean.Device, Request: request, Reply: clean}, "the clean run"))
			}
		}
	})
}

// otherRow describes the first token that came from another row than its twin did.
// Rows after a wrong token are of another text, and a pass that did not run or has
// a flaw is left to commit and rows.
func (j *judgement) otherRow(request int, got *trace.Reply, twin trace.Twin, name string) string {
	for i := range min(len(got.Tokens), len(twin.Reply.Tokens)) {
		position := got.Context - 1 + i
		have, want := j.got.Device.Pass(request, position), twin.Device.Pass(twin.Request, position)
		if have.Ran && want.Ran && have.Flaw == "" && have.Digest != want.Digest {
			how := fmt.Sprintf("the greatest is %v, and is %v there", have.Top, want.Top)
			if have.Top == want.Top {
				how = "the greatest is the same, but another differs"
			}
			return fmt.Sprintf("token %d came from other logits than in %s: %s", i, name, how)
		}
		if got.Tokens[i] != twin.Reply.Tokens[i] {
			break
		}
	}
	return ""
}
