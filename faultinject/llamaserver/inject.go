package llamaserver

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
)

// An injector answers the interposer's events as the plan says.
type injector struct {
	rig   *harness.Rig
	link  *link
	plan  *faultinject.Plan
	model engine.Info
	// unanswered reports whether anyone is still waiting for the server.
	unanswered func() bool
	failAtOnce bool

	// hasError is the flag of ggml's Metal backend, which nothing clears: a command
	// buffer has failed, so no more graphs are run.
	hasError bool
	// overdue means that a stall has violated liveness.
	overdue bool

	// The counts of events so far.
	allocations, graphs int
	// cacheWidth is the lanes of a position's keys. The first graph tells it.
	cacheWidth int
}

// kernels has ggml's ops for each kernel that can be stubbed.
var kernels = map[device.Kind][]string{
	device.MatMul:    {"MUL_MAT"},
	device.Attention: {"FLASH_ATTN_EXT", "SOFT_MAX"},
	device.Store:     {"SET_ROWS"},
	device.Norm:      {"RMS_NORM"},
	device.Rope:      {"ROPE"},
}

// The results of llama_decode that are not errors.
const (
	decodeOK     = 0
	decodeNoRoom = 1
)

func newEvent(kind string, b *batch) harness.Event {
	label, request := b.label()
	return harness.Event{Kind: kind, Label: label, Request: request}
}

// fire tells the plan of a site in a batch, notes the answer in the event, and
// returns the faults that fire. One graph, and one buffer, serves every layer.
func (j *injector) fire(event *harness.Event, b *batch, site faultinject.Site, can func(faultinject.Fault) bool) (fired []faultinject.Fault) {
	faults := j.rig.Scenario.Faults
	site.Layers.To = j.model.Layers
	for _, r := range b.rows {
		site.Work = append(site.Work, r.work())
	}
	event.Matched, event.Fired = j.plan.Match(site, func(i int) bool { return can(faults[i]) })
	for _, i := range event.Fired {
		fired = append(fired, faults[i])
	}
	return fired
}

// spoilsResults reports whether a fault can leave wrong numbers in a graph that
// reports success.
func (j *injector) spoilsResults() bool {
	return slices.ContainsFunc(j.rig.Scenario.Faults, func(f faultinject.Fault) bool {
		return (!f.Reported() && f.Kind != faultinject.Stall) || (f.Kind == faultinject.Fail && !j.failAtOnce)
	})
}

// decode sees a batch through, and returns what llama_decode does, or -1 if the
// server dies first.
func (j *injector) decode(ctx context.Context, b *batch) (status int, err error) {
	j.link.resume(j.exhausts(b))
	var pending fills
	for line := range j.link.lines {
		verb, rest, _ := strings.Cut(line, " ")
		switch verb {
		case "alloc":
			j.allocate(rest, b)
		case "graph":
			size, _ := strconv.Atoi(rest)
			if pending, err = j.compute(ctx, b, size); err != nil {
				return -1, err
			}
		case "node":
			address, _ := strconv.ParseUint(rest, 10, 64)
			for _, f := range pending[address] {
				j.link.fill(f)
			}
			j.link.resume(false)
		case "decoded":
			return strconv.Atoi(rest)
		}
	}
	return -1, nil
}

// exhausts reports whether a kv-limit leaves the batch no room.
func (j *injector) exhausts(b *batch) bool {
	event := newEvent(harness.EventAlloc, b)
	event.Role, event.Outcome = device.RoleKV, "granted"
	site := faultinject.Site{Unit: faultinject.Allocation, KVPositions: b.held + len(b.rows)}
	fired := j.fire(&event, b, site, func(f faultinject.Fault) bool { return f.Kind == faultinject.KVLimit })
	if len(fired) > 0 {
		event.Outcome = "refused"
	}
	if len(event.Matched) > 0 {
		j.rig.Record(event)
	}
	return len(fired) > 0
}

func (j *injector) allocate(text string, b *batch) {
	j.allocations++
	event := newEvent(harness.EventAlloc, b)
	_, _ = fmt.Sscan(text, &event.Size, &event.Role)
	fired := j.fire(&event, b, faultinject.Site{Unit: faultinject.Allocation, Role: event.Role}, func(faultinject.Fault) bool { return true })
	if event.Outcome = "granted"; len(fired) > 0 {
		event.Outcome = "refused"
	}
	j.rig.Record(event)
	j.link.resume(len(fired) > 0)
}

// compute starts a graph of size nodes, and returns what to write as it runs.
func (j *injector) compute(ctx context.Context, b *batch, size int) (fills, error) {
	if j.graphs++; j.graphs == 1 && j.spoilsResults() {
		j.cacheWidth = cacheWidth(j.link, size)
	}
	event := newEvent(harness.EventCommand, b)
	event.Layers, event.Dispatches, event.Outcome = device.Range{To: j.model.Layers}, size, "completed"
	fired := j.fire(&event, b, faultinject.Site{}, func(f faultinject.Fault) bool { return !j.hasError && j.selectsGraph(f, b) })

	g := &graph{link: j.link, batch: b, fills: fills{}, muted: map[int]bool{}}
	if len(fired) > 0 || j.hasError {
		g.nodes = j.link.nodes(size)
	}
	reportsFailure := j.hasError
	if j.hasError {
		g.muteFrom(0)
	}
	for _, f := range fired {
		var err error
		switch f.Kind {
		case faultinject.Fail:
			err = g.fail(f)
			reportsFailure, j.hasError = reportsFailure || j.failAtOnce, !j.failAtOnce
		case faultinject.Skip:
			g.muteFrom(0)
		case faultinject.Stub:
			g.stub(f)
		case faultinject.Poison:
			err = g.poison(f)
		case faultinject.Stall:
			if j.stall(ctx, f); f.For == faultinject.Forever {
				reportsFailure = true
				g.muteFrom(0)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%q cannot be put into this llama-server: %w", f, err)
		}
	}
	if event.Ran = size - len(g.muted); reportsFailure || j.hasError {
		event.Outcome = "failed"
	}
	j.rig.Record(event)
	g.arm()
	j.link.resume(reportsFailure)
	return g.fills, nil
}

// selectsGraph reports whether a fault matches the graph of a batch, which it does
// only if there is something in it to hit.
func (j *injector) selectsGraph(f faultinject.Fault, b *batch) bool {
	rows := b.selected(f)
	switch {
	case len(rows) == 0:
		return false
	case f.Kind != faultinject.Poison:
		return true
	case f.Target == faultinject.Logits:
		return f.Lanes.From < j.model.Vocabulary && slices.ContainsFunc(rows, func(i int) bool { return b.rows[i].output >= 0 })
	case f.Target == faultinject.Hidden:
		return f.Lanes.From < j.model.Width
	default:
		// A cell that no row of the batch sees could otherwise be an idle slot's.
		return f.Lanes.From < j.cacheWidth && (f.Target != faultinject.FreeKV || b.ownsCache())
	}
}

// stall holds the server in real time, since its clock is not ours to move. A
// stall past the deadline should have ended what waits on it by then.
func (j *injector) stall(ctx context.Context, f faultinject.Fault) {
	deadline := j.rig.Scenario.Engine.GPUTimeout
	length := deadline
	if f.Harmless(deadline) {
		length = f.For
	}
	if j.overdue {
		return // a second wait would prove no more
	}
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	if j.overdue = !f.Harmless(deadline) && j.unanswered(); j.overdue {
		j.rig.Observe(harness.Liveness, fmt.Sprintf("a graph stalled, and the server had given no answer by the deadline of %v", deadline))
	}
}
