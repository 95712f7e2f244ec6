package llamaserver

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
)

// A completion is one call of the server's /completion route.
type completion struct {
	request *harness.Request
	prompt  []int32
	slot    int
}

// A chunk is a reply, an event of a stream, or an error.
type chunk struct {
	Content   string
	Tokens    []int32
	Predicted int `json:"tokens_predicted"`
	Stop      bool
	StopType  string `json:"stop_type"`
	// Truncated means that the slot's window is full.
	Truncated bool
	Error     *serverError
}

type serverError struct {
	Code          int
	Type, Message string
}

// leaves reports whether the caller hangs up before the reply is whole.
func (c *completion) leaves() bool {
	return c.request.CancelAfter != nil && *c.request.CancelAfter < c.request.MaxTokens
}

// post returns what the caller received. With an error, the reply has no ending.
// A caller who leaves stops reading, but hangs up only when ctx ends: at any
// moment but one at which the server is held, that would race with its next batch.
func (c *completion) post(ctx context.Context, client *http.Client, url string) (reply harness.Reply, err error) {
	r := c.request
	response, err := send(ctx, client, url+"/completion", map[string]any{
		"prompt": c.prompt, "id_slot": c.slot, "n_predict": r.MaxTokens, "ignore_eos": r.IgnoreEOS,
		"temperature": r.Temperature, "stream": r.Stream || c.leaves(), "return_tokens": true,
		"seed": r.Seed & math.MaxInt32, // the server takes -1 for a random seed
	})
	if err != nil {
		return reply, err
	}
	defer func() {
		if reply.Finish != engine.FinishCancelled {
			response.Body.Close()
		}
	}()
	for lines := bufio.NewReader(response.Body); reply.Finish == ""; {
		line, err := lines.ReadBytes('\n')
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("data: "))); len(line) == 0 {
			if err != nil {
				return reply, err
			}
			continue
		}
		var part chunk
		if err := json.Unmarshal(line, &part); err != nil {
			return reply, fmt.Errorf("status %d came with %.60q: %w", response.StatusCode, line, err)
		}
		c.add(&reply, &part)
	}
	if reply.Finish != engine.FinishCancelled {
		_, _ = io.Copy(io.Discard, response.Body) // or the server would take the caller to have left
	}
	return reply, nil
}

func (c *completion) add(reply *harness.Reply, part *chunk) {
	reply.Tokens, reply.Text = append(reply.Tokens, part.Tokens...), reply.Text+part.Content
	switch {
	case part.Error != nil:
		reply.Finish, reply.Error = engine.FinishError, part.Error.report()
	case !part.Stop:
		if c.leaves() && part.Predicted >= *c.request.CancelAfter {
			reply.Finish = engine.FinishCancelled
		}
	case part.StopType == "eos":
		reply.Finish, reply.Tokens = engine.FinishStop, reply.Tokens[:max(len(reply.Tokens)-1, 0)]
	case part.Truncated && part.Predicted < c.request.MaxTokens:
		reply.Finish = engine.FinishLength
		reply.Error = &harness.Error{Code: engine.ErrContextLength, Message: `the reply is marked "truncated": the window is full`}
	default:
		reply.Finish = engine.FinishLength
	}
}

// report uses sputter's code where the server means the same, and else its own type.
func (e *serverError) report() *harness.Error {
	code := engine.Code(cmp.Or(e.Type, "server_error"))
	switch {
	case e.Type == "exceed_context_size_error":
		code = engine.ErrContextLength
	case strings.Contains(e.Message, "Context size has been exceeded"):
		code = engine.ErrKVExhausted
	}
	return &harness.Error{Code: code, Message: fmt.Sprintf("llama-server answered %d: %s", e.Code, e.Message)}
}
