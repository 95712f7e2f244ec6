package program

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// An unplaced error says why a phase or a position cannot be found. The scenario
// is then skipped.
type unplaced string

func (u unplaced) Error() string { return string(u) }

// A survey finds a request's phases and positions among its sites. The work for
// n tokens ends where a clean run of n tokens parts from the whole one.
type survey struct {
	*command
	settings harness.Settings
	request  harness.Request
	whole    *cleanRun
}

// A stretch is the sites from one index up to another.
type stretch struct{ from, to int }

func (s stretch) has(index int) bool { return s.from <= index && index < s.to }

// places makes only the clean runs that the faults' selectors need.
func (s *survey) places(ctx context.Context, request int, faults []faultinject.Fault) (func(int) interpose.Place, error) {
	phases, positions := map[device.Phase]stretch{}, map[int]stretch{}
	for _, f := range faults {
		if f.Request != faultinject.Any && f.Request != request {
			continue
		}
		var err error
		if f.Phase != "" {
			phases[f.Phase], err = s.phase(ctx, f.Phase)
		}
		if f.Position != faultinject.Any && err == nil {
			positions[f.Position], err = s.position(ctx, f.Position)
		}
		if err != nil {
			return nil, err
		}
	}
	return func(index int) interpose.Place {
		place := interpose.Place{Request: request}
		for phase, s := range phases {
			if s.has(index) {
				place.Phase = phase
			}
		}
		for position, s := range positions {
			if s.has(index) {
				place.Positions = device.Range{From: position, To: position + 1}
			}
		}
		return place
	}, nil
}

// phase takes the load for what a run of no tokens does, the prefill for what the
// first token adds, and decode for the rest.
func (s *survey) phase(ctx context.Context, phase device.Phase) (stretch, error) {
	first, err := s.after(ctx, 1)
	if err != nil {
		return stretch{}, err
	}
	if phase == device.PhaseDecode {
		if first == len(s.whole.sites) && s.request.MaxTokens > 1 {
			return stretch{}, unplaced("the program does no more GPU work for more tokens, so its decode cannot be found")
		}
		return stretch{first, maxSites}, nil
	}
	loaded, err := s.loaded(ctx)
	switch {
	case err != nil:
		return stretch{}, err
	case loaded >= first:
		return stretch{}, unplaced("the program does no less GPU work for 0 tokens than for 1, so its prefill cannot be told from its load")
	case phase == device.PhaseLoad:
		return stretch{0, loaded}, nil
	}
	return stretch{loaded, first}, nil
}

func (s *survey) position(ctx context.Context, position int) (stretch, error) {
	prompt := s.promptLength(ctx, s.settings, s.request)
	// The pass at this position yields the token after so many.
	delivered := position - prompt + 1
	switch {
	case prompt == 0:
		return stretch{}, unplaced("position= needs the prompt's length in tokens: give the program {prompt}, and {model} or -m")
	case delivered < 1:
		return stretch{}, unplaced("a position inside the prompt cannot be told from the rest of a program's prefill")
	case delivered >= s.request.MaxTokens:
		return stretch{}, nil
	}
	from, err := s.after(ctx, delivered)
	if err != nil {
		return stretch{}, err
	}
	to, err := s.after(ctx, delivered+1)
	return stretch{from, to}, err
}

// after is how many sites come before the work that follows so many tokens.
func (s *survey) after(ctx context.Context, tokens int) (int, error) {
	args, err := s.shorter(ctx, tokens)
	if err != nil {
		return 0, err
	}
	short, err := s.clean(ctx, args, false)
	if failure, ok := errors.AsType[*harness.Error](err); ok {
		return 0, unplaced(fmt.Sprintf("with {max_tokens} at %d the program %s, so its phases cannot be found", tokens, failure.Message))
	}
	if err != nil {
		return 0, err
	}
	return s.parting(short.sites)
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
		r, err := s.run(ctx, attempt{args: args, injector: interpose.NewInjector(0), limit: s.limit(s.whole, &harness.Scenario{}), keep: len(s.whole.sites) + 1, clean: true, cut: true})
		if err != nil {
			return 0, err
		}
		ref.best = &cleanRun{run: r}
	}
	if ref.best.Status != 0 {
		return 0, unplaced("the program does not take 0 for {max_tokens} to mean no tokens, so its prefill cannot be told from its load")
	}
	return s.parting(ref.best.sites)
}

func (s *survey) shorter(ctx context.Context, tokens int) ([]string, error) {
	r := s.request
	r.Ctx, r.MaxTokens = window(s.settings, r), tokens
	return s.arguments(ctx, s.settings, r)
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
		return 0, unplaced("the program's GPU work for fewer tokens is not the start of that for more, so its phases cannot be found")
	}
	return at, nil
}
