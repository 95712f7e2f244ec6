package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/checkpointtest"
	"github.com/sputter/sputter/engine/server"
	"github.com/sputter/sputter/internal/mangle"
)

const (
	oslo    = `{"city": "Oslo ☔ <|im_end|>"}`
	calling = `{"content":"Wait.","tool_calls":[
		{"id":"a","function":{"name":"get_weather","arguments":"{\"city\": \"Oslo ☔ <|im_end|>\"}"}},
		{"id":"b","function":{"name":"now","arguments":""}},
		{"id":"c","function":{"name":"sum","arguments":{"z": 1, "a": 2}}},
		{"id":"d","function":{"name":"end","arguments":""}}]}`
	document = `{"content":"{\"city\":\"Oslo\",\"rain\":true}"}`
)

var callsMade = []wireCall{{"a", "get_weather", oslo}, {"b", "now", ""}, {"c", "sum", `{"z":1,"a":2}`}, {"d", "end", ""}}

func (f *fixture) script(messages ...string) {
	f.t.Helper()
	if a := f.send(http.MethodPut, "/replies", `{"replies":[`+strings.Join(messages, ",")+`]}`); a.status != http.StatusOK {
		f.t.Fatal(a.raw)
	}
}

// tiny is a model with random weights, and that tokenizer and template.
func tiny(t *testing.T, tokenizer, template string) *engine.File {
	model := checkpointtest.Tiny()
	model.Tokenizer = tokenizer
	dir := model.Write(t)
	t.Setenv("SPUTTER_CACHE", t.TempDir())
	if err := os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := engine.Open(t.Context(), dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestAScriptComesBackAsItWasWritten(t *testing.T) {
	for name, s := range map[string]setup{
		"byte-level": {path: device.PathAuto}, "SentencePiece": {file: tiny(t, "sentencepiece", "Hi")},
	} {
		f := start(t, s)
		for _, stream := range []bool{false, true} {
			f.script(calling, `{"content":""}`, `{"content":" one two three"}`)
			body := asking(question).with(fields{"tools": []fields{weather}, "tool_choice": "required", "stream": stream, "stop": " three"})
			if a := f.post(chatRoute, body); a.text != "Wait." || a.finish != "tool_calls" || !reflect.DeepEqual(a.calls, callsMade) {
				t.Errorf("%s: got %q in\n%s", name, a.calls, a.raw)
			}
			for _, want := range []string{"", " one two"} {
				if a := f.post(chatRoute, body); a.text != want || a.finish != "stop" {
					t.Errorf("%s: got %s, want %q", name, a.raw, want)
				}
			}
		}
	}
}

func TestAScriptedReplyHasTheLimitsOfAnyOther(t *testing.T) {
	f := start(t, setup{Config: server.Config{Window: 40}})
	f.script(calling, calling)
	if a := f.post(chatRoute, asking("Hi").with(fields{"max_tokens": 9})); a.finish != "length" || len(a.ids) != 9 {
		t.Errorf("at max_tokens: %s", a.raw)
	}
	if a := f.post(chatRoute, asking("Hi")); a.finish != "length" || a.problem.Code != "context_length_exceeded" {
		t.Errorf("at the window: %s", a.raw)
	}
}

func TestAFaultAtAnyTokenOfACallOrADocumentIsAnError(t *testing.T) {
	f := start(t, setup{})
	for script, more := range map[string]fields{calling: {}, document: {"response_format": fields{"type": "json_object"}}} {
		f.script(script)
		whole := f.post(chatRoute, asking("Hi").with(more))
		for nth := 1; nth <= len(whole.ids); nth++ {
			for fault, code := range map[string]string{"fail": "gpu_out_of_memory", "poison lanes=7": "nonfinite_logits"} {
				f.script(script)
				stream := nth%2 == 0
				a := f.post(chatRoute, asking("Hi").with(more).with(fields{"stream": stream}), fmt.Sprintf("%s phase=decode nth=%d", fault, nth))
				if a.finish != "" || a.problem.Code != code || stream && !reflect.DeepEqual(a.ids, whole.ids[:nth]) {
					t.Fatalf("%s after %d tokens: %s", fault, nth, a.raw)
				}
			}
		}
	}
}

func TestAResumedCallIsWhole(t *testing.T) {
	f := start(t, setup{Config: server.Config{OnNonfinite: server.Resume}})
	for nth := 1; nth < 30; nth++ {
		f.script(calling)
		f.plan(fmt.Sprint("poison phase=decode nth=", nth))
		if a := f.post(chatRoute, asking("Hi").with(fields{"stream": true})); !reflect.DeepEqual(a.calls, callsMade) || f.device.Fired()[0].Count != 1 {
			t.Fatalf("after %d tokens: %s", nth, a.raw)
		}
	}
}

func TestToolsAndTheirHistoryReachTheTemplate(t *testing.T) {
	f := start(t, setup{file: tiny(t, "gpt-2", `{{ raise_exception([
		tools[0].function.name, tool_choice, response_format.type, messages[1].content, messages[1].tool_calls[0].id,
		messages[1].tool_calls[0].function.arguments.city, messages[2].role, messages[2].tool_call_id, messages[2].content
	] | join(";")) }}`)})
	call := fields{"id": "a", "type": "function", "function": fields{"name": "get_weather", "arguments": `{"city":"Oslo"}`}}
	history := fields{"tools": []fields{weather}, "tool_choice": "auto", "response_format": fields{"type": "text"}, "messages": []fields{
		{"role": "user", "content": "Rain?"},
		{"role": "assistant", "content": nil, "tool_calls": []fields{call}},
		{"role": "tool", "tool_call_id": "a", "content": "Yes"},
	}}
	if a := f.post(chatRoute, history); !strings.Contains(a.problem.Message, "get_weather;auto;text;;a;Oslo;tool;a;Yes") {
		t.Errorf("the template saw %s", a.raw)
	}
	if a := start(t, setup{}).post(chatRoute, history.with(fields{"max_tokens": 2})); len(a.ids) != 2 {
		t.Errorf("with a template that knows no tools: %s", a.raw)
	}
}

// FuzzScript wants a script refused by name, or else said exactly.
func FuzzScript(f *testing.F) {
	mangle.Seed(f, 1000, calling, document, `{"role":"assistant","content":[{"type":"text","text":"é\n"}],"tool_calls":null}`)
	served := start(f, setup{path: device.PathAuto})
	f.Fuzz(func(t *testing.T, message []byte) {
		script, err := server.ParseScript(message)
		if err != nil {
			if err.Error() == "" || script != nil {
				t.Fatalf("got %v and %q", script, err)
			}
			return
		}
		ctx := server.WithOptions(t.Context(), server.Options{Script: script})
		recorder := httptest.NewRecorder()
		served.api.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, chatRoute, strings.NewReader(asking("Hi").String())))
		a := (&fixture{t: t}).read(recorder.Result())
		var written map[string]any
		_ = json.Unmarshal(bytes.TrimPrefix(message, []byte("\uFEFF")), &written) // a number may be too large
		content, isText := written["content"].(string)
		calls, _ := written["tool_calls"].([]any)
		if whole := a.finish != "length"; a.status != http.StatusOK || whole && (isText && a.text != content || len(a.calls) != len(calls)) {
			t.Fatalf("%q gave %s", message, a.raw)
		}
	})
}
