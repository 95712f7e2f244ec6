// Package chat lays out a conversation in a model's own template.
//
// Ordinary messages get the ids that transformers' apply_chat_template gives.
// The one difference is deliberate: the text of a special token inside a message
// stays text, so that a message cannot end its turn and forge another.
package chat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/sputter/sputter/engine/internal/gguf"
	"github.com/sputter/sputter/engine/internal/tokenizer"
)

// ErrNoTemplate is the error of a model that was not made for chat.
var ErrNoTemplate = errors.New("the model has no chat template, so give it a raw prompt")

// Message is one turn of a conversation.
type Message struct {
	Role    string
	Content string
	// Fields are its other keys, such as tool_calls.
	Fields Values
}

// Values are JSON values by name. A template sees the keys of each in their order.
type Values map[string]json.RawMessage

// Template is a model's chat template. It is safe for concurrent use.
type Template struct {
	compiled  func() (*jinja.Template, error)
	tokenizer *tokenizer.Tokenizer
}

// FromGGUF returns the model's template. A model whose template is missing or
// broken still completes raw text, so that error waits for Encode.
func FromGGUF(f *gguf.File, tok *tokenizer.Tokenizer) *Template {
	source, err := gguf.Optional(f.String, "tokenizer.chat_template", "")
	return &Template{tokenizer: tok, compiled: sync.OnceValues(func() (*jinja.Template, error) {
		if err != nil {
			return nil, err
		}
		return compile(source)
	})}
}

func compile(source string) (*jinja.Template, error) {
	if source == "" {
		return nil, ErrNoTemplate
	}
	// Python's Jinja does both of these, and the Go one neither.
	source = strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	return contain(func() (*jinja.Template, error) { return jinja.Compile(source) })
}

// Encode returns the prompt that asks for the assistant's next turn. It is
// complete: the template supplies the BOS token if the model wants one.
func (t *Template) Encode(messages []Message) ([]int32, error) {
	return t.EncodeWith(context.Background(), messages, nil)
}

// EncodeWith is Encode with more variables for the template, such as tools.
func (t *Template) EncodeWith(ctx context.Context, messages []Message, variables Values) ([]int32, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	compiled, err := t.compiled()
	if err != nil {
		return nil, err
	}
	if len(messages) == 0 {
		return nil, errors.New("the conversation has no messages")
	}
	turns := make([]jinja.Value, len(messages))
	for i, m := range messages {
		t.tokenizer.WarnOfDropped(m.Content)
		turns[i] = t.object(map[string]any{"role": t.quote(m.Role), "content": t.quote(m.Content)}, m.Fields)
	}
	bos, _ := t.tokenizer.BOS()
	rendered, err := contain(func() (string, error) {
		return compiled.RenderValues(t.object(map[string]any{
			"messages":              turns,
			"add_generation_prompt": true,
			"bos_token":             t.tokenizer.Piece(bos),
			"eos_token":             t.tokenizer.Piece(t.tokenizer.EOS()),
			"tools":                 nil,
			"documents":             nil,
		}, variables).AsDict().Data)
	})
	if err != nil {
		return nil, err
	}
	text, quoted := unquote(rendered)
	return t.tokenizer.EncodeFunc(text, func(offset int) bool { return !quoted[offset] }), nil
}

func (t *Template) object(plain map[string]any, values Values) jinja.Value {
	object := jinja.FromGoValue(plain)
	for name, value := range values {
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.UseNumber()
		object.AsDict().Set(name, t.decode(decoder))
	}
	return object
}

// decode reads the next value of valid JSON, and quotes its strings.
func (t *Template) decode(decoder *json.Decoder) jinja.Value {
	token, _ := decoder.Token()
	switch token {
	case json.Delim('['):
		var items []jinja.Value
		for decoder.More() {
			items = append(items, t.decode(decoder))
		}
		_, _ = decoder.Token()
		return jinja.NewList(items)
	case json.Delim('{'):
		object := jinja.NewDict()
		for decoder.More() {
			object.AsDict().Set(t.decode(decoder).AsString(), t.decode(decoder))
		}
		_, _ = decoder.Token()
		return object
	}
	if text, ok := token.(string); ok {
		token = t.quote(text)
	}
	return jinja.FromGoValue(token)
}

// contain runs the template engine. A template is part of the model file, so a
// panic that it provokes is bad input.
func contain[T any](run func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("chat template: %v", cause)
		}
	}()
	if result, err = run(); err != nil {
		err = fmt.Errorf("chat template: %w", err)
	}
	return result, err
}

// mark says that no control token starts at the next character. Templates trim,
// split and reorder messages, so the mark has to travel inside the text. It is a
// Unicode noncharacter, and a message that has one gets it marked in turn.
const mark = "\uFDD0"

func (t *Template) quote(text string) string {
	// Stray bytes at the ends of two neighbours could otherwise join into a mark.
	text = strings.ToValidUTF8(text, "\uFFFD")
	var quoted strings.Builder
	for text != "" {
		if strings.HasPrefix(text, mark) || t.tokenizer.OpensControl(text) {
			quoted.WriteString(mark)
		}
		_, size := utf8.DecodeRuneInString(text)
		quoted.WriteString(text[:size])
		text = text[size:]
	}
	return quoted.String()
}

// unquote removes the marks, and returns the offsets that they pointed at.
func unquote(rendered string) (string, map[int]bool) {
	var text strings.Builder
	quoted := map[int]bool{}
	for {
		before, after, found := strings.Cut(rendered, mark)
		text.WriteString(before)
		if !found {
			return text.String(), quoted
		}
		quoted[text.Len()] = true
		_, size := utf8.DecodeRuneInString(after)
		text.WriteString(after[:size])
		rendered = after[size:]
	}
}
