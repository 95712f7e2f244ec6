package styles

import (
	"context"
	"sync"

	"mtl"
)

// Device keeps its buffer where other packages cannot ask how it ended.
type Device struct{ newest mtl.CommandBuffer }

func (d *Device) Idle() { d.newest.WaitUntilCompleted() } // want "^unchecked-wait"

func idles(d *Device) error {
	d.Idle()
	return nil
}

func closedChannel(cb mtl.CommandBuffer) error {
	done := make(chan struct{})
	cb.AddCompletedHandler(func(mtl.CommandBuffer) { close(done) })
	cb.Commit()
	<-done // want "^unchecked-wait"
	return nil
}

func closedChannelThenErr(ctx context.Context, cb mtl.CommandBuffer) error {
	done := make(chan struct{})
	cb.AddCompletedHandler(func(mtl.CommandBuffer) { close(done) })
	cb.Commit()
	select {
	case <-done:
		return cb.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func sentOutcome(cb mtl.CommandBuffer) error {
	done := make(chan error, 1)
	cb.AddCompletedHandler(func(ended mtl.CommandBuffer) { done <- ended.Err() })
	cb.Commit()
	return <-done
}

func waitGroup(cb mtl.CommandBuffer) error {
	var group sync.WaitGroup
	group.Add(1)
	cb.AddCompletedHandler(func(mtl.CommandBuffer) { group.Done() })
	cb.Commit()
	group.Wait() // want "^unchecked-wait"
	return nil
}
