package oracle

import (
	"fmt"

	"github.com/sputter/sputter/faultinject/internal/trace"
)

// Each request ends as its scenario expects.
func init() {
	define(30, "expect", func(j *judgement) {
		for _, x := range j.exchanges {
			if x.Expect != nil {
				j.noteOn(x.number, x.Expect.Unmet(x.got))
			}
		}
	})
}

// Expect is how a request should end. Only the fields that are set are judged.
type Expect struct {
	Finish, Code, Reason string
	Tokens               *int
}

// NoError is the code that expects none.
const NoError = "none"

// Unmet says how a reply is not as expected, or is empty.
func (e *Expect) Unmet(got *trace.Reply) string {
	code := e.Code
	if code == NoError {
		code = ""
	}
	switch {
	case e.Finish != "" && got.Finish != e.Finish:
		return fmt.Sprintf("it ended in %s, not %s", got.Ending(), e.Finish)
	case e.Code != "" && got.Code != code:
		return fmt.Sprintf("it ended in %s, where the error should be %s", got.Ending(), e.Code)
	case e.Reason != "" && got.Reason != e.Reason:
		return fmt.Sprintf("it ended in %s, without the reason %s", got.Ending(), e.Reason)
	case e.Tokens != nil && onlyText(got, got):
		return "the reply is text with no token ids, so tokens cannot be expected of it"
	case e.Tokens != nil && len(got.Tokens) != *e.Tokens:
		return fmt.Sprintf("%d tokens, not %d", len(got.Tokens), *e.Tokens)
	}
	return ""
}
