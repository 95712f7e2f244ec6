package server

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
)

// patience is how long one slow or stalled command buffer may hold up a step.
const patience = 100 * time.Millisecond

// A generator is the part of [engine.Stream] that the server reads, and does not
// trust.
type generator interface {
	Next() (engine.Token, bool)
	Done() bool
	Result() (engine.Finish, error)
}

// Run steps the server until ctx is done. The requests that are left, and any
// that come later, then end in the error "shutting_down". To drain, let
// [net/http.Server.Shutdown] return first.
func (s *Server) Run(ctx context.Context) {
	for ctx.Err() == nil {
		wait, interrupt := context.WithCancel(ctx)
		if idle := s.queue.watch(interrupt); idle {
			<-wait.Done()
			continue
		}
		timer := time.AfterFunc(patience, interrupt)
		s.Step(wait)
		timer.Stop()
		interrupt()
	}
	s.queue.close()
	for _, j := range slices.Concat(s.running, s.queue.take(math.MaxInt)) {
		s.end(j, engine.FinishError, errShuttingDown)
	}
}

// Step starts the requests that there are slots for, and moves each running one
// on by a pass, as [engine.Scheduler.Step] does. It is for a caller that wants
// the same command buffers on every run, in place of [Server.Run]. One goroutine
// at a time may call it.
func (s *Server) Step(ctx context.Context) {
	for _, j := range s.queue.take(s.slots) {
		s.running = append(s.running, j)
		s.attempt(j)
	}
	s.scheduler.Step(ctx)
	for _, j := range slices.Clone(s.running) {
		s.collect(j)
	}
}

// attempt starts a job on fresh state, from the last token that it has.
func (s *Server) attempt(j *job) {
	j.closeSession()
	session, err := s.model.NewSession(j.options.Window)
	if err != nil {
		s.end(j, engine.FinishError, err)
		return
	}
	j.session, j.generator = session, s.generate(j.ctx, session, j.remainder())
}

// collect takes every token that is ready, whether or not the client keeps up,
// so that one which stops reading holds no slot.
func (s *Server) collect(j *job) {
	for token, ok := j.generator.Next(); ok; token, ok = j.generator.Next() {
		if err := checkToken(token, s.model.File().Info().Vocabulary); err != nil {
			s.fault(j, err)
			return
		}
		if len(j.ids) == 0 {
			s.metrics.firstToken.Observe(time.Since(j.arrived).Seconds())
		}
		if stopped := j.add(token); stopped {
			s.end(j, engine.FinishStop, nil)
			return
		}
	}
	switch finish, err := j.generator.Result(); {
	case !j.generator.Done():
		j.report(false)
	case finish == engine.FinishError && j.ctx.Err() != nil:
		// Nobody is left to retry for, and the leaving may have caused the error.
		s.end(j, engine.FinishCancelled, j.ctx.Err())
	case finish == engine.FinishError:
		s.fault(j, err)
	default:
		s.end(j, finish, err)
	}
}

// fault decides what becomes of a job whose attempt has failed.
func (s *Server) fault(j *job, err error) {
	code := engine.CodeOf(err)
	s.metrics.faults.WithLabelValues(string(code)).Inc()
	midReply := len(j.ids) > 0
	badLogits := midReply && code == engine.ErrNonfinite
	switch {
	case code == engine.ErrInvalid || code == engine.ErrContextLength:
		s.end(j, engine.FinishError, err)
	// An isolated job's shortage may be its alone, so it closes no slot to others.
	case code == engine.ErrKVExhausted && len(s.running) > 1 && !j.Isolated:
		s.restarting(j, "requeue", err)
		s.giveWay(j)
	case !midReply && j.retries < s.config.Retries:
		j.retries++
		s.restarting(j, "retry", err)
		s.attempt(j)
	case badLogits && s.config.OnNonfinite == Resume && !j.resumed:
		j.resumed = true
		s.restarting(j, "resume", err)
		s.attempt(j)
	case badLogits && s.config.OnNonfinite != Fail && !j.structured:
		s.end(j, engine.FinishLength, err)
	default:
		s.end(j, engine.FinishError, err)
	}
}

func (s *Server) restarting(j *job, how string, err error) {
	s.metrics.restarts.WithLabelValues(how).Inc()
	s.log(j, "request starts again", err, "how", how)
	j.report(false)
}

// giveWay frees a job's KV memory for the others, and queues it again. Its slot
// goes too, until a job that gave way ends. So the slots only shrink meanwhile,
// and a job that can never fit comes to run alone, where it fails.
func (s *Server) giveWay(j *job) {
	s.vacate(j)
	j.gaveWay, s.slots = true, len(s.running)
	s.queue.putBack(j)
}

// end frees all that a job holds before its client hears of it, so that the
// client's next request finds the slot free and /health up to date.
func (s *Server) end(j *job, finish engine.Finish, err error) {
	s.vacate(j)
	s.queue.release()
	if j.gaveWay {
		s.slots = s.config.Parallel
	}
	outcome := string(finish)
	if finish != engine.FinishCancelled && err != nil {
		outcome = describe(err).Code
		s.log(j, "request ended early", err, "finish", finish)
		s.health.note(err)
	}
	s.metrics.requests.WithLabelValues(outcome).Inc()
	s.metrics.promptTokens.Add(float64(len(j.Prompt)))
	s.metrics.completionTokens.Add(float64(len(j.ids)))
	j.end(finish, err)
}

func (s *Server) vacate(j *job) {
	j.closeSession()
	s.running = slices.DeleteFunc(s.running, func(other *job) bool { return other == j })
}

func (s *Server) log(j *job, message string, err error, attrs ...any) {
	if n := device.RequestOf(j.ctx); n != device.NoRequest {
		attrs = append(attrs, "request", n)
	}
	s.config.Logger.Warn(message, append(attrs, "tokens", len(j.ids), "code", describe(err).Code, "error", err)...)
}
