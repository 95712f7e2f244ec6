package program

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// A command is the target that runs its program once for each request.
type command struct {
	*launcher

	mu         sync.Mutex
	references map[string]*reference
}

func (*command) Name() string { return "command" }

// Open has nothing to give: no process outlives its request. A [harness.Runner]
// calls Judge instead.
func (*command) Open(context.Context, *harness.Rig) (harness.Instance, error) {
	return nil, errors.New("a command has no instance: run it through a harness.Runner")
}

// Takes tells a search what of a request reaches the program.
func (c *command) Takes() (prompt, maxTokens bool) { return c.takes(promptMark), c.takes(tokensMark) }

// A trial is one request: its command line, its clean run and its faulted one.
type trial struct {
	args   []string
	clean  *cleanRun
	locate func(int) interpose.Place
	got    *run
}

// Judge implements [harness.Judge].
func (c *command) Judge(ctx context.Context, s *harness.Scenario) (*harness.Result, error) {
	return skipUnjudged(c.judgeAll(ctx, s))
}

func (c *command) judgeAll(ctx context.Context, s *harness.Scenario) (*harness.Result, error) {
	if len(s.Faults) == 0 && slices.ContainsFunc(s.Requests, func(r harness.Request) bool { return r.Expect != nil }) {
		return nil, unjudged("it has no fault, and a command does not show what it expects")
	}
	trials, err := c.prepare(ctx, s)
	if err != nil {
		return nil, err
	}

	injector := interpose.NewInjector(uint64(s.Seed), s.Faults...)
	result := &harness.Result{Judged: []harness.Invariant{harness.Prefix, harness.Cause, harness.Liveness}}
	for i := range trials {
		t := &trials[i]
		if err := c.try(ctx, s, t, injector); err != nil {
			return nil, err
		}
		c.judge(result, i, t, len(trials) > 1)
	}
	c.doubtEmptyText(result)
	result.Fired = injector.Fired()
	result.Notes = slices.Concat(result.Notes, trials[0].clean.warnings, injector.Warnings())
	result.Notes = slices.Compact(result.Notes)
	if reason := injector.Missed(); reason != "" && len(result.Violations) == 0 {
		return nil, unjudged(reason)
	}
	return result, nil
}

// prepare makes the clean runs. The target's first is made twice. Any other is
// repeated only before the program is accused, or if it is all that is tested.
func (c *command) prepare(ctx context.Context, s *harness.Scenario) (trials []trial, err error) {
	for i, r := range s.Requests {
		var t trial
		if t.args, err = c.arguments(ctx, s.Engine, r, ""); err != nil {
			return nil, err
		}
		if t.clean, err = c.clean(ctx, t.args, c.attached() == nil || len(s.Faults) == 0); err != nil {
			return nil, err
		}
		c.first.CompareAndSwap(nil, t.clean)
		if reason := c.Skip(s); reason != "" {
			return nil, unjudged(reason)
		}
		if t.locate, err = places(ctx, &survey{c, s.Engine, r, t.clean}, i, r, s.Faults); err != nil {
			return nil, err
		}
		trials = append(trials, t)
	}
	return trials, nil
}

// try makes the faulted run, and makes sure that a difference is the faults' doing.
func (c *command) try(ctx context.Context, s *harness.Scenario, t *trial, injector *interpose.Injector) (err error) {
	if len(s.Faults) == 0 {
		t.got = t.clean.run
		return nil
	}
	// A program that retries for ever must not fill the memory with its trace.
	const spare = 1000
	before := injector.Fired()
	t.got, err = c.run(ctx, attempt{
		args: t.args, injector: injector, limit: c.limit(t.clean.took, len(t.clean.sites), s), keep: len(t.clean.sites) + spare, locate: t.locate,
	})
	if err != nil || (t.got.Status == 0 && t.got.output == t.clean.output) {
		return err
	}
	if slices.Equal(before, injector.Fired()) && injector.Missed() == "" {
		what := t.got.account(t.clean.log)
		if t.got.Status == 0 {
			what = "gave other output"
		}
		return fmt.Errorf("%s varies between runs, so it cannot be judged: in one that no fault reached, it %s; if its runs disturb each other, use --threads 1", t.args[0], what)
	}
	if t.got.Status == 0 {
		_, err = c.clean(ctx, t.args, true)
	}
	return err
}
