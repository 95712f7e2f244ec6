package explore

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/search"
)

// A program is a target from package program. It has no decode paths, KV modes,
// layers or rows, and each of its runs is costly. So its sites are read from the
// clean trace, with no probe, and it gets only the faults that it can tell apart.
type program interface {
	// Takes says what of a request reaches the program.
	Takes() (prompt, maxTokens bool)
	// Errors is the values of error= that differ on its API, oom first.
	Errors() []string
}

// programSites is the sites of a clean run.
type programSites struct {
	submissions, allocations []harness.Event
	// peaks is those at which more memory is in use than ever before.
	peaks []harness.Event
}

func (w *workload) programSites(ctx context.Context) (sites programSites, err error) {
	c, err := w.run(ctx)
	if err != nil {
		return sites, err
	}
	most := 1
	for _, event := range c.Result.Trace {
		switch event.Kind {
		case harness.EventLift:
			return sites, nil
		case harness.EventCommand:
			sites.submissions = append(sites.submissions, event)
		case harness.EventAlloc:
			sites.allocations = append(sites.allocations, event)
		}
		if event.Held > most {
			sites.peaks, most = append(sites.peaks, event), event.Held
		}
	}
	return sites, nil
}

func parsef(format string, args ...any) faultinject.Fault {
	return faultinject.MustParse(fmt.Sprintf(format, args...))
}

// wantsOnProgram keeps unreported faults for an explorer that asked for them.
func (e *Explorer) wantsOnProgram(f faultinject.Fault) bool {
	return (len(e.Kinds) == 0 || slices.Contains(e.Kinds, f.Kind)) && (e.Silent || f.Reported())
}

// planProgram gives each submission a lack of memory and, in turn, one other error.
// A failure that lasts, or a stall, may take a whole timeout to show, so only the
// first and last submissions get those, unless more is asked for.
func (e *Explorer) planProgram(ctx context.Context, p program, s *harness.Scenario, depth Depth) (*Sweep, error) {
	plain := &harness.Scenario{Name: s.Name, Title: s.Title, Seed: s.Seed, Engine: s.Engine, Requests: e.configurations(s, 0)[0].Requests}
	w, err := e.record(ctx, plain)
	if err != nil {
		return nil, err
	}
	sweep := &Sweep{cases: []plannedCase{{workload: w}}}
	sites, err := w.programSites(ctx)
	add := func(at harness.Event, f faultinject.Fault) {
		if !e.wantsOnProgram(f) {
			return
		}
		if reason := w.skip(f); reason != "" {
			sweep.omitted = append(sweep.omitted, reason)
			return
		}
		only := &placement{narrowed: narrowed{[]faultinject.Fault{f}, faultinject.Any, faultinject.Any}, nth: f.Nth, site: Site{at.Label.Phase, at.Name}}
		sweep.cases = append(sweep.cases, plannedCase{w, only, 0, f.Times})
	}
	errors := p.Errors()
	for i, at := range sites.submissions {
		nth, all := i+1, depth == Exhaustive
		atEnd := nth == 1 || nth == len(sites.submissions)
		for k, name := range errors {
			if all || k == 0 || k == 1+i%(len(errors)-1) {
				add(at, parsef("fail error=%s nth=%d", name, nth))
			}
			if all || (k == 0 && atEnd) {
				add(at, parsef("fail error=%s nth=%d times=forever", name, nth))
			}
		}
		add(at, parsef("skip nth=%d", nth))
		if at.Dispatches > 0 {
			add(at, parsef("poison nth=%d", nth))
		}
		if all || atEnd || slices.Contains(e.Kinds, faultinject.Stall) {
			add(at, parsef("stall nth=%d", nth))
		}
	}
	for i, at := range sites.allocations {
		add(at, parsef("alloc nth=%d", i+1))
		add(at, parsef("alloc nth=%d times=forever", i+1))
	}
	for _, at := range sites.peaks {
		add(at, parsef("memory limit=%d", at.Held-1))
	}
	return sweep, err
}

func (e *Explorer) fuzzProgram(ctx context.Context, p program, seed uint64, runs int, fixed harness.Settings) iter.Seq2[Case, error] {
	return e.cases(ctx, runs, func(ctx context.Context, number int) (Case, error) {
		if err := e.checkKinds(); err != nil {
			return Case{}, err
		}
		d := &dice{Dice: search.Dice{Rand: rand.New(rand.NewPCG(seed, uint64(number)))}}
		c, err := e.attackProgram(ctx, p, d, fmt.Sprintf("fuzz-%d-%d", seed, number), fixed)
		c.Number = number
		return c, err
	})
}

// attackProgram draws from a few workloads, since each costs a clean run, and aims
// up to three faults at the sites of that run.
func (e *Explorer) attackProgram(ctx context.Context, p program, d *dice, name string, fixed harness.Settings) (Case, error) {
	request := harness.Request{Prompt: "The lighthouse keeper"}
	prompt, maxTokens := p.Takes()
	if prompt && d.OneIn(2) {
		request.Prompt = strings.TrimSpace(strings.Join(phrases, ""))
	}
	if maxTokens {
		request.MaxTokens = oneOf(d, 2, 12)
	}
	w, err := e.record(ctx, &harness.Scenario{Name: name, Seed: int64(d.Uint32()), Engine: fixed, Requests: []harness.Request{request}})
	if err != nil {
		return Case{}, err
	}
	sites, err := w.programSites(ctx)
	if err != nil {
		return Case{}, err
	}
	var plan []faultinject.Fault
	for size, draws := oneOf(d, 1, 2, 2, 3), 0; len(plan) < size && draws < maxFaultDraws; draws++ {
		if f, ok := d.programFault(p, sites); ok && e.wantsOnProgram(f) && w.skip(f) == "" {
			plan = append(plan, f)
		}
	}
	c, err := w.run(ctx, plan...)
	if err == nil {
		dropUnfired(&c)
	}
	return c, err
}

func (d *dice) programFault(p program, sites programSites) (f faultinject.Fault, ok bool) {
	spec := oneOf(d, "fail", "fail", "fail", "fail", "alloc", "alloc", "alloc", "memory", "skip", "skip", "poison", "poison", "stall")
	among := sites.submissions
	switch spec {
	case "fail":
		spec += " error=" + oneOf(d, p.Errors()...)
	case "alloc":
		among = sites.allocations
	case "memory":
		among = sites.peaks
	}
	if len(among) == 0 {
		return f, false
	}
	at := d.IntN(len(among))
	if spec == "memory" {
		return parsef("memory limit=%d", among[at].Held-1), true
	}
	f = parsef("%s nth=%d times=%s", spec, at+1, oneOf(d, "1", "1", "1", "2", "3", "forever"))
	return f, f.Kind != faultinject.Poison || among[at].Dispatches > 0
}

// dropUnfired makes a case that of the faults which fired. An early one may end
// the program before the site of another, which then changed nothing.
func dropUnfired(c *Case) {
	r := c.Result
	var fired []faultinject.Firing
	var plan []faultinject.Fault
	index := make([]int, len(r.Fired))
	for i, firing := range r.Fired {
		if index[i] = len(fired); firing.Count > 0 {
			fired, plan = append(fired, firing), append(plan, firing.Fault)
		}
	}
	if len(fired) == 0 {
		return
	}
	for _, event := range r.Trace {
		for k, i := range event.Fired {
			event.Fired[k] = index[i]
		}
	}
	c.Scenario, r.Fired = withFaults(c.Scenario, plan), fired
	if r.Verdict == harness.Missed {
		r.Verdict = harness.Held
	}
}

// cutProgram is cut for a program. The plan comes first, since it needs no new
// clean run, and a shorter workload is tried under the plan as it is.
func (s *shrinker) cutProgram(ctx context.Context, p program) bool {
	scenario := s.best.Scenario
	if len(scenario.Faults) > 1 && s.try(ctx, scenario, fewerFaults(scenario.Faults)) || s.try(ctx, scenario, plainerInPlace(scenario.Faults)) {
		return true
	}
	for smaller := range smallerWorkloads(scenario) {
		if reaches(p, scenario, smaller) && s.try(ctx, smaller, only(smaller.Faults)) {
			return true
		}
	}
	return false
}

// plainerInPlace is plainerFaults, but leaves an unreported fault at its site. At
// another it may leave memory undefined, and give wrong output only now and then.
func plainerInPlace(plan []faultinject.Fault) iter.Seq[[]faultinject.Fault] {
	stays := func(a, b faultinject.Fault) bool { return a.Reported() || a.Nth == b.Nth }
	return func(yield func([]faultinject.Fault) bool) {
		for plainer := range plainerFaults(plan) {
			if slices.EqualFunc(plan, plainer, stays) && !yield(plainer) {
				return
			}
		}
	}
}

// reaches reports whether a program can tell two scenarios' requests apart.
func reaches(p program, a, b *harness.Scenario) bool {
	prompt, maxTokens := p.Takes()
	return !slices.EqualFunc(a.Requests, b.Requests, func(a, b harness.Request) bool {
		return (!prompt || (a.Prompt == b.Prompt && a.PromptTokens == b.PromptTokens)) && (!maxTokens || a.MaxTokens == b.MaxTokens)
	})
}

func only[T any](value T) iter.Seq[T] { return slices.Values([]T{value}) }
