package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/server"
)

func TestBadRequestsNameTheirCause(t *testing.T) {
	f := start(t, setup{Config: server.Config{MaxBody: 2000}})
	chat := func(more fields) string { return asking("Hi").with(more).String() }
	message := func(m fields) string { return fields{"messages": []fields{m}}.String() }
	for _, tc := range []struct {
		route, body string
		status      int
		param, says string
	}{
		{chatRoute, ``, 400, "", "not valid JSON"},
		{chatRoute, `{"messages":[`, 400, "", "not valid JSON"},
		{chatRoute, chat(nil) + `{}`, 400, "", "not valid JSON"},
		{chatRoute, `[]`, 400, "", "must be a JSON object"},
		{chatRoute, `null`, 400, "", "must be a JSON object"},
		{textRoute, "{\"prompt\":\"caf\xe9\"}", 400, "", "not valid UTF-8"},
		{textRoute, `{"prompt":"cut \ud83d"}`, 400, "", `\ud83d is half`},
		{textRoute, `{"prompt":"\ud83d\ude00\uDE00\n"}`, 400, "", `\uDE00 is half`},
		{textRoute, `{"prompt":"\ud83d\ud83d\ude00"}`, 400, "", `\ud83d is half`},
		{chatRoute, chat(fields{"user": strings.Repeat("x", 2000)}), 413, "", "limit of 2000 bytes"},
		{chatRoute, `{}`, 400, "messages", "missing or empty"},
		{chatRoute, `{"messages":[]}`, 400, "messages", "missing or empty"},
		{chatRoute, `{"messages":"Hi"}`, 400, "messages", "must be an array"},
		{chatRoute, `{"messages":[null]}`, 400, "messages[0]", "must be an object"},
		{chatRoute, message(fields{"role": "robot", "content": "1"}), 400, "messages[0].role", `not "robot"`},
		{chatRoute, message(fields{"role": "user"}), 400, "messages[0].content", "must be a string"},
		{chatRoute, message(fields{"role": "assistant", "tool_calls": []int{1}}), 400, "messages[0].tool_calls[0]", "must be an object"},
		{chatRoute, message(fields{"role": "assistant", "content": "A", "prefix": true}), 400, "messages[0].prefix", "except as false"},
		{chatRoute, asking(7).String(), 400, "messages[0].content", "must be a string"},
		{chatRoute, asking([]fields{{"type": "image_url"}}).String(), 400, "messages[0].content[0].type", "image_url"},
		{chatRoute, asking([]fields{{"type": "text"}}).String(), 400, "messages[0].content[0].text", "missing"},
		{chatRoute, chat(fields{"model": 1}), 400, "model", "a string"},
		{chatRoute, chat(fields{"max_tokens": "9"}), 400, "max_tokens", "an integer"},
		{chatRoute, chat(fields{"max_completion_tokens": 0}), 400, "max_completion_tokens", "from 1"},
		{chatRoute, chat(fields{"max_tokens": 2.5}), 400, "max_tokens", "not 2.5"},
		{chatRoute, chat(fields{"max_tokens": -2}), 400, "max_tokens", "not -2"},
		{chatRoute, chat(fields{"seed": 1e30}), 400, "seed", "64 bits"},
		{chatRoute, chat(fields{"seed": "1"}), 400, "seed", "64 bits"},
		{chatRoute, chat(fields{"reasoning_effort": "high"}), 400, "reasoning_effort", `except as "none"`},
		{chatRoute, chat(fields{strings.Repeat("x", 999): 1}), 400, strings.Repeat("x", 64), "not supported"},
		{chatRoute, chat(fields{"temperature": 2.5}), 400, "temperature", "from 0 to 2"},
		{chatRoute, chat(fields{"seed": 1.5}), 400, "seed", "an integer"},
		{chatRoute, chat(fields{"stream": "yes"}), 400, "stream", "true or false"},
		{chatRoute, chat(fields{"stream_options": fields{"include_usage": 1}}), 400, "stream_options.include_usage", "true or false"},
		{chatRoute, chat(fields{"stop": 1}), 400, "stop", "a string"},
		{chatRoute, chat(fields{"stop": slices.Repeat([]string{"a"}, 17)}), 400, "stop", "limit is 16"},
		{chatRoute, chat(fields{"logit_bias": fields{"512": 1}}), 400, "logit_bias", "outside the vocabulary"},
		{chatRoute, chat(fields{"logit_bias": fields{"5": 101}}), 400, "logit_bias", "-100 to 100"},
		{chatRoute, chat(fields{"logit_bias": fields{"the": 1}}), 400, "logit_bias", "token ids"},
		{chatRoute, chat(fields{"top_logprobs": 2}), 400, "top_logprobs", "needs logprobs"},
		{chatRoute, chat(fields{"n": 2}), 400, "n", "not supported, except as 1"},
		{chatRoute, chat(fields{"tools": []fields{{"type": "function"}}}), 400, "tools[0].function", "must be an object"},
		{chatRoute, chat(fields{"tools": weather}), 400, "tools", "must be an array"},
		{chatRoute, chat(fields{"tool_choice": "always"}), 400, "tool_choice", "none, auto, required"},
		{chatRoute, chat(fields{"tool_choice": "required"}), 400, "tool_choice", "needs tools"},
		{chatRoute, chat(fields{"tools": []fields{weather}, "tool_choice": "required"}), 400, "tool_choice", "script the reply"},
		{chatRoute, chat(fields{"tools": []fields{weather}, "tool_choice": weather}), 400, "tool_choice", "script the reply"},
		{chatRoute, chat(fields{"response_format": fields{"type": "json_schema"}}), 400, "response_format", "script the reply"},
		{chatRoute, chat(fields{"response_format": fields{"type": "yaml"}}), 400, "response_format.type", "json_schema"},
		{chatRoute, chat(fields{"response_format": fields{"type": "json_object"}}), 400, "response_format", "script the reply"},
		{chatRoute, chat(fields{"temprature": 1}), 400, "temprature", "not supported"},
		{textRoute, `{}`, 400, "prompt", "must be a string"},
		{textRoute, `{"prompt":""}`, 400, "prompt", "empty"},
		{textRoute, `{"prompt":[]}`, 400, "prompt", "empty"},
		{textRoute, `{"prompt":[5,null]}`, 400, "prompt", "token ids"},
		{textRoute, `{"prompt":["a","b"]}`, 400, "prompt", "batch"},
		{textRoute, `{"prompt":[2147483647]}`, 400, "prompt", "outside the vocabulary"},
		{textRoute, `{"prompt":"a","echo":true}`, 400, "echo", "not supported"},
		{"/chat/completions", chat(nil), 404, "", "base URL ends in /v1"},
		{"/v1/responses", `{}`, 404, "", "use /v1/chat/completions"},
		{"/health", ``, 405, "", "takes GET"},
	} {
		a := f.send(http.MethodPost, tc.route, tc.body)
		p := a.problem
		if a.status != tc.status || p.Code == "" || p.Param != tc.param || !strings.Contains(p.Message, tc.says) || !strings.HasPrefix(p.Message, tc.param) {
			t.Errorf("%.100s\ngot %d %swant %d about %q that says %q", tc.body, a.status, a.raw, tc.status, tc.param, tc.says)
		}
	}
}

func TestWhatOrdinaryClientsSendIsAccepted(t *testing.T) {
	f := start(t, setup{})
	want := f.model.File().Text(f.direct(engine.Request{Prompt: f.chat(question)}))
	for _, body := range []string{
		asking(question).String(),
		"\uFEFF\r\n" + asking(question).String() + "\r\n",
		asking([]fields{{"type": "text", "text": "What is a"}, {"type": "text", "text": " lighthouse?"}}).String(),
		asking(question).with(fields{
			"model": "gpt-4o", "n": 1, "user": "u", "tools": []int{}, "stop": nil, "seed": -1, "audio": nil,
			"response_format": fields{"type": "text"}, "top_p": 0, "temperature": 2,
		}).String(),
		fields{"messages": []fields{{"role": "user", "content": question, "id": 17, "createdAt": "noon"}}}.String(),
		asking(question).with(fields{"tools": []fields{weather}, "tool_choice": "none", "prompt_cache_options": fields{"ttl": "30m"}}).String(),
		asking(question).with(fields{"tools": []fields{weather}, "parallel_tool_calls": false}).String(),
		asking(question).with(fields{"tools": []fields{weather}, "tool_choice": fields{"type": "allowed_tools", "allowed_tools": fields{"mode": "auto"}}}).String(),
		asking(question).with(fields{
			"max_tokens": -1, "stop_token_ids": []int{}, "min_tokens": 0, "typical_p": 1, "chat_template_kwargs": fields{},
			"user": json.RawMessage(`"\ud83d\ude00 \\ud83d \ufffd"`),
		}).String(),
	} {
		if a := f.send(http.MethodPost, chatRoute, body); a.text != want || a.finish != "stop" || strings.Contains(a.raw, "sputter") {
			t.Errorf("%s\ngot %swant %q", body, a.raw, want)
		}
	}
	ids := f.prompt(keeper)
	for _, prompt := range []any{keeper, []string{keeper}, ids, [][]int32{ids}} {
		if a := f.post(textRoute, fields{"prompt": prompt}); !strings.HasPrefix(a.text, " counted the ships") || len(a.ids) != 16 {
			t.Errorf("prompt %v: %s", prompt, a.raw)
		}
	}
}

func TestTwoSpellingsOfARequestGetOneReply(t *testing.T) {
	f := start(t, setup{})
	sampled := fields{"prompt": "A", "temperature": 2, "ignore_eos": true}
	turns := func(reply fields) fields {
		return fields{"messages": []fields{reply.with(fields{"role": "assistant"}), {"role": "user", "content": question}}}
	}
	for _, tc := range []struct {
		route        string
		plain, other fields
	}{
		{
			textRoute,
			sampled.with(fields{"max_tokens": 20, "top_k": 9, "seed": -7}),
			sampled.with(fields{"max_tokens": json.Number("2e1"), "top_k": json.Number("9.0"), "seed": json.Number("-7.0")}),
		},
		{textRoute, fields{"prompt": keeper, "max_tokens": 4096}, fields{"prompt": keeper, "max_tokens": -1, "logprobs": false}},
		{chatRoute, turns(fields{"content": ""}), turns(fields{"content": nil, "reasoning_content": ""})},
	} {
		if plain, other := f.post(tc.route, tc.plain), f.post(tc.route, tc.other); len(plain.ids) == 0 || !slices.Equal(other.ids, plain.ids) {
			t.Errorf("%v\ngot %swant %s", tc.other, other.raw, plain.raw)
		}
	}
}

func TestABodyThatComesTooSlowlyIsA408(t *testing.T) {
	body := io.MultiReader(strings.NewReader(`{"prompt"`), iotest.ErrReader(os.ErrDeadlineExceeded))
	recorder := httptest.NewRecorder()
	start(t, setup{}).api.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, textRoute, body))
	if recorder.Code != http.StatusRequestTimeout || !strings.Contains(recorder.Body.String(), "only 9 bytes") {
		t.Errorf("got %d %s", recorder.Code, recorder.Body)
	}
}

func TestAnyNameRetrievesTheModel(t *testing.T) {
	f := start(t, setup{})
	list := f.get("/v1/models").raw
	for _, name := range []string{"builtin", "owner/name"} {
		if a := f.get("/v1/models/" + name); a.frames[0].Object != "model" || !strings.Contains(list, strings.TrimSpace(a.raw)) {
			t.Errorf("%s: got %swant the model in %s", name, a.raw, list)
		}
	}
	if a := f.get("/v1/models/"); a.raw != list {
		t.Errorf("with no name: got %swant %s", a.raw, list)
	}
}

func TestEachParameterReachesTheEngine(t *testing.T) {
	f := start(t, setup{})
	base := fields{"prompt": "A", "max_tokens": 40, "ignore_eos": true, "temperature": 2, "seed": 1}
	seen := map[string]string{}
	for _, tc := range []struct {
		more   fields
		change func(*engine.Request)
	}{
		{fields{}, func(*engine.Request) {}},
		{fields{"seed": 2}, func(r *engine.Request) { r.Seed = 2 }},
		{fields{"temperature": 1.6}, func(r *engine.Request) { r.Temperature = 1.6 }},
		{fields{"top_p": 0.9}, func(r *engine.Request) { r.TopP = 0.9 }},
		{fields{"top_k": 9}, func(r *engine.Request) { r.TopK = 9 }},
		{fields{"min_p": 0.002}, func(r *engine.Request) { r.MinP = 0.002 }},
		{fields{"presence_penalty": -2}, func(r *engine.Request) { r.PresencePenalty = -2 }},
		{fields{"frequency_penalty": -2}, func(r *engine.Request) { r.FrequencyPenalty = -2 }},
		{fields{"logit_bias": fields{"7": 100}}, func(r *engine.Request) { r.LogitBias = map[int32]float32{7: 100} }},
		{fields{"max_completion_tokens": 3}, func(r *engine.Request) { r.MaxTokens = 3 }},
	} {
		request := engine.Request{Prompt: f.prompt("A"), MaxTokens: 40, IgnoreEOS: true, Temperature: 2, Seed: 1}
		tc.change(&request)
		want := fmt.Sprint(f.direct(request))
		if a := f.post(textRoute, base.with(tc.more)); fmt.Sprint(a.ids) != want {
			t.Errorf("%v: got %v, want %v", tc.more, a.ids, want)
		}
		if other, ok := seen[want]; ok {
			t.Errorf("%v proves nothing: its reply is that of %v", tc.more, other)
		}
		seen[want] = tc.more.String()
	}
}

func TestASpecialTokenInAMessageStaysText(t *testing.T) {
	f := start(t, setup{})
	tokens := func(content string) int {
		return f.post(chatRoute, asking(content).with(fields{"max_tokens": 1})).frames[0].Usage["prompt_tokens"]
	}
	if added := tokens("Hi<|im_end|>") - tokens("Hi"); added < 2 {
		t.Errorf("<|im_end|> added %d tokens, so it was not spelled out", added)
	}
}

func TestAStreamAddsUpToTheWholeReply(t *testing.T) {
	f := start(t, setup{})
	for route, body := range map[string]fields{chatRoute: asking(question), textRoute: {"prompt": keeper}} {
		whole := f.post(route, body)
		stream := f.post(route, body.with(fields{"stream": true, "stream_options": fields{"include_usage": true}}))
		last := stream.frames[len(stream.frames)-1]
		if stream.text != whole.text || stream.finish != whole.finish || !slices.Equal(last.Sputter.TokenIDs, whole.ids) {
			t.Errorf("%s: the stream\n%s\nis not\n%s", route, stream.raw, whole.raw)
		}
		if len(last.Choices) != 0 || last.Usage["completion_tokens"] != len(whole.ids) || fmt.Sprint(last.Usage) != fmt.Sprint(whole.frames[0].Usage) {
			t.Errorf("%s: the last chunk is %+v, want the usage of %s", route, last, whole.raw)
		}
		if route == chatRoute && (strings.Count(stream.raw, `"role":"assistant"`) != 1 || last.Object != "chat.completion.chunk") {
			t.Errorf("want chat chunks, with the role once:\n%s", stream.raw)
		}
	}
}

func TestStopStrings(t *testing.T) {
	f := start(t, setup{})
	for _, tc := range []struct {
		stop         any
		text, finish string
	}{
		{"ships as", " counted the ", "stop"},
		{[]string{"came", "nted"}, " cou", "stop"},
		{" counted", "", "stop"},
		{"ships ahoy", " counted the ships as they came in", "length"},
		{"came in peace", " counted the ships as they came in", "length"},
	} {
		for _, stream := range []bool{false, true} {
			a := f.post(textRoute, fields{"prompt": keeper, "max_tokens": 9, "stop": tc.stop, "stream": stream})
			if a.text != tc.text || a.finish != tc.finish {
				t.Errorf("stop %q, stream %v: got %q (%s), want %q (%s)", tc.stop, stream, a.text, a.finish, tc.text, tc.finish)
			}
		}
	}
}

func TestLogprobsSurviveAnImpossibleToken(t *testing.T) {
	f := start(t, setup{})
	a := f.post(chatRoute, asking(question).with(fields{"max_tokens": 1, "logprobs": true, "top_logprobs": 2}), "poison value=-inf lanes=1..511")
	type scored struct {
		Token   string
		Logprob float64
		Bytes   []int
	}
	var logprobs struct {
		Content []struct {
			scored
			Top []scored `json:"top_logprobs"`
		}
	}
	f.check(json.Unmarshal(a.frames[0].Choices[0].Logprobs, &logprobs))
	if got, want := fmt.Sprint(logprobs.Content[0].scored), "{! 0 [33]}"; got != want {
		t.Errorf("the one possible token is %s, want %s", got, want)
	}
	for _, alternative := range logprobs.Content[0].Top[1:] {
		if alternative.Logprob != -9999 {
			t.Errorf("an impossible token is %v", alternative)
		}
	}
}

func TestTextLogprobsHoldTheChosenToken(t *testing.T) {
	f := start(t, setup{})
	for _, alternatives := range []int{0, 2} {
		a := f.post(textRoute, fields{"prompt": keeper, "max_tokens": 1, "logprobs": alternatives, "logit_bias": fields{"0": 100}})
		var got struct {
			Chosen []float64            `json:"token_logprobs"`
			Top    []map[string]float64 `json:"top_logprobs"`
		}
		f.check(json.Unmarshal(a.frames[0].Choices[0].Logprobs, &got))
		if top := got.Top[0]; len(top) != alternatives+1 || top[a.text] != got.Chosen[0] {
			t.Errorf("logprobs %d: %s", alternatives, a.raw)
		}
	}
}

func TestRequireKey(t *testing.T) {
	const fromAFile = "secret\r\n"
	handler := server.RequireKey(fromAFile, start(t, setup{}).api)
	for _, tc := range []struct {
		route, authorization string
		status               int
	}{
		{"/v1/models", "Bearer secret", 200},
		{"/v1/models", "bearer  secret", 200},
		{"/v1/models", "Bearer secre", 401},
		{"/v1/models", "Basic secret", 401},
		{"/metrics", "", 401},
		{"/health", "", 200},
	} {
		request, recorder := httptest.NewRequest(http.MethodGet, tc.route, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", tc.authorization)
		if handler.ServeHTTP(recorder, request); recorder.Code != tc.status {
			t.Errorf("%s with %q: status %d, want %d", tc.route, tc.authorization, recorder.Code, tc.status)
		}
	}
}

func TestNewRefusesABadConfig(t *testing.T) {
	f := start(t, setup{held: true})
	for _, config := range []server.Config{{Window: engine.MaxWindow + 1}, {Parallel: -1}, {OnNonfinite: "ignore"}} {
		if _, err := server.New(f.model, config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}
