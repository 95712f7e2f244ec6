package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/sputter/sputter/engine"
)

// CodeConnection is the code of a reply whose connection ended before it did.
const CodeConnection engine.Code = "connection_broken"

// A serverPart is one line of a stream, or the whole of any other body.
type serverPart struct {
	status   int
	streamed bool
	data     []byte
}

// serverRead sends a request, and hands over its reply part by part.
func serverRead(client *http.Client, post *http.Request, parts chan<- serverPart) error {
	response, err := client.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	streamed := response.Header.Get("Content-Type") == "text/event-stream"
	for body := bufio.NewReader(response.Body); ; {
		part := serverPart{status: response.StatusCode, streamed: streamed}
		if streamed {
			part.data, err = body.ReadBytes('\n')
		} else {
			part.data, err = io.ReadAll(body)
		}
		if err != nil {
			return err
		}
		if part.data = bytes.TrimSpace(part.data); streamed && len(part.data) == 0 {
			continue
		}
		select {
		case parts <- part:
		case <-post.Context().Done():
			return post.Context().Err()
		}
		if !streamed {
			return nil
		}
	}
}

// serverBody is a reply, a chunk or an error. It is written apart from the
// server's own types, so that a mistake in those shows.
type serverBody struct {
	Choices []struct {
		Text           string
		Message, Delta struct{ Content string }
		FinishReason   engine.Finish `json:"finish_reason"`
		TokenIDs       []int32       `json:"token_ids"`
	}
	Error   json.RawMessage
	Sputter struct {
		Error    *Error
		TokenIDs []int32 `json:"token_ids"`
	}
}

// A serverTranscript builds a reply from its parts, and judges [Terminal] on them.
type serverTranscript struct {
	// ended means that a part has said how the reply ends, and done that nothing
	// more is due.
	ended, done bool
	breach      string
}

func (t *serverTranscript) violate(format string, args ...any) {
	t.breach = cmp.Or(t.breach, fmt.Sprintf(format, args...))
}

func (t *serverTranscript) add(part serverPart, reply *Reply) {
	data, isData := bytes.CutPrefix(part.data, []byte("data: "))
	var body serverBody
	switch {
	case t.done:
		t.violate("%.60q follows [DONE]", part.data)
	case part.streamed && !isData:
		t.violate("clients drop the line %.60q", part.data)
	case part.streamed && string(data) == "[DONE]":
		t.done = true
	case json.Unmarshal(data, &body) != nil:
		t.violate("status %d came with %.60q, which is not JSON", part.status, data)
	case t.ended:
		t.violate("%.60q follows the ending %s", data, reply.traced().Ending())
	default:
		t.read(&body, reply)
		t.done = !part.streamed
		if want := serverStatus(reply); !part.streamed && part.status != want {
			t.violate("the ending %s came with status %d, not %d", reply.traced().Ending(), part.status, want)
		}
	}
}

func (t *serverTranscript) read(body *serverBody, reply *Reply) {
	for _, choice := range body.Choices {
		reply.Tokens = append(reply.Tokens, choice.TokenIDs...)
		reply.Text += choice.Text + choice.Message.Content + choice.Delta.Content
		reply.Finish, reply.Error = choice.FinishReason, body.Sputter.Error
	}
	if body.Error != nil {
		reply.Finish, reply.Error = engine.FinishError, &Error{}
		if json.Unmarshal(body.Error, reply.Error) != nil || reply.Error.Code == "" {
			t.violate("the error %.60s has no code", body.Error)
		}
	}
	if t.ended = reply.Finish != ""; t.ended && !slices.Equal(body.Sputter.TokenIDs, reply.Tokens) {
		t.violate("the ending lists %d tokens, which are not the %d that were sent", len(body.Sputter.TokenIDs), len(reply.Tokens))
	}
}

// close is the end of the connection, which a wire fault may have cut.
func (t *serverTranscript) close(reply *Reply, cut bool) {
	if !t.ended {
		reply.Finish = engine.FinishError
		reply.Error = &Error{Code: CodeConnection, Message: "the reply broke off with no finish_reason and no error"}
	}
	switch {
	case cut:
	case !t.ended:
		t.violate("the reply broke off after %d tokens, with no finish_reason and no error", len(reply.Tokens))
	case !t.done:
		t.violate("the stream has no [DONE]")
	}
}

func serverStatus(reply *Reply) int {
	switch {
	case reply.Finish != engine.FinishError:
		return http.StatusOK
	case reply.code() == engine.ErrContextLength || reply.code() == engine.ErrInvalid:
		return http.StatusBadRequest
	case reply.code() == engine.ErrInternal:
		return http.StatusInternalServerError
	default:
		return http.StatusServiceUnavailable
	}
}
