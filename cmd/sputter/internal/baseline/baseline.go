// Package baseline keeps the violations that a project has accepted, so that only
// a new one fails its CI. An entry has no case number, position or count, so it
// survives a change of prompt, length or shard.
package baseline

import (
	"slices"

	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

// A Baseline is the entries of a file, and what one command's run showed of each.
type Baseline struct {
	// Command is "replay", "sweep" or "fuzz".
	Command string
	// Named means that the cases are scenarios that the user knows by name.
	Named bool
	// Learn adds an entry for each violation that has none.
	Learn bool

	entries []*tracked
}

type tracked struct {
	Entry
	tried, failed, added bool
}

// Unaccepted returns those of a case's violations that no entry accepts.
func (b *Baseline) Unaccepted(c explore.Case) []harness.Violation {
	if c.Result.Verdict != harness.Held && c.Result.Verdict != harness.Violated {
		return nil
	}
	this, rest := describe(c), slices.Clone(c.Result.Violations)
	for _, e := range b.entries {
		if e.covers(&this) {
			e.tried, e.failed = true, e.failed || c.Result.Violates(e.Invariant)
			rest = slices.DeleteFunc(rest, func(v harness.Violation) bool { return v.Invariant == e.Invariant })
		}
	}
	if !b.Learn {
		return rest
	}
	for _, v := range rest {
		b.add(this, v.Invariant)
	}
	return nil
}

// add keeps of a case's description only what will be the same in the next run.
func (b *Baseline) add(e Entry, invariant harness.Invariant) {
	e.Command, e.Invariant = b.Command, invariant
	switch {
	case b.Command == "fuzz":
		e.Scenario, e.Site = "", ""
	case b.Named || len(e.Faults) == 0:
		e.Site = ""
	default:
		e.Scenario = ""
	}
	// A case with fewer faults shows that the others were not needed.
	b.entries = slices.DeleteFunc(b.entries, func(old *tracked) bool {
		return old.added && old.Invariant == invariant && e.covers(&old.Entry)
	})
	b.entries = append(b.entries, &tracked{Entry: e, tried: true, failed: true, added: true})
}

// Added is the entries that were learnt.
func (b *Baseline) Added() []Entry { return b.where(func(e *tracked) bool { return e.added }) }

// Fixed is the entries that had cases, none of which failed as they say.
func (b *Baseline) Fixed() []Entry { return b.where(b.fixed) }

// Untried is the command's entries that had no case.
func (b *Baseline) Untried() []Entry {
	return b.where(func(e *tracked) bool { return e.Command == b.Command && !e.tried })
}

func (b *Baseline) fixed(e *tracked) bool { return e.Command == b.Command && e.tried && !e.failed }

func (b *Baseline) where(wanted func(*tracked) bool) []Entry {
	list := []Entry{}
	for _, e := range b.entries {
		if wanted(e) {
			list = append(list, e.Entry)
		}
	}
	return list
}
