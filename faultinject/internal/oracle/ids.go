package oracle

import "fmt"

// Every id that is emitted or fed back is in the vocabulary.
func init() {
	define(70, "ids", func(j *judgement) {
		vocabulary := j.got.Vocabulary
		for request, reply := range j.replies {
			for i, token := range reply.Tokens {
				switch {
				case vocabulary == 0:
				case token < 0 || int(token) >= vocabulary:
					j.noteOn(request, fmt.Sprintf("token %d is id %d, outside the vocabulary of %d", i, token, vocabulary))
				default:
					j.note("")
				}
			}
		}
		if device := j.got.Device; device != nil {
			j.note(device.Findings().BadID)
		}
	})
}
