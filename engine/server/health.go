package server

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/sputter/sputter/engine"
)

// health says whether the device is under suspicion. A server that answers 200
// while every decode fails stays in its load balancer for ever.
type health struct {
	// faults counts the requests that ended in a device error, and cleared is
	// what it stood at when the last probe that passed began.
	faults, cleared atomic.Int64
	// turn lets one probe run at a time.
	turn chan struct{}
}

// deviceErrors leaves out a full window or KV budget, which say nothing against
// the device.
var deviceErrors = []engine.Code{engine.ErrOutOfMemory, engine.ErrCommandBuffer, engine.ErrTimeout, engine.ErrNonfinite, engine.ErrCorrupt, engine.ErrInternal}

// note takes the error that a request ended in.
func (h *health) note(err error) {
	if slices.Contains(deviceErrors, engine.CodeOf(err)) {
		h.faults.Add(1)
	}
}

func (h *health) suspect() bool { return h.faults.Load() > h.cleared.Load() }

func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := s.checkHealth(r.Context()); err != nil {
		Refuse(w, http.StatusServiceUnavailable, describe(err).Code, "the health probe failed: "+err.Error())
		return
	}
	writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

func (s *Server) checkHealth(ctx context.Context) error {
	h := &s.health
	if !h.suspect() {
		return nil
	}
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !h.suspect() {
		return nil // the probe that this one waited for has passed
	}
	faults := h.faults.Load()
	if err := s.probe(ctx); err != nil {
		s.metrics.probes.WithLabelValues("failed").Inc()
		return err
	}
	s.metrics.probes.WithLabelValues("passed").Inc()
	h.cleared.Store(faults)
	return nil
}

// probe runs one prefill and one decode step. It takes no slot, so a full queue
// does not delay it, and nothing from the prompt cache, so both really run.
func (s *Server) probe(ctx context.Context) error {
	const positions = 2 // the model's default window may be smaller
	session, err := s.model.NewSession(positions)
	if err != nil {
		return err
	}
	defer session.Close()
	request := engine.Request{Prompt: []int32{0}, MaxTokens: positions, IgnoreEOS: true, Isolated: true}
	for _, err := range session.Generate(ctx, request).Tokens() {
		if err != nil {
			return err
		}
	}
	return nil
}
