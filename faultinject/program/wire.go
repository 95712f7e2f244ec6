package program

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
)

// client talks only to the address that it is given: it takes no proxy from the
// environment, and follows no redirect.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// codeBadReply is the code of an answer that is neither a completion nor an error.
const codeBadReply engine.Code = "bad_reply"

// A part is the data of one event of a stream, or the whole of any other body.
type part struct {
	status int
	// stray means a line of a stream that is no field of an event.
	streamed, stray bool
	data            []byte
}

// fetch makes a request, and hands over its answer part by part.
func fetch(request *http.Request, deliver func(part)) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	status, body := response.StatusCode, http.MaxBytesReader(nil, response.Body, maxOutput)
	if status != http.StatusOK || !strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
		data, err := io.ReadAll(body)
		if err == nil {
			deliver(part{status: status, data: bytes.TrimSpace(data)})
		}
		return err
	}

	var data []byte
	endEvent := func() {
		if data = bytes.TrimSpace(data); len(data) > 0 {
			deliver(part{status: status, streamed: true, data: data})
		}
		data = nil
	}
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxOutput)
	for lines.Scan() {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))
		switch field, value, _ := bytes.Cut(line, []byte(":")); string(field) {
		case "data":
			data = append(append(data, value...), '\n')
		case "", "event", "id", "retry":
			if len(line) == 0 {
				endEvent()
			}
		default:
			deliver(part{status: status, streamed: true, stray: true, data: bytes.Clone(line)})
		}
	}
	if lines.Err() == nil {
		endEvent()
	}
	return lines.Err()
}

// A completion is a reply, a chunk or an error, of either route.
type completion struct {
	Choices []struct {
		Text           string
		Message, Delta struct {
			Content, Reasoning string
			ReasoningContent   string `json:"reasoning_content"`
		}
		FinishReason engine.Finish `json:"finish_reason"`
	}
	Usage usage
	Error any
}

// A usage is zero if the server gave none.
type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
}

// A transcript builds a reply from its parts, and judges [harness.Terminal] on them.
type transcript struct {
	reply harness.Reply
	text  strings.Builder
	usage usage
	// pieces counts the parts with text, which stand for tokens.
	status, pieces int
	// done means that no [DONE] is due any more.
	done   bool
	breach string
}

func (t *transcript) violate(format string, args ...any) {
	t.breach = cmp.Or(t.breach, fmt.Sprintf(format, args...))
}

func (t *transcript) fail(code engine.Code, format string, args ...any) {
	t.reply.Finish, t.reply.Error, t.done = engine.FinishError, &harness.Error{Code: code, Message: fmt.Sprintf(format, args...)}, true
}

func (t *transcript) add(p part) {
	var c completion
	malformed := json.Unmarshal(p.data, &c) != nil
	switch t.status = p.status; {
	case p.stray:
		t.violate("clients drop the line %.60q", p.data)
	case p.streamed && string(p.data) == "[DONE]":
		t.done = true
	case c.Error != nil || p.status != http.StatusOK:
		code, message := describe(c.Error, p)
		if t.fail(code, "%s", message); !p.streamed && p.status == http.StatusOK {
			t.violate("an error came with status 200")
		}
	case p.streamed && malformed:
		t.violate("the event %.60q is no completion", p.data)
	case !p.streamed && (malformed || len(c.Choices) == 0):
		t.fail(codeBadReply, "status 200 came with %.60q, which is no completion", p.data)
		t.violate("%s", t.reply.Error.Message)
	default:
		if t.read(&c); !p.streamed {
			t.reply.Finish, t.done = cmp.Or(t.reply.Finish, engine.FinishStop), true
		}
	}
}

func (t *transcript) read(c *completion) {
	t.usage = cmp.Or(c.Usage, t.usage)
	for _, choice := range c.Choices {
		m := cmp.Or(choice.Message, choice.Delta)
		if text := cmp.Or(m.ReasoningContent, m.Reasoning) + cmp.Or(m.Content, choice.Text); text != "" {
			if t.reply.Finish != "" {
				t.violate("the text %.24q follows the ending %q", text, t.reply.Finish)
			}
			t.text.WriteString(text)
			t.pieces++
		}
		if finish := choice.FinishReason; finish == engine.FinishError || finish == "abort" {
			t.fail(engine.Code(finish), "the finish_reason is %q", finish)
		} else {
			t.reply.Finish = cmp.Or(t.reply.Finish, finish)
		}
	}
}

// close is the end of a connection whose server still runs.
func (t *transcript) close(err error) {
	switch {
	case t.reply.Finish == "":
		t.fail(harness.CodeConnection, "the reply broke off with no finish_reason and no error (%v)", cmp.Or(err, io.EOF))
		t.violate("the reply broke off with no finish_reason and no error")
	case !t.done:
		t.violate("the stream has no [DONE]")
	}
}

// describe reads an error, which is an object in OpenAI's API and may be anything
// in another's.
func describe(failure any, p part) (engine.Code, string) {
	fields, _ := failure.(map[string]any)
	plain, _ := failure.(string)
	code, _ := fields["code"].(string)
	kind, _ := fields["type"].(string)
	message, _ := fields["message"].(string)
	message = fmt.Sprintf("%.300s", cmp.Or(message, plain, string(p.data)))
	if !p.streamed {
		message = fmt.Sprintf("status %d: %s", p.status, message)
	}
	return engine.Code(fmt.Sprintf("%.60s", cmp.Or(code, kind, "server_error"))), message
}
