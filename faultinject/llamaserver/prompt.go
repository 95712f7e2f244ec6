package llamaserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
)

// prompts has the tokens of a scenario's prompts. They are the server's own, so
// the model may be one that sputter's engine cannot read.
type prompts struct {
	// start is what a context begins with: a BOS token, or nothing.
	start []int32
	texts map[promptText][]int32
}

// A promptText with no text stands for the prose of prompt_tokens.
type promptText struct {
	text string
	chat bool
}

// after is a request's prompt, in a context that holds a history.
func (p *prompts) after(history []int32, r *harness.Request) []int32 {
	end := len(history) + r.PromptTokens
	if len(history) == 0 {
		history = p.start
	}
	text := p.texts[promptText{r.Prompt, r.Chat}]
	tokens := slices.Concat(history, text)
	if r.PromptTokens == 0 {
		return tokens
	}
	for len(tokens) < end {
		tokens = append(tokens, text...)
	}
	return tokens[:end]
}

// readPrompts asks before the first request, while the server is alive and idle.
func (in *instance) readPrompts(ctx context.Context) (err error) {
	in.prompts.texts = map[promptText][]int32{}
	if in.prompts.start, err = in.tokenize(ctx, "", true); err != nil {
		return err
	}
	for i, r := range in.rig.Scenario.Requests {
		key := promptText{r.Prompt, r.Chat}
		if in.prompts.texts[key] != nil {
			continue
		}
		if in.prompts.texts[key], err = in.tokensOf(ctx, key); err != nil {
			return fmt.Errorf("request %d: %w", i, err)
		}
	}
	return nil
}

func (in *instance) tokensOf(ctx context.Context, p promptText) (tokens []int32, err error) {
	switch {
	case p.text == "":
		p.text, err = prose(ctx)
	case p.chat:
		var templated struct{ Prompt string }
		err = in.call(ctx, "/apply-template", map[string]any{"messages": []map[string]string{{"role": "user", "content": p.text}}}, &templated)
		p.text = templated.Prompt
	}
	if err != nil {
		return nil, err
	}
	tokens, err = in.tokenize(ctx, p.text, false)
	if start := in.prompts.start; len(tokens) > len(start) && slices.Equal(tokens[:len(start)], start) {
		tokens = tokens[len(start):] // a template may have its own
	}
	if err == nil && len(tokens) == 0 {
		return nil, errors.New("the model has no tokens for the prompt")
	}
	return tokens, err
}

// prose is the text that fills the engine's prompts.
func prose(ctx context.Context) (string, error) {
	file, err := engine.Open(ctx, "builtin", nil)
	if err != nil {
		return "", err
	}
	defer file.Close()
	tokens, err := file.Filler(file.Info().Window)
	return file.Text(tokens), err
}

func (in *instance) tokenize(ctx context.Context, text string, first bool) ([]int32, error) {
	var answer struct{ Tokens []int32 }
	err := in.call(ctx, "/tokenize", map[string]any{"content": text, "add_special": first}, &answer)
	return answer.Tokens, err
}

func (in *instance) call(ctx context.Context, route string, request, answer any) error {
	response, err := send(ctx, in.client, in.url+route, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK || json.Unmarshal(body, answer) != nil {
		return fmt.Errorf("llama-server answered %s with status %d and %.200q", route, response.StatusCode, body)
	}
	return nil
}

// send posts a request as JSON or, if it is nil, gets the URL.
func send(ctx context.Context, client *http.Client, url string, request any) (*http.Response, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	method := http.MethodPost
	if request == nil {
		method, body = http.MethodGet, nil
	}
	call, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return client.Do(call)
}
