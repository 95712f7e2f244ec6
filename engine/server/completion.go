package server

import (
	"cmp"
	"crypto/rand"
	"strings"
	"unicode/utf8"

	"github.com/sputter/sputter/engine"
)

// A completion is a whole reply or one chunk, on either route. It has no error
// field, because openai-go takes even "error": null for an error.
type completion struct {
	ID      string     `json:"id"`
	Object  string     `json:"object"`
	Created int64      `json:"created"`
	Model   string     `json:"model"`
	Choices []choice   `json:"choices"`
	Usage   *usage     `json:"usage,omitempty"`
	Sputter *extension `json:"sputter,omitempty"`
}

type choice struct {
	Index int `json:"index"`
	// One of these three is set.
	Text    *string  `json:"text,omitempty"`
	Message *message `json:"message,omitempty"`
	Delta   *message `json:"delta,omitempty"`
	// Logprobs is chatLogprobs, textLogprobs or nil.
	Logprobs     any            `json:"logprobs"`
	FinishReason *engine.Finish `json:"finish_reason"`
	TokenIDs     []int32        `json:"token_ids,omitempty"`
}

type message struct {
	Role string `json:"role,omitempty"`
	// Content is nil beside calls, unless there is some.
	Content   *string    `json:"content"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

// A toolCall is a whole call, or in a chunk the next of its arguments.
type toolCall struct {
	// Index is set in a chunk, and the id, type and name in only the first.
	Index    *int     `json:"index,omitempty"`
	ID       string   `json:"id,omitempty"`
	Type     string   `json:"type,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

// finishCalls is how a reply with calls ends, if it is whole.
const finishCalls engine.Finish = "tool_calls"

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
}

// An extension says what OpenAI's fields cannot.
type extension struct {
	// Error is why a reply that ends as "length" is short.
	Error    *cause  `json:"error,omitempty"`
	TokenIDs []int32 `json:"token_ids,omitzero"`
}

type cause struct {
	Code    string        `json:"code"`
	Message string        `json:"message"`
	Reason  engine.Reason `json:"reason,omitempty"`
}

func (r *reply) completion(c choice) completion {
	object := "text_completion"
	if c.Delta != nil {
		object = "chat.completion.chunk"
	} else if c.Message != nil {
		object = "chat.completion"
	}
	return completion{ID: r.id, Object: object, Created: r.job.arrived.Unix(), Model: r.file.Info().Name, Choices: []choice{c}}
}

// choice is the next tokens of the reply, followed by some more text.
func (r *reply) choice(tokens []engine.Token, more string, finish *engine.Finish) choice {
	c := choice{FinishReason: finish}
	if r.job.Logprobs && len(tokens) > 0 {
		c.Logprobs = r.logprobs(tokens)
	}
	var text strings.Builder
	var calls []toolCall
	for _, token := range tokens {
		if calls = r.openCalls(calls); r.calls == 0 {
			text.WriteString(token.Text)
		} else {
			calls = r.addArguments(calls, token.Text)
		}
		r.ids = append(r.ids, token.ID)
	}
	text.WriteString(more)
	if finish != nil && *finish == engine.FinishStop && len(r.job.parts) > 1 {
		calls, c.FinishReason = r.openCalls(calls), new(finishCalls)
	}
	if r.job.returnIDs {
		c.TokenIDs = r.ids[len(r.ids)-len(tokens):]
	}

	m := &message{ToolCalls: calls}
	if text.Len() > 0 || r.calls == 0 {
		m.Content = new(text.String())
	}
	if !r.begun {
		m.Role = "assistant"
	}
	switch {
	case r.job.api == textAPI:
		c.Text = m.Content
	case r.job.stream:
		c.Delta = m
	default:
		c.Message = m
	}
	return c
}

// openCalls appends the calls that begin at the reply's next token.
func (r *reply) openCalls(calls []toolCall) []toolCall {
	for parts := r.job.parts; r.calls+1 < len(parts) && parts[r.calls+1].from <= len(r.ids); r.calls++ {
		scripted := parts[r.calls+1]
		call := toolCall{ID: cmp.Or(scripted.id, "call_"+rand.Text()), Type: "function", Function: function{Name: scripted.name}}
		if r.job.stream {
			call.Index = new(r.calls)
		}
		calls = append(calls, call)
	}
	return calls
}

// addArguments adds to the latest call, which an earlier chunk may have opened.
func (r *reply) addArguments(calls []toolCall, text string) []toolCall {
	if len(calls) == 0 {
		calls = append(calls, toolCall{Index: new(r.calls - 1)})
	}
	calls[len(calls)-1].Function.Arguments += text
	return calls
}

func (r *reply) usage() *usage {
	return &usage{len(r.job.Prompt), len(r.ids), len(r.job.Prompt) + len(r.ids)}
}

// extension is nil when there is nothing to add.
func (r *reply) extension(end *ending) *extension {
	var e extension
	if end.err != nil && end.finish != engine.FinishError {
		p := describe(end.err)
		e.Error = &cause{p.Code, p.Message, p.Reason}
	}
	if r.job.returnIDs {
		e.TokenIDs = r.ids
	}
	if e.Error == nil && e.TokenIDs == nil {
		return nil
	}
	return &e
}

type chatLogprobs struct {
	Content []scoredToken `json:"content"`
}

type scoredToken struct {
	Token   string  `json:"token"`
	Logprob float64 `json:"logprob"`
	// Bytes are numbers, as a []byte would become base64.
	Bytes        []int         `json:"bytes"`
	Alternatives []scoredToken `json:"top_logprobs,omitzero"`
}

type textLogprobs struct {
	Tokens       []string             `json:"tokens"`
	Logprobs     []float64            `json:"token_logprobs"`
	Alternatives []map[string]float64 `json:"top_logprobs"`
	// Offsets count characters from the start of the reply.
	Offsets []int `json:"text_offset"`
}

func (r *reply) logprobs(tokens []engine.Token) any {
	scored := make([]scoredToken, len(tokens))
	for i, token := range tokens {
		scored[i] = r.score(token.ID, token.Logprob)
		scored[i].Alternatives = make([]scoredToken, len(token.Alternatives))
		for k, alternative := range token.Alternatives {
			scored[i].Alternatives[k] = r.score(alternative.ID, alternative.Logprob)
		}
	}
	if r.job.api == chatAPI {
		return chatLogprobs{scored}
	}
	var columns textLogprobs
	for _, token := range scored {
		// As in OpenAI's, the chosen token is there even if it is not among the likeliest.
		top := map[string]float64{token.Token: token.Logprob}
		for _, alternative := range token.Alternatives {
			if _, taken := top[alternative.Token]; !taken {
				top[alternative.Token] = alternative.Logprob
			}
		}
		columns.Tokens = append(columns.Tokens, token.Token)
		columns.Logprobs = append(columns.Logprobs, token.Logprob)
		columns.Alternatives = append(columns.Alternatives, top)
		columns.Offsets = append(columns.Offsets, r.offset)
		r.offset += utf8.RuneCountInString(token.Token)
	}
	return columns
}

func (r *reply) score(id int32, logprob float64) scoredToken {
	piece := r.file.Piece(id)
	bytes := make([]int, len(piece))
	for i := range len(piece) {
		bytes[i] = int(piece[i])
	}
	return scoredToken{Token: strings.ToValidUTF8(piece, "\uFFFD"), Logprob: finite(logprob), Bytes: bytes}
}

// finite writes a probability of zero as OpenAI does, since JSON has no -Inf.
func finite(logprob float64) float64 {
	const impossible = -9999
	if logprob > impossible {
		return min(logprob, 0)
	}
	return impossible
}
