package server

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/sputter/sputter/engine"
)

// A reply writes one job's answer, on its handler's goroutine.
type reply struct {
	job     *job
	w       http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	file    *engine.File
	id      string

	// ids are the tokens so far, and offset the characters that they spell.
	ids    []int32
	offset int
	// calls counts the tool calls that have begun.
	calls int
	// begun means that the status has gone out, and err that the client has gone.
	begun bool
	err   error
}

func (s *Server) newReply(w http.ResponseWriter, j *job) *reply {
	prefix := "cmpl-"
	if j.api == chatAPI {
		prefix = "chatcmpl-"
	}
	return &reply{
		job: j, w: w, control: http.NewResponseController(w), timeout: s.config.WriteTimeout,
		file: s.model.File(), id: prefix + rand.Text(), ids: []int32{},
	}
}

// errCancelled is for a client that still listens after middleware has ended its
// request's context. Without it, that client would get an empty 200.
var errCancelled = newProblem(http.StatusServiceUnavailable, "cancelled", "the request was cancelled")

func (r *reply) deliver() {
	for r.err == nil {
		tokens, end := r.job.await()
		if end != nil && end.finish == engine.FinishCancelled {
			end = &ending{finish: engine.FinishError, err: errCancelled}
		}
		if !r.job.stream {
			r.whole(tokens, end)
			return
		}
		for i := range tokens {
			r.event(r.completion(r.choice(tokens[i:i+1], "", nil)))
		}
		if end != nil {
			r.lastEvents(end)
			return
		}
		r.flush()
	}
}

// whole answers with one JSON body.
func (r *reply) whole(tokens []engine.Token, end *ending) {
	r.extendDeadline()
	if end.finish == engine.FinishError {
		writeProblem(r.w, describe(end.err))
		return
	}
	body := r.completion(r.choice(tokens, end.text, &end.finish))
	body.Usage, body.Sputter = r.usage(), r.extension(end)
	writeJSON(r.w, http.StatusOK, body)
}

// lastEvents gives a stream its one ending.
func (r *reply) lastEvents(end *ending) {
	switch {
	case end.finish != engine.FinishError:
		last := r.completion(r.choice(nil, end.text, &end.finish))
		last.Sputter = r.extension(end)
		r.event(last)
		if r.job.includeUsage {
			last.Choices, last.Usage = []choice{}, r.usage()
			r.event(last)
		}
	case !r.begun:
		r.whole(nil, end)
		return
	default:
		if end.text != "" {
			r.event(r.completion(r.choice(nil, end.text, nil)))
		}
		// Clients drop an "error:" field, and raise on this.
		r.event(errorBody{describe(end.err), r.extension(end)})
	}
	r.data([]byte("[DONE]"))
	r.flush()
}

func (r *reply) event(value any) {
	data, _ := json.Marshal(value) // only a number that is not finite fails, and finite removes those
	r.data(data)
}

// data writes one event, in one call, and the headers before the first.
func (r *reply) data(data []byte) {
	if r.err != nil {
		return
	}
	if !r.begun {
		r.begun = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache")
		r.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	}
	r.extendDeadline()
	_, r.err = fmt.Fprintf(r.w, "data: %s\n\n", data)
}

// flush and extendDeadline are best effort, since a writer may support neither.
// A connection that has failed says so at the next write.
func (r *reply) flush() {
	if r.begun {
		_ = r.control.Flush()
	}
}

func (r *reply) extendDeadline() { _ = r.control.SetWriteDeadline(time.Now().Add(r.timeout)) }
