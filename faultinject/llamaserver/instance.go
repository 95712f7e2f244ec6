package llamaserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/drive"
)

// codeLoad is the code of a server that gave up its load and exited.
const codeLoad engine.Code = "load_failed"

var errUnhooked = errors.New("sputter's hooks never ran in llama-server, so no fault can reach it: " +
	"if it is linked statically, use a build with shared libraries (-DBUILD_SHARED_LIBS=ON, conda-forge or Homebrew); " +
	"if a script starts it, pass on the environment")

// An instance is one server, and the client of it.
type instance struct {
	rig      *harness.Rig
	shape    shape
	server   *process
	injector *injector
	client   *http.Client
	url      string
	prompts  prompts

	// slots has the latest request of each slot.
	slots     []*exchange
	histories drive.Histories[int32]
}

func newInstance(rig *harness.Rig, model engine.Info, shape shape, server *process, atOnce bool) *instance {
	return &instance{
		rig: rig, shape: shape, server: server,
		injector: &injector{
			rig: rig, link: server.link, plan: faultinject.NewPlan(uint64(rig.Scenario.Seed), rig.Scenario.Faults...),
			model: model, failAtOnce: atOnce, unanswered: func() bool { return true },
		},
		// An open connection would hold one of the server's few threads.
		client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		slots:  make([]*exchange, shape.slots), histories: drive.Histories[int32]{},
	}
}

// startPatience is how long a server may go without a sign of loading.
const startPatience = 2 * time.Minute

// load answers the interposer until the server is ready for requests.
func (in *instance) load(ctx context.Context) error {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	ready := make(chan string, 1)
	go func() { ready <- awaitHealth(waiting, in.client, in.server.log) }()
	for lines := in.server.link.lines; ; {
		select {
		case line, open := <-lines:
			if !open {
				lines = nil
			} else if err := in.answerLoad(ctx, line); err != nil {
				return err
			}
		case in.url = <-ready:
			if in.injector.allocations == 0 {
				return cmp.Or(ctx.Err(), errUnhooked)
			}
			return in.readPrompts(ctx)
		case <-in.server.Done():
			return cmp.Or(ctx.Err(), in.server.unfit(), in.loadFailure())
		case <-time.After(startPatience):
			in.server.stop()
			return fmt.Errorf("llama-server is not listening after %v, and %s: check --server-bin and --server-arg", startPatience, in.server.log.ending())
		}
	}
}

func (in *instance) answerLoad(ctx context.Context, line string) (err error) {
	if verb, rest, _ := strings.Cut(line, " "); verb == "alloc" {
		in.injector.allocate(rest, &loading)
	} else {
		_, err = in.injector.decode(ctx, new(parseBatch(rest)))
	}
	return err
}

// loadFailure is for the oracle if a fault explains it, and else for the user.
func (in *instance) loadFailure() error {
	text, crashed := in.server.ending()
	switch {
	case !slices.ContainsFunc(in.injector.plan.Fired(), func(f faultinject.Firing) bool { return f.Count > 0 }):
		return fmt.Errorf("%s: it must start with no fault, so check --server-bin, --server-arg and --model", text)
	case crashed:
		return &harness.Error{Code: harness.CodeCrash, Message: text}
	default:
		return &harness.Error{Code: codeLoad, Message: text}
	}
}

// awaitHealth returns the server's address once it has loaded, or ctx has ended.
func awaitHealth(ctx context.Context, client *http.Client, log *serverLog) (url string) {
	select {
	case url = <-log.url:
	case <-ctx.Done():
	}
	for ctx.Err() == nil && !healthy(ctx, client, url) {
		time.Sleep(10 * time.Millisecond)
	}
	return url
}

func healthy(ctx context.Context, client *http.Client, url string) bool {
	response, err := send(ctx, client, url+"/health", nil)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (in *instance) Run(ctx context.Context, first int, requests []harness.Request) ([]harness.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := newSchedule(in, first, requests)
	in.injector.unanswered = s.unanswered
	if err := cmp.Or(drive.Run(ctx, s.exchanges, s.step), ctx.Err(), in.server.unfit()); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	var replies []harness.Reply
	for _, x := range s.exchanges {
		if len(x.reply.Tokens) > 0 && in.injector.graphs == 0 {
			return nil, errUnhooked
		}
		replies = append(replies, x.reply)
	}
	return replies, nil
}

func (in *instance) Close() error {
	in.server.stop()
	return nil
}
