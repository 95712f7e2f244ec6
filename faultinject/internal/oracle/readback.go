package oracle

// No result is read before its command buffer has ended, or after it failed.
func init() {
	define(40, "readback", func(j *judgement) {
		if device := j.got.Device; device != nil {
			j.note(device.Findings().Readback)
		}
	})
}
