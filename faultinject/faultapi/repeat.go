package faultapi

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"
)

// What a model wrote is the strings under textKeys, reached through those and
// pathKeys, in completions, chat completions and the Responses API alike.
var (
	textKeys = []string{"arguments", "content", "delta", "reasoning", "reasoning_content", "text"}
	pathKeys = []string{"choices", "function", "item", "message", "output", "part", "response", "summary", "tool_calls"}
)

// A repeater turns a stream's text to "!", which is token 0 in many vocabularies,
// and so what a row of zeros gives.
type repeater struct {
	// outputs follows each text of the Responses API, which sends it in deltas and
	// then again whole.
	outputs map[outputKey]*output
}

type outputKey struct {
	Output  int `json:"output_index"`
	Content int `json:"content_index"`
	Summary int `json:"summary_index"`
}

type output struct{ said, sent strings.Builder }

// keep notes an event that goes on unchanged.
func (r *repeater) keep(data []byte) { r.change(data, func(text string) string { return text }) }

// spoil makes an event's text one "!".
func (r *repeater) spoil(data []byte) []byte {
	return r.change(data, func(string) string { return "!" })
}

func (r *repeater) change(data []byte, to func(string) string) []byte {
	var head struct {
		Type string
		outputKey
	}
	_ = json.Unmarshal(data, &head) // rewrite leaves alone what is not JSON
	switch {
	case !strings.HasPrefix(head.Type, "response."):
		return rewrite(data, to)
	case !strings.HasSuffix(head.Type, ".delta"):
		return rewrite(data, r.asSent)
	}
	if r.outputs == nil {
		r.outputs = map[outputKey]*output{}
	}
	if r.outputs[head.outputKey] == nil {
		r.outputs[head.outputKey] = &output{}
	}
	return rewrite(data, func(text string) string {
		o := r.outputs[head.outputKey]
		o.said.WriteString(text)
		o.sent.WriteString(to(text))
		return to(text)
	})
}

func (r *repeater) asSent(text string) string {
	for _, o := range r.outputs {
		if o.said.String() == text {
			return o.sent.String()
		}
	}
	return text
}

// repeatWhole turns each character of a whole reply's text to "!".
func repeatWhole(body []byte) []byte {
	return rewrite(body, func(text string) string { return strings.Repeat("!", utf8.RuneCountInString(text)) })
}

// rewrite changes each text in some JSON. If none changes, nor do the bytes.
func rewrite(data []byte, to func(string) string) []byte {
	var body any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&body) != nil || !rewriteValue(body, to) {
		return data
	}
	data, _ = json.Marshal(body) // it came from JSON
	return data
}

func rewriteValue(value any, to func(string) string) (changed bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			changed = rewriteValue(item, to) || changed
		}
	case map[string]any:
		for key, field := range value {
			isText := slices.Contains(textKeys, key)
			if text, _ := field.(string); isText && text != "" {
				value[key] = to(text)
				changed = changed || value[key] != field
			} else if isText || slices.Contains(pathKeys, key) {
				changed = rewriteValue(field, to) || changed
			}
		}
	}
	return changed
}
