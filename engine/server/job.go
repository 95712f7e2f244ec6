package server

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sputter/sputter/engine"
)

// A job is a request on its way, over all of its attempts.
type job struct {
	*request
	ctx     context.Context
	options Options
	arrived time.Time

	// These belong to the goroutine that steps.
	session          *engine.Session
	generator        generator
	ids              []int32
	stopper          stopper
	retries          int
	resumed, gaveWay bool

	// The handler takes unread and ending, once changed says that there is news.
	changed chan struct{}
	mu      sync.Mutex
	unread  []engine.Token
	ending  *ending
}

// An ending says how a reply ended.
type ending struct {
	finish engine.Finish
	err    error
	// text had been held back as the possible start of a stop string.
	text string
}

func newJob(ctx context.Context, r *request, options Options) *job {
	r.Isolated = options.Isolated
	return &job{
		request: r, ctx: ctx, options: options, arrived: time.Now(),
		stopper: stopper{stops: r.stops}, changed: make(chan struct{}, 1),
	}
}

// remainder asks for what is left of the reply. Each draw depends only on the
// seed and the position, so the tokens are those of an unbroken run.
func (j *job) remainder() engine.Request {
	r := j.Request
	r.Prompt, r.Resumed = slices.Concat(r.Prompt, j.ids), len(j.ids)
	if r.Forced != nil {
		r.Forced = r.Forced[len(j.ids):]
	}
	if r.MaxTokens > 0 {
		r.MaxTokens -= len(j.ids)
	}
	return r
}

// checkToken does not take the engine's word for an id. An argmax over NaNs
// leaves 2147483647, and a detokenizer that indexes with it brings the process down.
func checkToken(token engine.Token, vocabulary int) error {
	ids := []int32{token.ID}
	for _, alternative := range token.Alternatives {
		ids = append(ids, alternative.ID)
	}
	for _, id := range ids {
		if !inVocabulary(id, vocabulary) {
			cause := &engine.Error{Code: engine.ErrNonfinite, Reason: engine.ReasonRange}
			return fmt.Errorf("%w: the engine gave the id %d, outside the vocabulary of %d", cause, id, vocabulary)
		}
	}
	return nil
}

// add passes a token on, and reports whether it completes a stop string.
func (j *job) add(token engine.Token) (stopped bool) {
	token.Text = j.trim(token.Text, len(j.ids))
	j.ids = append(j.ids, token.ID)
	token.Text, stopped = j.stopper.next(token.Text)
	j.mu.Lock()
	j.unread = append(j.unread, token)
	j.mu.Unlock()
	if j.stream {
		j.signal()
	}
	return stopped
}

func (j *job) end(finish engine.Finish, err error) {
	j.report(true)
	j.mu.Lock()
	j.ending = &ending{finish, err, j.stopper.held}
	j.mu.Unlock()
	j.signal()
}

func (j *job) signal() {
	select {
	case j.changed <- struct{}{}:
	default:
	}
}

func (j *job) report(over bool) {
	if j.options.Progress != nil {
		j.options.Progress(len(j.ids), over)
	}
}

func (j *job) closeSession() {
	if j.session != nil {
		j.session.Close()
		j.session, j.generator = nil, nil
	}
}

// await returns the next tokens, and the ending if they are the last. A request
// that is not streamed gets them all at once.
func (j *job) await() ([]engine.Token, *ending) {
	select {
	case <-j.changed:
	case <-j.ctx.Done():
		return nil, &ending{finish: engine.FinishCancelled, err: j.ctx.Err()}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	tokens := j.unread
	j.unread = nil
	return tokens, j.ending
}

func (j *job) over() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.ending != nil
}
