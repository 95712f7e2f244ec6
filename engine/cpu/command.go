package cpu

import (
	"errors"
	"time"

	"github.com/sputter/sputter/engine/device"
)

// alreadyEnded is what Watch returns for a command buffer that has ended.
var alreadyEnded = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// A commandBuffer is reused once it has been released and has ended, with its
// slices, channel and timer, so that steady decoding allocates nothing.
type commandBuffer struct {
	owner *processor
	label device.Label
	spans []device.Span // the label's own copy
	program
	committed bool
	deadline  time.Time // zero until the first Watch
	timer     *time.Timer
	ended     chan struct{}

	// These are guarded by owner.mu.
	status   device.Status
	err      error
	released bool
}

func (p *processor) NewCommandBuffer(label device.Label) (device.CommandBuffer, error) {
	if p.closed.Load() {
		return nil, errClosed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.retired) == 0 {
		p.retired = append(p.retired, &commandBuffer{owner: p, ended: make(chan struct{}, 1)})
	}
	cb := p.retired[len(p.retired)-1]
	p.retired = p.retired[:len(p.retired)-1]

	cb.spans = append(cb.spans[:0], label.Spans...)
	cb.label = label
	cb.label.Spans = cb.spans
	cb.committed, cb.deadline = false, time.Time{}
	cb.status, cb.err, cb.released = device.StatusNotEnqueued, nil, false
	return cb, nil
}

func (cb *commandBuffer) Label() device.Label { return cb.label }

func (cb *commandBuffer) Dispatch(op *device.Op) error {
	if cb.committed {
		return errors.New("the command buffer has already been committed")
	}
	if err := op.Validate(); err != nil {
		return err
	}
	cb.encode(cb.owner, op)
	return nil
}

func (cb *commandBuffer) Commit() {
	if cb.committed {
		return
	}
	cb.committed = true
	p := cb.owner
	if p.memo != nil {
		p.runAtOnce(cb)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		cb.end(removed())
		return
	}
	if !p.serving {
		p.serving = true
		p.stopped.Go(p.serve)
	}
	cb.status = device.StatusCommitted
	p.queue = append(p.queue, cb)
	p.queued.Signal()
}

func (cb *commandBuffer) Watch() (ended <-chan struct{}, expired <-chan time.Time) {
	if cb.Status() >= device.StatusCompleted {
		return alreadyEnded, nil
	}
	left := cb.label.Timeout
	switch {
	case left == 0:
		return cb.ended, nil
	case cb.deadline.IsZero():
		cb.deadline = time.Now().Add(left)
	default:
		left = time.Until(cb.deadline)
	}
	if cb.timer == nil {
		cb.timer = time.NewTimer(left)
	} else {
		cb.timer.Reset(left)
	}
	return cb.ended, cb.timer.C
}

func (cb *commandBuffer) WaitUntilCompleted() {
	cb.owner.mu.Lock()
	defer cb.owner.mu.Unlock()
	for cb.status < device.StatusCompleted {
		cb.owner.ended.Wait()
	}
}

func (cb *commandBuffer) Status() device.Status {
	cb.owner.mu.Lock()
	defer cb.owner.mu.Unlock()
	return cb.status
}

func (cb *commandBuffer) Err() error {
	cb.owner.mu.Lock()
	defer cb.owner.mu.Unlock()
	return cb.err
}

func (cb *commandBuffer) Release() {
	cb.owner.mu.Lock()
	defer cb.owner.mu.Unlock()
	if cb.released {
		return
	}
	cb.released = true
	if cb.timer != nil {
		cb.timer.Stop()
	}
	if !cb.committed || cb.status >= device.StatusCompleted {
		cb.retire()
	}
}

// end records the outcome. The caller holds owner.mu.
func (cb *commandBuffer) end(err error) {
	cb.status, cb.err = device.StatusCompleted, err
	if err != nil {
		cb.status = device.StatusError
	}
	cb.ended <- struct{}{}
	cb.owner.ended.Broadcast()
	if cb.released {
		cb.retire()
	}
}

// retire makes cb ready for reuse. The caller holds owner.mu.
func (cb *commandBuffer) retire() {
	select {
	case <-cb.ended:
	default:
	}
	cb.reset()
	cb.owner.retired = append(cb.owner.retired, cb)
}

func failure(code device.Code, text string) error {
	return &device.Error{Domain: device.Domain, Code: code, Text: text}
}

func removed() error { return failure(device.CodeDeviceRemoved, errClosed.Error()) }
