package oracle

import "fmt"

// No token comes from a row with a NaN, a +Inf or no finite lane.
func init() {
	define(60, "rows", func(j *judgement) {
		for request, reply := range j.replies {
			for i, pass := range j.passes(request, reply) {
				if pass.Flaw != "" {
					j.noteOn(request, fmt.Sprintf("token %d came from a row with %s, at position %d", i, pass.Flaw, reply.Context-1+i))
				}
			}
		}
	})
}
