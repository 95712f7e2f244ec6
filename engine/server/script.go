package server

import (
	"strings"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/internal/model"
)

const (
	maxScriptBytes = 1 << 20
	maxScriptCalls = 128
)

// A Script is an assistant's message for the model to say. The engine decodes its
// content and the arguments of its calls, as [engine.Request.Forced], so it fails
// as any reply does. It is not checked against the request's tools or schema: it
// may say what a bad model would.
type Script struct {
	content string
	calls   []toolCall
}

// ParseScript reads a message in OpenAI's JSON, with content, tool_calls or both.
// A call needs only its function's name, and its arguments may be an object.
// The limits are 1 MiB and 128 calls.
func ParseScript(message []byte) (*Script, error) {
	if len(message) > maxScriptBytes {
		return nil, invalid("", "the message has %d bytes, and the limit is %d", len(message), maxScriptBytes)
	}
	p, err := parseParams(message, "the message")
	if err != nil {
		return nil, err
	}
	s := &Script{calls: readCalls(p)}
	content := p.raw("content")
	if content != nil {
		s.content = readContent(p, content)
	}
	p.refuseRest(nil, map[string][]string{"role": {`"assistant"`}, "annotations": {`[]`}})
	switch {
	case content == nil && len(s.calls) == 0:
		p.fail(invalid("", "the message has neither content nor tool_calls"))
	case len(s.calls) > maxScriptCalls:
		p.invalid("tool_calls", "has %d calls, and the limit is %d", len(s.calls), maxScriptCalls)
	}
	if p.err != nil {
		return nil, p.err
	}
	return s, nil
}

// A part is a script's content, which comes first, or one of its calls.
type part struct {
	id, name string
	// from is the index of its first token, and spaced means that this token has
	// the space that SentencePiece puts before a text.
	from   int
	spaced bool
}

// follow makes the request give a script's tokens, if there is a script.
func (r *request) follow(script *Script, file *engine.File) error {
	if script == nil {
		return r.needsScript
	}
	if len(script.calls) > 0 {
		if r.api != chatAPI {
			return invalid("", "the scripted reply has tool_calls, which only /v1/chat/completions can give")
		}
		r.structured, r.stops = true, nil
	}
	r.Forced = []int32{}
	if err := r.force(part{}, script.content, file); err != nil {
		return err
	}
	for _, call := range script.calls {
		if err := r.force(part{id: call.ID, name: call.Function.Name}, call.Function.Arguments, file); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) force(p part, text string, file *engine.File) error {
	ids := (*model.File)(file).Tokenizer().Encode(text, false)
	spelled := file.Text(ids)
	if p.from, p.spaced = len(r.Forced), spelled == " "+text; spelled != text && !p.spaced {
		return invalid("", "the model's vocabulary cannot spell the scripted text %.60q", text)
	}
	r.Forced, r.parts = append(r.Forced, ids...), append(r.parts, p)
	return nil
}

// trim takes from the text of token i the space that its script does not have.
func (r *request) trim(text string, i int) string {
	for _, p := range r.parts {
		if p.from == i && p.spaced {
			return strings.TrimPrefix(text, " ")
		}
	}
	return text
}
