package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// watchInterrupts returns a context that is done when the user wants a command to
// stop, or is no longer there. The command then still writes its reports, and
// stops what it started.
func watchInterrupts() (ctx context.Context, interrupt func()) {
	// A write to a closed pipe then fails, instead of killing the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx = context.Background()
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		// This watch never stops, since a closing terminal may send two.
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second of these kills the process
	return ctx, stop
}

// interruptible gives up, on an interrupt, a step that takes no context, such as a
// read from a pipe. The step runs on until the process ends.
func interruptible[T any](c *console, step func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = step()
		done <- err
	}()
	select {
	case <-c.ctx.Done():
		return none, c.ctx.Err()
	case err := <-done:
		return value, err
	}
}
