package oracle

// Once the plan is lifted, the first request is as on the clean instance.
func init() {
	define(140, "recovery", func(j *judgement) {
		if !j.got.Hung {
			j.noteOn(len(j.Requests), j.disturbed(&j.clean.Recovery, &j.got.Recovery))
		}
	})
}
