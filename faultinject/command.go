package faultinject

import (
	"context"
	"sync"
	"time"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/witness"
)

// A command is a command buffer. Either inner is set and has its state, or the
// wrapper has it: not committed while ended is nil, and over once that closes.
type command struct {
	device *Device
	label  device.Label
	work   []Work // one for each of the label's spans, and at least one
	inner  device.CommandBuffer
	ended  chan struct{}
	// err is the error that it ends in, whatever inner says.
	err error

	recording bool
	ops       []device.Op
	pages     []device.Buffer // backs the page lists of ops
	// What the faults made of ops.
	fate     fate
	withheld []bool
	fills    []fill
	hold     *hold
	record   *witness.Command

	// Scratch for one dispatch to the inner device.
	op         device.Op
	innerPages []device.Buffer
}

var commands = sync.Pool{New: func() any { return new(command) }}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func newCommand(d *Device, label device.Label) *command {
	c := commands.Get().(*command)
	label.Spans = append(c.label.Spans[:0], label.Spans...)
	*c = command{
		device: d, label: label, work: c.work[:0],
		ops: c.ops[:0], pages: c.pages[:0], withheld: c.withheld[:0], fills: c.fills[:0], innerPages: c.innerPages,
	}
	for _, span := range label.Spans {
		c.work = append(c.work, Work{
			Phase: label.Phase, Path: label.Path, Request: span.Request, Positions: device.Range{From: span.Pos, To: span.Pos + span.Rows},
		})
	}
	if len(c.work) == 0 {
		c.work = append(c.work, Work{Phase: label.Phase, Path: label.Path, Request: device.NoRequest})
	}
	return c
}

func (c *command) Label() device.Label { return c.label }

func (c *command) Dispatch(op *device.Op) error {
	if c.inner != nil {
		c.op = *op
		c.unwrap(&c.op)
		return c.inner.Dispatch(&c.op)
	}
	if err := op.Validate(); err != nil {
		return err
	}
	c.ops = append(c.ops, *op)
	c.withheld = append(c.withheld, false)
	if len(op.KV.Pages)+len(op.KV.Open) > 0 {
		kv := &c.ops[len(c.ops)-1].KV
		kv.Pages, kv.Open = c.keep(boundPages(op)), c.keep(op.KV.Open)
	}
	return nil
}

func (c *command) keep(pages []device.Buffer) []device.Buffer {
	from := len(c.pages)
	c.pages = append(c.pages, pages...)
	return c.pages[from:]
}

// boundPages is op.KV.Pages up to the last that op binds.
func boundPages(op *device.Op) []device.Buffer {
	return op.KV.Pages[:max(0, min(op.PageRange().To, len(op.KV.Pages)))]
}

// unwrap gives an op that is about to run the inner device's buffers. Its lists of
// pages are valid until the next call.
func (c *command) unwrap(op *device.Op) {
	if op.Kind == device.Store {
		noteStore(op)
	}
	for _, v := range op.Views() {
		v.Buffer = innerBuffer(v.Buffer)
	}
	if len(op.KV.Pages)+len(op.KV.Open) == 0 {
		return
	}
	pages := c.innerPages[:0]
	for _, page := range op.KV.Open {
		pages = append(pages, innerBuffer(page))
	}
	for _, page := range boundPages(op) {
		pages = append(pages, innerBuffer(page))
	}
	op.KV.Open, op.KV.Pages = pages[:len(op.KV.Open)], pages[len(op.KV.Open):]
	c.innerPages = pages
}

// passOn dispatches a recorded op, and leaves it as it was: a copy would cost more.
func (c *command) passOn(inner device.CommandBuffer, op *device.Op) error {
	dst, src, arg, addend, pages, open := op.Dst.Buffer, op.Src.Buffer, op.Arg.Buffer, op.Addend.Buffer, op.KV.Pages, op.KV.Open
	c.unwrap(op)
	if weights, ok := arg.(*buffer); ok && weights.poisoned != nil {
		op.Arg.Buffer = weights.poisoned
	}
	err := inner.Dispatch(op)
	op.Dst.Buffer, op.Src.Buffer, op.Arg.Buffer, op.Addend.Buffer, op.KV.Pages, op.KV.Open = dst, src, arg, addend, pages, open
	return err
}

func innerBuffer(b device.Buffer) device.Buffer {
	if wrapped, ok := b.(*buffer); ok {
		return wrapped.Buffer
	}
	return b
}

func (c *command) Commit() {
	if !c.recording {
		if c.inner != nil {
			c.inner.Commit()
		}
		return
	}
	d := c.device
	d.mu.Lock()
	defer d.mu.Unlock()
	defer c.stopRecording()
	d.runOverdue()
	c.applyFaults()
	c.ended = closed
	switch {
	case c.fate.panics:
		c.abort(metalError("internal"))
		panic("faultinject: the device panicked in " + c.label.String())
	case d.holdBack(c, c.fate.stall):
	case d.options.VirtualTime:
		c.finish(c.submit())
	default:
		c.inner = c.submit()
	}
}

func (c *command) stopRecording() {
	c.recording = false
	c.device.recording--
	c.device.releaseRetained()
}

// submit commits what the faults left of the command buffer to the inner device.
// If that device refuses it, submit sets c.err and returns nil.
func (c *command) submit() device.CommandBuffer {
	label := c.label
	if c.hold != nil || c.device.options.VirtualTime {
		label.Timeout = 0 // the wrapper keeps the deadline
	}
	inner, err := c.device.inner.NewCommandBuffer(label)
	if err != nil {
		c.abort(&device.Error{Domain: device.Domain, Code: device.CodeInternal, Text: err.Error()})
		return nil
	}
	for op := range c.dispatches {
		if err := c.passOn(inner, op); err != nil {
			inner.Release()
			c.abort(&device.Error{Domain: device.Domain, Code: device.CodeInvalidResource, Text: err.Error()})
			return nil
		}
	}
	inner.Commit()
	return inner
}

// dispatches yields the ops that run, with the faults' fills among them.
func (c *command) dispatches(yield func(*device.Op) bool) {
	fills := c.fills
	for i := 0; i <= len(c.ops); i++ {
		for ; len(fills) > 0 && fills[0].before == i; fills = fills[1:] {
			if !yield(&fills[0].op) {
				return
			}
		}
		if i < len(c.ops) && !c.withheld[i] && !yield(&c.ops[i]) {
			return
		}
	}
}

// finish waits for what submit returned, and takes over its outcome.
func (c *command) finish(inner device.CommandBuffer) {
	if inner == nil {
		return
	}
	genuine := device.Await(context.Background(), inner)
	inner.Release()
	if c.err == nil {
		c.err = genuine
	}
	c.device.witness.End(c.record, c.ops, c.withheld, c.err, genuine)
}

// abort makes the command buffer end in err with nothing run.
func (c *command) abort(err error) {
	c.err = err
	c.withhold(0)
	c.device.witness.End(c.record, c.ops, c.withheld, err, nil)
}

func (c *command) Watch() (<-chan struct{}, <-chan time.Time) {
	switch {
	case c.inner != nil:
		return c.inner.Watch()
	case c.hold != nil:
		return c.ended, c.deadline()
	default:
		return c.ended, nil
	}
}

func (c *command) WaitUntilCompleted() {
	if c.inner != nil {
		c.inner.WaitUntilCompleted()
		return
	}
	if c.hold != nil {
		c.waitWithoutDeadline()
		<-c.ended
	}
	c.device.witness.Seen(c.record)
}

func (c *command) Status() device.Status {
	status := c.underlyingStatus()
	if status != device.StatusCompleted {
		return status
	}
	c.device.witness.Seen(c.record)
	if c.err != nil {
		return device.StatusError
	}
	return status
}

// underlyingStatus is Status, but for c.err.
func (c *command) underlyingStatus() device.Status {
	if c.inner != nil {
		return c.inner.Status()
	}
	if c.ended == nil {
		return device.StatusNotEnqueued
	}
	select {
	case <-c.ended:
		return device.StatusCompleted
	default:
		return device.StatusScheduled
	}
}

func (c *command) Err() error {
	switch {
	case c.Status() != device.StatusError:
		return nil
	case c.err != nil:
		return c.err
	default:
		return c.inner.Err()
	}
}

func (c *command) Release() {
	if c.recording {
		c.device.mu.Lock()
		c.stopRecording()
		c.device.mu.Unlock()
	}
	if c.inner != nil {
		c.inner.Release()
	}
	// A held command buffer may yet run, so it cannot be reused.
	if c.hold == nil {
		commands.Put(c)
	}
}
