// Package paths supposes that a command buffer failed, and walks each path from the
// wait to see whether the failure can pass for a success.
//
// One wait goes through site.go (where a walk starts), walk.go and step.go (the
// paths, and each instruction on them), ending.go (did it report the failure?),
// judge.go (pass, pass the duty on, or fail) and explain.go (which rule). A
// function's callers know it by its summary.go.
package paths

import (
	"cmp"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/waits"
	"github.com/sputter/sputter/analyzers/internal/gosource"
	"github.com/sputter/sputter/analyzers/internal/rule"
)

// Options are the analyzer's flags that bear on a walk.
type Options struct {
	Checks, Funnel gosource.FuncNames
	Predecessors   bool
}

// Excuses are what suppressions and a baseline mean for a wrapper.
type Excuses interface {
	Suppressed(token.Pos) bool
	LeftToCallers(wrapper types.Object) bool
}

// A checker holds what is known about one package.
type checker struct {
	*waits.Finder
	Options
	Excuses
	imported  map[types.Object]*Summary
	summaries map[*ssa.Function]*Summary
	methods   map[string][]*types.Func
	held      map[types.Object][]ssa.Value // the functions in each field and variable
	mapped    map[*types.Var]bool          // fields that hold a buffer's contents
	findings  []analysis.Diagnostic
}

// Judge judges every wait in a package, and exports its facts. It returns the
// findings, and the names that mean a wait in files that it cannot see.
func Judge(find *waits.Finder, with Options, excuses Excuses) ([]analysis.Diagnostic, gosource.WaitNames) {
	c := &checker{
		Finder: find, Options: with, Excuses: excuses,
		imported: map[types.Object]*Summary{}, summaries: map[*ssa.Function]*Summary{}, mapped: map[*types.Var]bool{},
	}
	methods := map[string]bool{} // an interface may stand for one of these
	for _, known := range c.Pass.AllObjectFacts() {
		if s, ok := known.Fact.(*Summary); ok {
			c.imported[known.Object], c.Getters[known.Object] = s, s.Returns
			if ir.ReceiverOf(known.Object) != nil && (s.Verdict != nil || len(s.Waits) > 0) {
				methods[known.Object.Name()] = true
			}
		}
	}
	if c.Relevant(func(o types.Object) bool { return c.imported[o] != nil || methods[o.Name()] || c.Checks.Has(o) }) {
		c.Build()
		c.FindSelectors()
		c.findMappedFields()
		for _, fn := range c.Functions {
			if s, object := c.summarise(fn), fn.Object(); object != nil && object.Exported() && s.String() != "" {
				c.Pass.ExportObjectFact(object, s)
			}
			c.findBareWaits(fn)
			c.findPredecessors(fn)
		}
		c.ExportSelectors()
	}
	return c.findings, c.waitNames()
}

// add records a finding, unless its rule has one at that position already.
func (c *checker) add(pos token.Pos, broken rule.Name, message string, fixes ...analysis.SuggestedFix) {
	pos = cmp.Or(pos, c.Pass.Files[0].Package)
	if !slices.ContainsFunc(c.findings, func(old analysis.Diagnostic) bool { return old.Pos == pos && old.Category == string(broken) }) {
		c.findings = append(c.findings, analysis.Diagnostic{Pos: pos, Category: string(broken), Message: message, SuggestedFixes: fixes})
	}
}

// waitNames lists the functions, other than the wait itself, that are known to
// leave a duty to their callers.
func (c *checker) waitNames() gosource.WaitNames {
	names := c.Spellings()
	for fn, known := range c.summaries {
		if len(known.Waits) > 0 && fn.Parent() == nil && fn.Signature.Recv() == nil {
			names = append(names, fn.Name())
		}
	}
	for object, known := range c.imported {
		if len(known.Waits) > 0 && ir.ReceiverOf(object) == nil {
			names = append(names, object.Name())
		}
	}
	return names
}
