package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// A server has OpenAI's API, and takes one request at a time. A word is a token.
type server struct {
	mu     sync.Mutex
	engine *engine
}

type object = map[string]any

func serve(e *engine) error {
	s, routes := &server{engine: e}, http.NewServeMux()
	switch *quirk {
	case "chat":
		routes.HandleFunc("POST /v1/chat/completions", s.complete)
	case "html":
		routes.HandleFunc("POST /v1/completions", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	case "loading":
		fmt.Println("loading the model")
		routes.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	case "mute":
		routes.HandleFunc("/", func(http.ResponseWriter, *http.Request) { time.Sleep(forever) })
	default:
		routes.HandleFunc("POST /v1/completions", s.complete)
	}
	return http.ListenAndServe("127.0.0.1:"+*port, routes)
}

func (s *server) complete(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Prompt    string
		Messages  []struct{ Content string }
		MaxTokens int `json:"max_tokens"`
		Stream    bool
	}
	_ = json.NewDecoder(r.Body).Decode(&request)
	for _, m := range request.Messages {
		request.Prompt += m.Content
	}
	out := &writer{w: w, stream: request.Stream, chat: request.Messages != nil, prompt: len(strings.Fields(request.Prompt))}
	if *quirk != "unbounded" {
		if out.prompt > *window {
			out.fail(http.StatusBadRequest, "the prompt does not fit")
			return
		}
		if *quirk != "shifting" {
			request.MaxTokens = min(request.MaxTokens, *window-out.prompt+1)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if *quirk == "random" {
		out.emit(fmt.Sprint(time.Now().UnixNano()))
	}
	switch err := s.engine.generate(request.Prompt, request.MaxTokens, out.emit); {
	case err == nil || *onError == "stop":
		out.finish()
	case *onError == "exit":
		exit(err)
	case *onError != "cut":
		out.fail(http.StatusInternalServerError, err.Error())
	}
}

type writer struct {
	w            http.ResponseWriter
	stream, chat bool
	prompt, made int
	text         string
}

func (o *writer) choice(text string, finish any) object {
	choice := object{"text": text, "finish_reason": finish}
	if o.chat {
		choice = object{map[bool]string{false: "message", true: "delta"}[o.stream]: object{"content": text}, "finish_reason": finish}
	}
	return object{"choices": []object{choice}}
}

// send writes events as oddly as the standard allows.
func (o *writer) send(field string, body object) {
	data, _ := json.Marshal(body)
	if !o.stream {
		fmt.Fprintf(o.w, "%s", data)
		return
	}
	o.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	fmt.Fprintf(o.w, ": ping\r\n%s:%s\r\n\r\n", cmp.Or(field, "data"), data)
	o.w.(http.Flusher).Flush()
}

func (o *writer) emit(text string) {
	if o.made++; o.stream {
		o.send("", o.choice(text, nil))
	} else {
		o.text += text
	}
}

func (o *writer) finish() {
	body := o.choice(o.text, "length")
	body["usage"] = object{"prompt_tokens": o.prompt, "completion_tokens": o.made}
	if o.send("", body); o.stream {
		fmt.Fprint(o.w, "data: [DONE]\n\n")
	}
}

func (o *writer) fail(status int, message string) {
	if !o.stream || o.made == 0 {
		o.stream = false
		o.w.WriteHeader(status)
	}
	field := ""
	if *onError == "field" {
		field = "error"
	}
	o.send(field, object{"error": object{"message": message, "type": "toy_error", "code": status}})
}
