package llamaserver

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/drive"
)

// An exchange is one request's way through the server.
type exchange struct {
	completion
	*schedule
	number  int
	running bool
	// joined is the batch that was held when it started, and so does not have it.
	joined *batch
	// made is the tokens that the server has sampled for it. over means that the
	// server has ended it, though the client may not have heard yet.
	made          int
	over, leaving bool

	hangUp context.CancelFunc
	// heard is closed once the client has set reply and broken.
	heard  chan struct{}
	reply  harness.Reply
	broken error
}

// A schedule holds the server at the start of each batch, which is a step, while
// requests end, leave and join. So the network's timing changes no batch, and a
// run repeats.
type schedule struct {
	*instance
	exchanges []*exchange
	// held is the batch that the server waits to decode, and owners has the request
	// in each slot. early means that a request's start, not a step, waited for it.
	held   *batch
	owners []*exchange
	early  bool
	// news gets a value when a client has heard the end of its reply.
	news chan struct{}
}

// patience bounds a wait for something that the server is sure to do, in case a
// build does not. The run then goes on, and may not repeat.
const patience = 10 * time.Second

func newSchedule(in *instance, first int, requests []harness.Request) *schedule {
	s := &schedule{instance: in, news: make(chan struct{}, 1)}
	for i := range requests {
		s.exchanges = append(s.exchanges, &exchange{
			completion: completion{request: &requests[i]}, schedule: s, number: first + i, heard: make(chan struct{}),
		})
	}
	return s
}

// step decodes the batch that the last step held, and holds the next.
func (s *schedule) step(ctx context.Context) (worked bool, err error) {
	if s.early {
		s.early = false
		return true, nil
	}
	b := s.held
	if b == nil && !s.busy() {
		return false, nil
	}
	if s.held = nil; b != nil {
		forget(s.server.log.dropped)
		status, err := s.injector.decode(ctx, b)
		if s.account(b, s.owners, status); err != nil {
			return true, err
		}
	}
	s.hold(ctx)
	return true, nil
}

// hold waits for the server's next batch, or for the end of every request.
func (s *schedule) hold(ctx context.Context) {
	for lines := s.server.link.lines; s.held == nil && s.busy() && ctx.Err() == nil; {
		select {
		case line, open := <-lines:
			switch verb, rest, _ := strings.Cut(line, " "); {
			case !open:
				lines = nil
			case verb == "alloc":
				s.injector.allocate(rest, &loading)
			default:
				s.held = new(parseBatch(rest))
				s.owners = s.claim(s.held)
			}
		case <-s.news:
			s.collect(ctx, false)
		case <-time.After(patience):
			s.collect(ctx, true)
		case <-ctx.Done():
		}
	}
}

func (s *schedule) busy() bool {
	return slices.ContainsFunc(s.exchanges, func(x *exchange) bool { return x.running })
}

// unanswered reports whether a client is still waiting.
func (s *schedule) unanswered() bool {
	return slices.ContainsFunc(s.exchanges, func(x *exchange) bool { return x.running && !isClosed(x.heard) })
}

// claim gives each row of a batch to the request in its slot.
func (s *schedule) claim(b *batch) (owners []*exchange) {
	owners = slices.Clone(s.slots)
	for i := range b.rows {
		r := &b.rows[i]
		if r.slot >= len(owners) || owners[r.slot] == nil {
			continue
		}
		x := owners[r.slot]
		if r.request, r.phase = x.number, device.PhaseDecode; r.position < len(x.prompt) {
			r.phase = device.PhasePrefill
		}
	}
	return owners
}

// account works out from a batch's status which requests the server will end.
func (s *schedule) account(b *batch, owners []*exchange, status int) {
	for _, r := range b.rows {
		if r.request == device.NoRequest {
			continue
		}
		switch x := owners[r.slot]; {
		case status == decodeOK && r.output >= 0:
			x.made++
			x.over = x.made >= x.request.MaxTokens || r.position+1 >= s.shape.window
		case status != decodeOK && status != decodeNoRoom:
			x.over = true
		}
	}
	// llama.cpp's sums depend on what shares a batch. After a failure the batches
	// are not the clean run's, so a token may differ with nothing wrong.
	if status != decodeOK && s.shape.slots > 1 && !s.injector.spoilsResults() {
		s.rig.Waive(harness.Prefix)
	}
}

func (x *exchange) Turn() drive.Turn {
	return drive.Turn{Session: x.request.Session, JoinAt: x.request.JoinAt, CancelAfter: x.request.CancelAfter}
}

func (x *exchange) Tokens() int           { return x.made }
func (x *exchange) Ended() bool           { return !x.running }
func (x *exchange) Leave(context.Context) { x.leaving = x.leaves() }

// Receive waits for a client whose reply is over, and for the server to learn of
// one that leaves. It does so only while the server is held.
func (x *exchange) Receive(ctx context.Context) bool {
	if x.held == nil || x.held == x.joined {
		return false
	}
	if x.leaving && x.made == 0 {
		x.hangUp()
	}
	if x.over || x.leaving {
		x.await(ctx, x.heard, nil)
	}
	if !isClosed(x.heard) {
		return false
	}
	if x.finish(ctx); x.reply.Finish == engine.FinishCancelled && !x.over {
		x.await(ctx, x.server.log.dropped, nil)
	}
	return true
}

// collect ends the requests whose clients have heard, while the server is free.
// One that left stays until the next step, when the server must learn of it,
// unless the server has gone quiet.
func (s *schedule) collect(ctx context.Context, quiet bool) {
	for _, x := range s.exchanges {
		if !x.running || !isClosed(x.heard) {
			continue
		}
		if x.reply.Finish != engine.FinishCancelled || x.over || quiet {
			x.finish(ctx)
		}
	}
}

// await waits for either of two signals, as long as one can come.
func (s *schedule) await(ctx context.Context, one, other <-chan struct{}) {
	select {
	case <-one:
	case <-other:
	case <-s.server.Done():
	case <-time.After(patience):
	case <-ctx.Done():
	}
}

// Start sends a request to the first free slot, whose cache it may reuse. If the
// server is busy, the request is in the batch after the one that is held.
func (x *exchange) Start(ctx context.Context) error {
	s, r := x.schedule, x.request
	if s.held == nil {
		s.hold(ctx)
		s.early = s.held != nil
	}
	x.prompt, x.joined = s.prompts.after(s.histories.Before(r.Session, !r.Reset), r), s.held
	x.slot = slices.IndexFunc(s.slots, func(other *exchange) bool { return other == nil || !other.running })
	x.running, s.slots[x.slot] = true, x
	forget(s.server.log.queued)
	connected, hangUp := context.WithCancel(ctx)
	x.hangUp = hangUp
	go func() {
		// A dead server's port may be someone else's by now.
		if x.broken = os.ErrProcessDone; !isClosed(s.server.Done()) {
			x.reply, x.broken = x.post(connected, s.client, s.url)
		}
		if x.broken != nil && connected.Err() != nil {
			x.reply.Finish, x.broken = engine.FinishCancelled, nil
		}
		close(x.heard)
		offer(s.news, struct{}{})
	}()
	if s.held != nil {
		s.await(ctx, s.server.log.queued, x.heard)
	}
	return nil
}

func (x *exchange) finish(ctx context.Context) {
	s := x.schedule
	x.running = false
	x.hangUp()
	reply := &x.reply
	reply.Context, reply.Window = len(x.prompt), s.shape.window
	for _, token := range reply.Tokens {
		s.rig.Delivered(x.number, token)
	}
	breach := ""
	if x.broken != nil {
		reply.Finish, reply.Error = engine.FinishError, &harness.Error{Code: harness.CodeCrash}
		if s.await(ctx, s.server.Done(), nil); isClosed(s.server.Done()) {
			reply.Error.Message, _ = s.server.ending()
			return
		}
		reply.Error = &harness.Error{Code: harness.CodeConnection, Message: "the reply broke off: " + x.broken.Error()}
		breach = fmt.Sprintf("request %d: %s", x.number, reply.Error.Message)
	}
	s.rig.Observe(harness.Terminal, breach)
	s.histories.Keep(x.request.Session, x.prompt, reply.Tokens, reply.Finish == engine.FinishStop)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
