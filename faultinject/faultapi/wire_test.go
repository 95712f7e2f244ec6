package faultapi_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sputter/sputter/faultinject/faultapi"
)

// onBoth runs a test on sputter's own server, and on a proxy in front of one.
func onBoth(t *testing.T, test func(*testing.T, site)) {
	own, upstream := serve(faultapi.Options{Control: true}), serve(faultapi.Options{})
	t.Cleanup(own.stop)
	t.Cleanup(upstream.stop)
	t.Run("own", func(t *testing.T) { test(t, own) })
	t.Run("proxy", func(t *testing.T) { test(t, proxyTo(t, upstream.URL, faultapi.ProxyOptions{})) })
}

func TestABrokenConnection(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		for _, tc := range []struct {
			fault, body string
			events      int
			err         error
		}{
			{"wire mode=reset after=0", stream, 0, syscall.ECONNRESET},
			{"wire mode=reset after=3", stream, 3, syscall.ECONNRESET},
			{"wire mode=eof after=0", stream, 0, nil},
			{"wire mode=eof after=3", stream, 3, nil},
			{"wire mode=eof after=99", stream, 7, nil},
			{"wire mode=reset after=3", whole, 0, syscall.ECONNRESET},
			{"wire mode=eof after=3", whole, 0, io.EOF},
		} {
			got, err := s.complete(tc.body, tc.fault)
			if strings.Count(got, "data: ") != tc.events || strings.Contains(got, "[DONE]") || !errors.Is(err, tc.err) {
				t.Errorf("%s on %s: got %q and %v, want %d events and %v", tc.fault, tc.body, got, err, tc.events, tc.err)
			}
		}
	})
}

func TestAHangLastsUntilThePlanIsLifted(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		for _, header := range []string{"", "wire nth=2"} {
			s.plan(http.MethodPut, `{"faults":["wire mode=hang after=2"]}`)
			s.hangsUntil(t, header, func() { s.plan(http.MethodDelete, "") })
		}
	})
}

func TestAStatus(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		for status, want := range map[int]string{
			400: "bad_request, ", 401: "invalid_api_key, ", 429: "rate_limit_exceeded, 1", 503: "service_unavailable, 1", 529: "server_error, ",
		} {
			response, err := s.open(http.MethodPost, "/v1/completions", stream, fmt.Sprint("wire mode=status code=", status))
			if err != nil {
				t.Fatal(err)
			}
			var body struct{ Error struct{ Code string } }
			err = json.NewDecoder(response.Body).Decode(&body)
			response.Body.Close()
			if got := body.Error.Code + ", " + response.Header.Get("Retry-After"); err != nil || response.StatusCode != status || got != want {
				t.Errorf("got %d %q (%v), want %d %q", response.StatusCode, got, err, status, want)
			}
		}
		s.plan(http.MethodPut, `{"faults":["wire mode=status code=429 times=2"]}`)
		wantIn(t, must(s.send(http.MethodGet, "/health", "")), "200")
		for _, want := range []string{"429 ", "429 ", clean} {
			wantIn(t, must(s.complete(whole)), want)
		}
		wantIn(t, s.plan(http.MethodGet, ""), `"count":2`)
	})
}

// outline is each event's text, or a mark for one that has none or is not JSON.
func outline(reply string) (marks string) {
	for _, match := range regexp.MustCompile(`(?m)^(?:200 )?(?:data: )?(.+)$`).FindAllStringSubmatch(reply, -1) {
		var body struct {
			Choices []struct {
				Text         string
				FinishReason string `json:"finish_reason"`
			}
		}
		switch {
		case match[1] == "[DONE]":
			marks += "[DONE]"
		case json.Unmarshal([]byte(match[1]), &body) != nil:
			marks += "?|"
		default:
			marks += body.Choices[0].Text + body.Choices[0].FinishReason + "|"
		}
	}
	return marks
}

func TestAReplyThatIsSpoiledAndEndsWell(t *testing.T) {
	const short = `{"prompt":"The lighthouse keeper","max_tokens":4}`
	onBoth(t, func(t *testing.T, s site) {
		for _, tc := range []struct{ fault, body, want string }{
			{"", stream, " cou|nt|ed| the| ships| as|length|[DONE]"},
			{"wire mode=garble after=2", stream, " cou|nt|?| the| ships| as|length|[DONE]"},
			{"wire mode=garble after=99", stream, " cou|nt|ed| the| ships| as|length|?|[DONE]"},
			{"wire mode=garble", short, "?|"},
			{"wire mode=repeat after=2", stream, " cou|nt|!|!|!|!|length|[DONE]"},
			{"wire mode=repeat", short, "!!!!!!!!!!!!length|"},
		} {
			got, err := s.complete(tc.body, tc.fault)
			if !strings.HasPrefix(got, "200 ") || err != nil || outline(got) != tc.want {
				t.Errorf("%s: got %s (%v), which is %q; want %q", tc.fault, got, err, outline(got), tc.want)
			}
		}
		wantIn(t, must(s.complete(`{}`, "wire mode=repeat")), `400 {"error":{"message":"prompt must be`)
	})
}
