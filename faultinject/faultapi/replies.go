package faultapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/sputter/sputter/engine/server"
)

// ReplyHeader holds the reply to one request: an assistant's message, in JSON.
const ReplyHeader = "X-Sputter-Reply"

const (
	maxReplies      = 1024
	maxRepliesBytes = 4 << 20
)

// A reply is a script, and the message that it was read from.
type reply struct {
	script  *server.Script
	message json.RawMessage
}

// replies are those that the next completions give.
type replies struct {
	mu      sync.Mutex
	waiting []reply
	// edition counts the times that they have been replaced.
	edition int
}

func (q *replies) set(list []reply) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = list
	q.edition++
}

// take returns the next script, or nil, and a way to make it the next again.
func (q *replies) take() (script *server.Script, putBack func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil, nil
	}
	next, edition := q.waiting[0], q.edition
	q.waiting = q.waiting[1:]
	return next.script, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.edition == edition {
			q.waiting = slices.Insert(q.waiting, 0, next)
		}
	}
}

func (q *replies) messages() []json.RawMessage {
	q.mu.Lock()
	defer q.mu.Unlock()
	messages := make([]json.RawMessage, len(q.waiting))
	for i, r := range q.waiting {
		messages[i] = r.message
	}
	return messages
}

func (h *handler) serveReplies(w http.ResponseWriter, r *http.Request) {
	resource[reply]{
		name: "replies", example: `{"content":"Hello."}`, code: "invalid_reply", limit: maxRepliesBytes,
		parse: parseReplies, set: h.replies.set,
		get: func() any { return map[string]any{"replies": h.replies.messages()} },
	}.serve(w, r)
}

func parseReplies(array json.RawMessage) ([]reply, error) {
	var messages []json.RawMessage
	if err := json.Unmarshal(array, &messages); err != nil {
		return nil, err
	}
	if len(messages) > maxReplies {
		return nil, fmt.Errorf("there are %d replies, and the limit is %d", len(messages), maxReplies)
	}
	list := make([]reply, len(messages))
	for i, message := range messages {
		script, err := server.ParseScript(message)
		if err != nil {
			return nil, fmt.Errorf("replies[%d]: %w", i, err)
		}
		list[i] = reply{script, message}
	}
	return list, nil
}

var errNoModel = errors.New("the upstream writes its own replies: script them on a server with no --upstream")

// scriptOf is the script in a request's header, or nil.
func (h *handler) scriptOf(r *http.Request) (*server.Script, error) {
	switch message := h.controlHeader(r, ReplyHeader); {
	case message == "":
		return nil, nil
	case h.proxying:
		return nil, errNoModel
	default:
		return server.ParseScript([]byte(message))
	}
}

// A loan is a response that has taken one of the replies. Only a 200 uses it up,
// so that a client which tries again after an error gets the same one.
type loan struct {
	http.ResponseWriter
	putBack func()
}

func (l *loan) settle(used bool) {
	if l.putBack != nil && !used {
		l.putBack()
	}
	l.putBack = nil
}

func (l *loan) WriteHeader(status int) {
	l.settle(status == http.StatusOK)
	l.ResponseWriter.WriteHeader(status)
}

func (l *loan) Write(p []byte) (int, error) {
	l.settle(true)
	return l.ResponseWriter.Write(p)
}

// Unwrap lets an [http.ResponseController] reach the connection.
func (l *loan) Unwrap() http.ResponseWriter { return l.ResponseWriter }
