package faultapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sputter/sputter/faultinject/faultapi"
)

func (s site) script(method, body string) string { return must(s.send(method, "/replies", body)) }

func (s site) completeAs(message string) string {
	request := must(http.NewRequest(http.MethodPost, s.URL+"/v1/completions", strings.NewReader(whole)))
	request.Header.Set(faultapi.ReplyHeader, message)
	return must(s.do(request))
}

func TestRepliesAreGivenInOrderAndOnlyA200UsesOneUp(t *testing.T) {
	s := serve(faultapi.Options{Control: true})
	defer s.stop()
	s.script(http.MethodPut, "\uFEFF{\"replies\":[{\"content\":\"One.\"},\r\n{\"role\":\"assistant\",\"content\":\"Two.\",\"refusal\":null}]}")
	wantIn(t, must(s.complete(`{}`)), "400")
	wantIn(t, must(s.complete(whole, "fail phase=decode")), "503")
	wantIn(t, must(s.complete(whole, "wire mode=status code=429")), "429")
	wantIn(t, s.completeAs(`{"content":"Mine."}`), `"text":"Mine."`)
	wantIn(t, must(s.complete(whole)), `"text":"One."`)
	wantIn(t, s.script(http.MethodGet, ""), `{"replies":[{"role":"assistant","content":"Two.","refusal":null}]}`)
	wantIn(t, must(s.complete(whole)), `"text":"Two."`)
	wantIn(t, must(s.complete(whole)), clean)

	s.script(http.MethodPut, `{"replies":[{"content":"One."}]}`)
	wantIn(t, s.script(http.MethodDelete, ""), `200 {"replies":[]}`)
	wantIn(t, must(s.complete(whole)), clean)
}

func TestRequestsInParallelGetTheirOwnScripts(t *testing.T) {
	s := serve(faultapi.Options{Control: true})
	defer s.stop()
	var clients sync.WaitGroup
	for i := range 16 {
		clients.Go(func() {
			wantIn(t, s.completeAs(fmt.Sprintf(`{"content":"I am %d."}`, i)), fmt.Sprintf(`"text":"I am %d."`, i))
			wantIn(t, must(s.complete(whole)), clean)
		})
	}
	clients.Wait()
}

func TestRefusedRepliesLeaveTheOldOnes(t *testing.T) {
	s := serve(faultapi.Options{Control: true})
	defer s.stop()
	before := s.script(http.MethodPut, `{"replies":[{"content":"One."}]}`)
	call := `{"function":{"name":"f"}}`
	for body, want := range map[string]string{
		`[{"content":"a"}]`:                              "must be JSON such as",
		`{"reply":[]}`:                                   "no replies array",
		`{"replies":["a"]}`:                              "replies[0]: the message must be a JSON object",
		`{"replies":[{"content":"a"},{}]}`:               "replies[1]: the message has neither content nor tool_calls",
		`{"replies":[{"tool_call":[]}]}`:                 "tool_call is not supported",
		`{"replies":[{"role":"user","content":"a"}]}`:    "role is not supported, except as",
		`{"replies":[{"content":{"a":1}}]}`:              "content must be a string",
		`{"replies":[{"content":"\ud83d"}]}`:             "half of a surrogate pair",
		`{"replies":[{"tool_calls":[{"function":{}}]}]}`: "tool_calls[0].function.name is missing",

		`{"replies":[{"tool_calls":[` + strings.Repeat(call+",", 128) + call + `]}]}`: "limit is 128",
		`{"replies":[` + strings.Repeat(`{},`, 1024) + `{}]}`:                         "limit is 1024",
		`{"replies":[{"content":"` + strings.Repeat("a", 1<<20) + `"}]}`:              "limit is 1048576",
		strings.Repeat(" ", 4<<20+1):                                                  "at most 4194304 bytes",
	} {
		got := s.script(http.MethodPut, body)
		wantIn(t, got, `"code":"invalid_reply"`)
		wantIn(t, got, want)
		wantIn(t, s.script(http.MethodGet, ""), before)
	}
	wantIn(t, s.completeAs("Hello"), "X-Sputter-Reply: the message is not valid JSON")
	wantIn(t, s.completeAs(`{"tool_calls":[`+call+`]}`), "only /v1/chat/completions")
}

func TestWithoutControlClientsScriptNothing(t *testing.T) {
	s := serve(faultapi.Options{})
	defer s.stop()
	wantIn(t, s.script(http.MethodPut, `{"replies":[{"content":"One."}]}`), "--fault-api")
	wantIn(t, s.completeAs(`{"content":"Mine."}`), clean)
}
