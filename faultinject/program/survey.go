package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// A survey is the [ruler] of a command. The work for n tokens ends where a clean
// run of n tokens parts from the whole one.
type survey struct {
	*command
	settings harness.Settings
	request  harness.Request
	whole    *cleanRun
}

func (s *survey) promptLength(ctx context.Context) (int, error) {
	const unknown = unjudged("position= needs the prompt's length in tokens: give the program {prompt}, and {model} or -m")
	if !s.takes(promptMark) || (!s.takes(modelMark) && s.settings.Model == "builtin") {
		return 0, unknown
	}
	file, err := engine.Open(ctx, s.settings.Model, s.Progress)
	if err != nil {
		return 0, cmp.Or(ctx.Err(), error(unknown))
	}
	defer file.Close()
	r := s.request
	r.Chat = false // the program is given the bare text
	ids, err := r.Tokens(file)
	return len(ids), err
}

func (s *survey) after(ctx context.Context, tokens int) (int, error) {
	args, err := s.shorter(ctx, tokens)
	if err != nil {
		return 0, err
	}
	short, err := s.clean(ctx, args, false)
	if failure, ok := errors.AsType[*harness.Error](err); ok {
		return 0, unjudged(fmt.Sprintf("with {max_tokens} at %d the program %s, so its phases cannot be found", tokens, failure.Message))
	}
	if err != nil {
		return 0, err
	}
	at, err := s.parting(short.sites)
	if at == len(s.whole.sites) && tokens < s.request.MaxTokens {
		return 0, unjudged("the program does no more GPU work for more tokens, so its decode cannot be found")
	}
	return at, err
}

// loaded is after for no tokens. To many programs 0 means no limit, or is an
// error, so this run is cut off once it has done more than the whole one.
func (s *survey) loaded(ctx context.Context) (int, error) {
	args, err := s.shorter(ctx, 0)
	if err != nil {
		return 0, err
	}
	ref := s.reference(args)
	ref.mu.Lock()
	defer ref.mu.Unlock()
	if ref.best == nil {
		r, err := s.run(ctx, attempt{args: args, injector: interpose.NewInjector(0), limit: s.limit(s.whole.took, 0, &harness.Scenario{}), keep: len(s.whole.sites) + 1, clean: true, cut: true})
		if err != nil {
			return 0, err
		}
		ref.best = &cleanRun{run: r}
	}
	if ref.best.Status != 0 {
		return 0, unjudged("the program does not take 0 for {max_tokens} to mean no tokens, so its prefill cannot be told from its load")
	}
	return s.parting(ref.best.sites)
}

func (s *survey) shorter(ctx context.Context, tokens int) ([]string, error) {
	r := s.request
	r.Ctx, r.MaxTokens = window(s.settings, r), tokens
	return s.arguments(ctx, s.settings, r, "")
}

// parting is where a shorter run's sites part from the whole run's. What is left
// of it must be how the whole run ends too.
func (s *survey) parting(short []interpose.Site) (int, error) {
	alike := func(a, b interpose.Site) bool { return a.Alloc == b.Alloc && a.Copy == b.Copy && a.Names == b.Names }
	whole, at := s.whole.sites, 0
	for at < min(len(short), len(whole)) && alike(short[at], whole[at]) {
		at++
	}
	if len(short) > len(whole) || !slices.EqualFunc(short[at:], whole[len(whole)-len(short)+at:], alike) {
		return 0, unjudged("the program's GPU work for fewer tokens is not the start of that for more, so its phases cannot be found")
	}
	return at, nil
}
