package interpose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sputter/sputter/faultinject"
)

// An Injector answers a program's events from a plan of faults. It is safe for
// concurrent use.
type Injector struct {
	faults []faultinject.Fault
	plan   *faultinject.Plan

	mu     sync.Mutex
	peers  []*peer
	hellos Hellos

	locate                   func(index int) Place
	sites                    []*Site
	keep, seen               int
	submissions, allocations int
	// open has the latest submissions that got an order, for more and missed.
	open []*Site
	// undone has, for each fault, the firings that an interposer missed.
	undone []undoing

	warnings, versions []string
	broken             error
}

type undoing struct {
	count int
	why   string
}

// A peer is one connection.
type peer struct {
	Hello
	held int
}

// NewInjector arms faults. The seed is for those with p.
func NewInjector(seed uint64, faults ...faultinject.Fault) *Injector {
	j := &Injector{faults: faults, plan: faultinject.NewPlan(seed, faults...), undone: make([]undoing, len(faults))}
	j.Record(0, nil)
	return j
}

// Record starts a new list of sites, of which it keeps so many, and returns the
// last list. locate, if it is set, gives the place of each site of the new list.
func (j *Injector) Record(keep int, locate func(index int) Place) []Site {
	j.mu.Lock()
	defer j.mu.Unlock()
	var sites []Site
	for _, site := range j.sites {
		kept := *site
		kept.Matched, kept.Fired = slices.Clone(site.Matched), slices.Clone(site.Fired) // more and missed may yet change them
		sites = append(sites, kept)
	}
	if locate == nil {
		locate = func(int) Place { return Place{} }
	}
	j.sites, j.keep, j.seen, j.locate = nil, keep, 0, locate
	return sites
}

// Serve answers one connection until it ends.
func (j *Injector) Serve(link *Link) {
	p := &peer{}
	defer func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.peers = slices.DeleteFunc(j.peers, func(other *peer) bool { return other == p })
	}()
	for verb, rest, ok := link.Event(); ok; verb, rest, ok = link.Event() {
		if verb == "" && rest == "" {
			continue
		}
		j.mu.Lock()
		n, err := j.handle(link, p, verb, rest)
		if err != nil {
			j.broken = cmp.Or(j.broken, fmt.Errorf("the program said %.80q to sputter: %w", verb+" "+rest, err))
		}
		j.mu.Unlock()
		if err != nil {
			return
		}
		if n > 0 {
			link.Go(n)
		}
	}
}

// handle queues the orders for an event. It returns 0 if no answer is due.
func (j *Injector) handle(link *Link, p *peer, verb, rest string) (n int, err error) {
	if (p.API == "") != (verb == "hello") {
		return 0, errors.New("a connection starts with one hello")
	}
	number := 0
	if slices.Contains([]string{"alloc", "holding", "more", "missed"}, verb) {
		var digits string
		digits, rest, _ = strings.Cut(rest, " ")
		unsigned, err := strconv.ParseUint(digits, 10, 64)
		if err != nil {
			return 0, errors.New("a whole number must follow the event")
		}
		number = int(min(unsigned, 1<<52)) // sums of sizes must not overflow
	}
	switch verb {
	case "hello":
		if p.Hello, err = parseHello(rest); err == nil {
			j.peers, j.hellos = append(j.peers, p), j.hellos.with(p.Hello)
		}
	case "alloc":
		n = j.allocate(link, p, number)
	case "holding":
		p.held = number
	case "submit", "copy":
		n = j.submit(link, p, &Site{Copy: verb == "copy", Names: rest})
	case "more":
		n = j.more(link, p, max(number, 1), rest)
	case "missed":
		j.undo(number, rest)
	case "uncovered":
		j.warnings = remember(j.warnings, fmt.Sprintf("the %s interposer did not see all the work: %.300s", p.API, rest))
	case "about":
		j.versions = remember(j.versions, fmt.Sprintf("%.300s", rest))
	case "broken":
		j.broken = cmp.Or(j.broken, fmt.Errorf("the %s interposer cannot work here: %.300s", p.API, rest))
	default:
		err = errors.New("there is no such event")
	}
	return n, err
}

// remember adds a line that is new, up to a few.
func remember(lines []string, line string) []string {
	if len(lines) >= 16 || slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

func (j *Injector) held() int {
	total := 0
	for _, p := range j.peers {
		total += p.held
	}
	return total
}

func (j *Injector) meet(site *Site) {
	site.Place = j.locate(j.seen)
	if j.seen++; len(j.sites) < j.keep {
		j.sites = append(j.sites, site)
	}
}

func (j *Injector) allocate(link *Link, p *peer, size int) int {
	j.allocations++
	site := &Site{Alloc: true, Size: size, Number: j.allocations}
	if !p.can(overcommit) {
		site.Held, site.Own = j.held()+size, p.held+size
	}
	j.meet(site)
	site.Matched, site.Fired = j.plan.Match(site.forPlan(""), func(i int) bool { return p.Expresses(j.faults[i]) })
	if len(site.Fired) > 0 {
		link.Order("refuse")
	} else {
		p.held += size
	}
	return site.Number
}

func (j *Injector) submit(link *Link, p *peer, site *Site) int {
	j.submissions++
	site.Number = j.submissions
	if p.can(overcommit) {
		site.Held, site.Own = j.held(), p.held
	}
	j.meet(site)
	if j.strike(link, p, site, site.Names, func(faultinject.Fault) bool { return true }) {
		const remembered = 1024
		j.open = append(j.open[max(0, len(j.open)-remembered):], site)
	}
	return site.Number
}

func (j *Injector) findOpen(number int) *Site {
	for _, site := range slices.Backward(j.open) {
		if site.Number == number {
			return site
		}
	}
	return nil
}

// more shows a submission again, to the faults that wait for a name.
func (j *Injector) more(link *Link, p *peer, number int, names string) int {
	if site := j.findOpen(number); site != nil {
		j.strike(link, p, site, names, func(f faultinject.Fault) bool { return f.Kernel != "" })
	}
	return number
}

// strike shows a submission to some of the faults, and reports whether it queued
// an order. No fault counts a submission twice.
func (j *Injector) strike(link *Link, p *peer, site *Site, names string, shown func(faultinject.Fault) bool) (ordered bool) {
	waiting := func(i int) bool { return p.Expresses(j.faults[i]) && !slices.Contains(site.Matched, i) }
	matched, fired := j.plan.Match(site.forPlan(names), func(i int) bool { return waiting(i) && shown(j.faults[i]) })
	site.Matched, site.Fired = append(site.Matched, matched...), append(site.Fired, fired...)
	for _, i := range fired {
		link.Order(order(j.faults[i])...)
	}
	for i, f := range j.faults {
		if f.Kernel != "" && waiting(i) {
			link.Order("watch")
			return true
		}
	}
	return len(fired) > 0
}

// undo takes back the firings on a submission. Where poison was one of several
// orders, it is the one that can find nothing to act on.
func (j *Injector) undo(number int, why string) {
	site := j.findOpen(number)
	if site == nil {
		return
	}
	poisons := func(i int) bool { return j.faults[i].Kind == faultinject.Poison }
	poisoned := slices.ContainsFunc(site.Fired, poisons)
	site.Fired = slices.DeleteFunc(site.Fired, func(i int) bool {
		if poisoned && !poisons(i) {
			return false
		}
		j.undone[i] = undoing{j.undone[i].count + 1, fmt.Sprintf("%s could not be carried out: %.300s", j.faults[i].Kind, why)}
		return true
	})
}

// Fired lists the faults in order, with how often each was carried out.
func (j *Injector) Fired() []faultinject.Firing {
	j.mu.Lock()
	defer j.mu.Unlock()
	fired := j.plan.Fired()
	for i := range fired {
		fired[i].Count -= j.undone[i].count
	}
	return fired
}

// Missed says why a fault was ordered and never carried out, or is empty.
func (j *Injector) Missed() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, firing := range j.plan.Fired() {
		if firing.Count > 0 && firing.Count == j.undone[i].count {
			return j.undone[i].why
		}
	}
	return ""
}

// Lift ends the plan. What has been ordered stays so.
func (j *Injector) Lift() { j.plan.Lift() }

// Counts is how many submissions and allocations there have been.
func (j *Injector) Counts() (submissions, allocations int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.submissions, j.allocations
}

// Hellos is the interposers that have attached.
func (j *Injector) Hellos() Hellos {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.hellos)
}

// Warnings names the work that went by unseen.
func (j *Injector) Warnings() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.warnings)
}

// Versions is what the interposers said of the device and its driver.
func (j *Injector) Versions() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.versions)
}

// Err is not nil if an interposer cannot work, or broke the protocol. Nothing may
// then be judged.
func (j *Injector) Err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.broken
}
