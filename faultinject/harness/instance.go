package harness

import (
	"context"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/internal/drive"
)

// A session is the engine's or the control's, as are a stream and a scheduler.
type session interface {
	stepper
	Err() error
	Reset(context.Context) error
	PinPrefix(context.Context, []int32) error
	Close()
}

type stream interface {
	Next() (engine.Token, bool)
	Done() bool
	Result() (engine.Finish, error)
	Close()
}

type scheduler[S session, T stream] interface {
	Start(context.Context, S, engine.Request) T
	Step(context.Context)
}

// An engineInstance is a model in this process: the engine's or the control's.
type engineInstance struct {
	rig        *Rig
	file       *engine.File
	sessions   map[string]*conversation
	newSession func(window int) (session, error)
	start      func(context.Context, session, engine.Request) stream
	step       func(context.Context)
	unload     func()
}

func newInstance[S session, T stream](rig *Rig, file *engine.File, newSession func(int) (S, error), s scheduler[S, T], unload func()) Instance {
	return &engineInstance{
		rig: rig, file: file, sessions: map[string]*conversation{}, step: s.Step, unload: unload,
		newSession: func(window int) (session, error) { return newSession(window) },
		start:      func(ctx context.Context, on session, r engine.Request) stream { return s.Start(ctx, on.(S), r) },
	}
}

func (e *engineInstance) Run(ctx context.Context, first int, requests []Request) ([]Reply, error) {
	replies := make([]Reply, len(requests))
	calls := make([]*call, len(requests))
	for i := range calls {
		calls[i] = &call{asked: asked{number: first + i, request: &requests[i], reply: &replies[i]}, instance: e}
		defer calls[i].end()
	}
	return replies, drive.Run(ctx, calls, func(ctx context.Context) (bool, error) {
		if !slices.ContainsFunc(calls, func(c *call) bool { return c.running }) {
			return false, nil
		}
		e.step(ctx)
		for _, c := range calls {
			if direct, ok := c.stream.(*directStream); ok {
				direct.step()
			}
		}
		return true, nil
	})
}

func (e *engineInstance) Close() error {
	for _, c := range e.sessions {
		c.session.Close()
	}
	e.unload()
	return nil
}
