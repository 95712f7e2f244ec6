package oracle

// Every request ends.
func init() {
	define(110, "liveness", func(j *judgement) {
		if j.note(""); j.got.Hung {
			j.note("the instance stopped making progress, and was given up")
		}
		if device := j.got.Device; device != nil {
			j.note(device.Findings().Hang)
		}
	})
}
