// Package bench times prefill and decode. A run in which any guard fires gives
// an error and no figure: work that did not run is very fast.
package bench

import (
	"context"
	"slices"
	"time"

	"github.com/sputter/sputter/engine"
)

// A Workload is what to time. Prefill and decode each start at Depth.
type Workload struct {
	// Prefill and Decode count tokens for each session. Zero skips that half.
	Prefill int `json:"pp"`
	Decode  int `json:"tg"`
	Depth   int `json:"depth"`
	// Sessions decode together. Only one of them prefills.
	Sessions int `json:"sessions"`
	Repeats  int `json:"repeats"`
}

// Window is the smallest window that holds the workload.
func (w Workload) Window() int { return w.Depth + max(w.Prefill, w.Decode) }

// A Result is the median of each half over the repeats.
type Result struct {
	Workload
	PrefillRate float64 `json:"prefill_tokens_per_second"`
	DecodeRate  float64 `json:"decode_tokens_per_second"`
}

// Run times a workload, and calls tick after each timed run.
func Run(ctx context.Context, model *engine.Model, w Workload, tick func()) (Result, error) {
	filler, err := model.File().Filler(w.Window())
	if err != nil {
		return Result{}, err
	}
	b := bench{model: model, repeats: w.Repeats, tick: tick}
	for range w.Sessions {
		session, err := model.NewSession(w.Window())
		if err != nil {
			return Result{}, err
		}
		defer session.Close()
		model.DropCache() // so that each session has KV of its own to read
		if err := session.PinPrefix(ctx, filler[:w.Depth]); err != nil {
			return Result{}, err
		}
		b.sessions = append(b.sessions, session)
	}

	result, next := Result{Workload: w}, filler[w.Depth:]
	if w.Prefill > 0 {
		request := engine.Request{Prompt: next[:w.Prefill], MaxTokens: 1}
		if result.PrefillRate, err = b.rate(ctx, b.sessions[:1], request, w.Prefill); err != nil {
			return Result{}, err
		}
	}
	if w.Decode > 0 {
		request := engine.Request{Prompt: next[:1], MaxTokens: w.Decode}
		if result.DecodeRate, err = b.rate(ctx, b.sessions, request, w.Decode); err != nil {
			return Result{}, err
		}
	}
	return result, nil
}

type bench struct {
	model    *engine.Model
	sessions []*engine.Session
	repeats  int
	tick     func()
}

// rate is the median tokens a second of a request that computes so many tokens,
// run on all of sessions at once.
func (b *bench) rate(ctx context.Context, sessions []*engine.Session, request engine.Request, tokens int) (float64, error) {
	request.IgnoreEOS = true
	rates := make([]float64, b.repeats)
	for i := range rates {
		for _, session := range sessions {
			if err := session.Reset(ctx); err != nil {
				return 0, err
			}
		}
		b.model.DropCache()
		start := time.Now()
		if err := generate(ctx, b.model.NewScheduler(), sessions, request); err != nil {
			return 0, err
		}
		rates[i] = float64(tokens*len(sessions)) / time.Since(start).Seconds()
		b.tick()
	}
	slices.Sort(rates)
	return (rates[len(rates)/2] + rates[(len(rates)-1)/2]) / 2, nil
}

func generate(ctx context.Context, scheduler *engine.Scheduler, sessions []*engine.Session, request engine.Request) error {
	var streams []*engine.Stream
	for _, session := range sessions {
		streams = append(streams, scheduler.Start(ctx, session, request))
	}
	for running := true; running; {
		scheduler.Step(ctx)
		running = false
		for _, stream := range streams {
			for ok := true; ok; {
				_, ok = stream.Next()
			}
			if _, err := stream.Result(); err != nil {
				return err
			}
			running = running || !stream.Done()
		}
	}
	return nil
}
