package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sputter/sputter/engine"
)

// An api is one of the two completion routes.
type api int

const (
	chatAPI api = iota
	textAPI
)

const (
	maxStops        = 16
	maxAlternatives = 20
	// textMaxTokens is OpenAI's default for max_tokens in /v1/completions.
	textMaxTokens = 16
)

// ignored are the parameters that cannot change an answer.
var ignored = []string{
	"user", "metadata", "store", "service_tier", "safety_identifier", "parallel_tool_calls", "prediction",
	"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
	// What clients add for gateways and for other servers.
	"cache_control", "cache_prompt", "cache_salt", "chat_id", "id", "id_slot", "keep_alive", "priority", "provider",
	"request_id", "return_progress", "route", "session_id", "timings_per_token", "trace", "usage",
}

// neutral are the values at which a parameter that is not supported does nothing.
var neutral = map[string][]string{
	"n":                    {`1`},
	"best_of":              {`1`},
	"echo":                 {`false`},
	"suffix":               {`""`},
	"tools":                {`[]`},
	"functions":            {`[]`},
	"tool_choice":          {`"none"`, `"auto"`},
	"function_call":        {`"none"`, `"auto"`},
	"response_format":      {`{"type":"text"}`},
	"modalities":           {`["text"]`},
	"repetition_penalty":   {`1`},
	"repeat_penalty":       {`1`},
	"length_penalty":       {`1`},
	"typical_p":            {`1`},
	"mirostat":             {`0`},
	"min_tokens":           {`0`},
	"stop_token_ids":       {`[]`},
	"use_beam_search":      {`false`},
	"reasoning_effort":     {`"none"`},
	"verbosity":            {`"medium"`},
	"chat_template_kwargs": {`{}`},
	"extra_body":           {`{}`},
}

// A request is what a client asked for, checked and tokenized.
type request struct {
	engine.Request
	api   api
	stops []string
	// structured means that a program parses the reply, so that a part is no use.
	structured bool
	// needsScript, unless nil, is why the model cannot be left to answer.
	needsScript error
	// parts divide a scripted reply.
	parts []part

	stream, includeUsage, returnIDs bool
}

// accept reads a request and puts it in the queue.
func (s *Server) accept(ctx context.Context, api api, body io.Reader) (*job, error) {
	p, err := readParams(body)
	if err != nil {
		return nil, err
	}
	options, _ := ctx.Value(optionsKey{}).(Options)
	r, err := s.parse(ctx, api, p, options.Script)
	if err != nil {
		return nil, err
	}
	options.Window = cmp.Or(options.Window, s.config.Window)
	if len(r.Prompt) > options.Window {
		return nil, newProblem(http.StatusBadRequest, string(engine.ErrContextLength),
			fmt.Sprintf("the prompt has %d tokens, and the window is %d; shorten it, or raise the server's --ctx", len(r.Prompt), options.Window))
	}
	j := newJob(ctx, r, options)
	return j, s.queue.push(j, s.config.Parallel, s.config.Queue)
}

func (s *Server) parse(ctx context.Context, api api, p *params, script *Script) (_ *request, err error) {
	s.parsing <- struct{}{}
	defer func() { <-s.parsing }()
	r, file := &request{api: api}, s.model.File()
	p.take("model", new(string), "a string") // any name means the one model
	var tokenize func(*engine.File) ([]int32, error)
	if api == chatAPI {
		tokenize = r.readChat(ctx, p)
	} else {
		tokenize = r.readText(p)
	}
	r.readSampling(p)
	r.readBias(p, file.Info().Vocabulary)
	r.readEnding(p)
	r.readDelivery(p)
	p.refuseRest(ignored, neutral)
	if p.err != nil {
		return nil, p.err
	}
	if err := r.follow(script, file); err != nil {
		return nil, err
	}
	// Tokenizing is the costly part, so it waits until the rest is known to be sound.
	r.Prompt, err = tokenize(file)
	return r, err
}

func (r *request) readText(p *params) func(*engine.File) ([]int32, error) {
	r.MaxTokens = textMaxTokens
	p.drop("logprobs", `false`)
	r.Logprobs = number(p, "logprobs", &r.Alternatives, 0, maxAlternatives)

	prompt := p.raw("prompt")
	var batch []json.RawMessage
	if json.Unmarshal(prompt, &batch) == nil && len(batch) > 0 && strings.ContainsRune(`"[`, rune(batch[0][0])) {
		if prompt = batch[0]; len(batch) > 1 {
			p.fail(unsupported("prompt", " as a batch: send a request for each"))
		}
	}
	var text string
	var ids []*int32
	if json.Unmarshal(prompt, &text) != nil && json.Unmarshal(prompt, &ids) != nil || slices.Contains(ids, nil) {
		p.invalid("prompt", "must be a string or an array of token ids")
	}
	if text == "" && len(ids) == 0 {
		p.invalid("prompt", "is empty")
	}
	return func(file *engine.File) ([]int32, error) {
		if text != "" {
			return file.Prompt(text)
		}
		return checkPrompt(ids, file.Info().Vocabulary)
	}
}

func checkPrompt(ids []*int32, vocabulary int) ([]int32, error) {
	prompt := make([]int32, len(ids))
	for i, id := range ids {
		if !inVocabulary(*id, vocabulary) {
			return nil, invalid("prompt", "has the id %d, outside the vocabulary of %d", *id, vocabulary)
		}
		prompt[i] = *id
	}
	return prompt, nil
}

func inVocabulary(id int32, vocabulary int) bool { return id >= 0 && int(id) < vocabulary }

func (r *request) readSampling(p *params) {
	number(p, "temperature", &r.Temperature, 0, 2)
	number(p, "presence_penalty", &r.PresencePenalty, -2, 2)
	number(p, "frequency_penalty", &r.FrequencyPenalty, -2, 2)
	number(p, "min_p", &r.MinP, 0, 1)
	number(p, "top_k", &r.TopK, -1, math.MaxInt32)
	r.TopK = max(r.TopK, 0)
	// To the engine 0 means off, and to a client the likeliest token alone.
	if number(p, "top_p", &r.TopP, 0, 1) && r.TopP == 0 {
		r.TopK = 1
	}

	r.Seed = rand.Uint64()
	if value := p.raw("seed"); value != nil {
		var ok bool
		if r.Seed, ok = parseSeed(string(value)); !ok {
			p.invalid("seed", "must be an integer of 64 bits")
		}
	}
}

// parseSeed goes through a float64 only if it must, as that keeps just 53 bits.
func parseSeed(text string) (seed uint64, ok bool) {
	if seed, err := strconv.ParseUint(text, 10, 64); err == nil {
		return seed, true
	}
	if seed, err := strconv.ParseInt(text, 10, 64); err == nil {
		return uint64(seed), true
	}
	value, err := strconv.ParseFloat(text, 64)
	return uint64(int64(value)), err == nil && value == math.Trunc(value) && math.Abs(value) <= 1<<53
}

func (r *request) readBias(p *params, vocabulary int) {
	p.take("logit_bias", &r.LogitBias, "an object from token ids to numbers")
	for id, bias := range r.LogitBias {
		if !inVocabulary(id, vocabulary) {
			p.invalid("logit_bias", "has the id %d, outside the vocabulary of %d", id, vocabulary)
		}
		if bias < -100 || bias > 100 {
			p.invalid("logit_bias", "for the id %d must be from -100 to 100, not %v", id, bias)
		}
	}
}

func (r *request) readEnding(p *params) {
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		// To the clients of other local servers, -1 means no limit.
		if p.drop(name, `-1`) {
			r.MaxTokens = 0
		}
		number(p, name, &r.MaxTokens, 1, math.MaxInt32)
	}
	r.IgnoreEOS = p.flag("ignore_eos")

	stop := p.raw("stop")
	var one string
	if stop != nil && json.Unmarshal(stop, &one) != nil && json.Unmarshal(stop, &r.stops) != nil {
		p.invalid("stop", "must be a string or an array of strings")
	}
	r.stops = slices.DeleteFunc(append(r.stops, one), func(stop string) bool { return stop == "" })
	if len(r.stops) > maxStops {
		p.invalid("stop", "has %d strings, and the limit is %d", len(r.stops), maxStops)
	}
}

func (r *request) readDelivery(p *params) {
	r.stream = p.flag("stream")
	r.returnIDs = p.flag("return_token_ids")
	if options := p.raw("stream_options"); options != nil {
		p.nested("stream_options", options, func(p *params) { r.includeUsage = p.flag("include_usage") })
	}
}
