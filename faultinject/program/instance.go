package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// tracedSites is the most of a load or a request that a server's trace keeps.
const tracedSites = 1 << 16

// An instance is a server under a rig's faults.
type instance struct {
	*server
	target   *openai
	rig      *harness.Rig
	injector *interpose.Injector
	// locate has a func for each request, and current is whose sites are being met.
	locate  []func(int) interpose.Place
	current int
}

// Open starts a fresh server, unless the target is one that was already running.
func (o *openai) Open(ctx context.Context, rig *harness.Rig) (harness.Instance, error) {
	s := rig.Scenario
	in := &instance{target: o, rig: rig, injector: interpose.NewInjector(uint64(s.Seed), s.Faults...), current: device.NoRequest}
	var err error
	if in.locate, err = o.places(ctx, s); err != nil {
		return nil, err
	}
	rig.Attach(in.injector)
	rig.Waive(harness.Conservation) // its memory is in another process
	in.injector.Record(tracedSites, func(int) interpose.Place { return interpose.Place{Request: device.NoRequest, Phase: device.PhaseLoad} })

	in.server, err = o.serve(ctx, s, in.injector)
	in.turnTo(device.NoRequest)
	failure, _ := errors.AsType[*harness.Error](err)
	if o.URL != "" {
		o.lost.Store(failure)
	}
	if failure != nil && failure.Code == codeTimeout {
		rig.Observe(harness.Liveness, "it never ended its load: "+failure.Message)
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}

// turnTo puts the sites so far in the trace, and takes the next for a request's.
func (in *instance) turnTo(request int) {
	locate := func(int) interpose.Place { return interpose.Place{Request: request} }
	if 0 <= request && request < len(in.locate) {
		locate = in.locate[request]
	}
	for _, event := range appendEvents(nil, in.current, in.injector.Record(tracedSites, locate)) {
		in.rig.Record(event)
	}
	in.current = request
}

func (in *instance) Run(ctx context.Context, first int, requests []harness.Request) ([]harness.Reply, error) {
	recovering := first > 0
	if recovering && (in.down != nil || slices.ContainsFunc(in.injector.Fired(), stalledForGood)) {
		in.rig.Waive(harness.Recovery)
		return []harness.Reply{{Finish: engine.FinishCancelled}}, nil
	}
	exchanges, err := in.converse(ctx, requests, func(i int) { in.turnTo(first + i) })
	in.turnTo(device.NoRequest)
	if err = cmp.Or(err, in.injector.Err()); err != nil {
		return nil, err
	}
	if reason := in.injector.Missed(); reason != "" {
		return nil, unjudged(reason)
	}
	var replies []harness.Reply
	for i, x := range exchanges {
		if failure := x.reply.Error; x.refused() && failure.Code != engine.ErrContextLength && len(in.rig.Scenario.Faults) == 0 && !recovering {
			return nil, in.failsClean(failure)
		}
		in.observe(first+i, x)
		replies = append(replies, x.reply)
	}
	if recovering && in.down != nil && in.down.Code == codeExit {
		in.rig.Waive(harness.Recovery) // to exit is to ask for a new start
	}
	return replies, nil
}

// stalledForGood reports whether a firing has left the GPU stuck, which no lift undoes.
func stalledForGood(f faultinject.Firing) bool {
	return f.Count > 0 && f.Fault.Kind == faultinject.Stall && f.Fault.For == faultinject.Forever
}

// observe passes on what only the reader of the wire can see.
func (in *instance) observe(request int, x *exchange) {
	whose := fmt.Sprintf("request %d: ", request)
	if request == len(in.rig.Scenario.Requests) {
		whose = "the repeated request: "
	}
	in.rig.Observe(harness.Terminal, "")
	if x.breach != "" {
		in.rig.Observe(harness.Terminal, whose+x.breach)
	}
	if x.overflow != "" {
		in.rig.Observe(harness.Capacity, whose+x.overflow)
	}
	if failure := x.reply.Error; failure != nil && failure.Code == codeTimeout && in.down != nil {
		in.rig.Observe(harness.Liveness, whose+"it never ended: "+failure.Message)
	}
}

func (in *instance) Close() error {
	in.stop()
	in.target.slowest.LoadOrStore(keyOf(workload(in.rig.Scenario)), in.slowest) // the first is the clean one
	return nil
}
