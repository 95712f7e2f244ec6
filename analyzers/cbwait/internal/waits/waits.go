// Package waits finds the calls that wait on a command buffer, commit it or ask how
// it ended, whether by a method, a selector or a cgo function.
package waits

import (
	"cmp"
	"go/types"
	"slices"

	"github.com/sputter/sputter/analyzers/cbwait/internal/naming"
	"github.com/sputter/sputter/analyzers/internal/gosource"
)

// A Finder tells what a package's calls ask of Metal.
type Finder struct {
	*naming.Namer
	Declared  gosource.FuncNames // further functions that wait
	selectors map[cell]string
}

// A SelectorFact says which selectors a variable, field or function yields.
type SelectorFact struct{ Held []heldSelector }

type heldSelector struct{ Path, Name string }

// AFact lets it cross packages.
func (*SelectorFact) AFact() {}

func (*SelectorFact) String() string { return "selector" }

// NewFinder returns a finder that knows the selectors of the package's imports.
func NewFinder(names *naming.Namer, declared gosource.FuncNames) *Finder {
	c := &Finder{names, declared, map[cell]string{}}
	for _, known := range c.Pass.AllObjectFacts() {
		if fact, ok := known.Fact.(*SelectorFact); ok {
			for _, held := range fact.Held {
				c.selectors[cell{known.Object, held.Path}] = held.Name
			}
		}
	}
	return c
}

// ExportSelectors records the selectors that other packages can use.
func (c *Finder) ExportSelectors() {
	for _, fn := range c.Functions {
		if object := fn.Object(); object != nil && object.Exported() && len(fn.Params) == 0 {
			c.selectors[cell{variable: object}] = c.selectorReturned(fn, 0)
		}
	}
	held := map[types.Object][]heldSelector{}
	for at, name := range c.selectors {
		if at.variable.Pkg() == c.Pass.Pkg && at.variable.Exported() && messageOfSelector(name) != None {
			held[at.variable] = append(held[at.variable], heldSelector{at.path, name})
		}
	}
	for variable, list := range held {
		slices.SortFunc(list, func(a, b heldSelector) int { return cmp.Compare(a.Path, b.Path) })
		c.Pass.ExportObjectFact(variable, &SelectorFact{list})
	}
}

// Spellings lists the functions and selector variables that are known to mean a wait.
func (c *Finder) Spellings() gosource.WaitNames {
	names := gosource.WaitNames(slices.Clone(c.Declared))
	for at, selector := range c.selectors {
		if at.path == "" && messageOfSelector(selector) == Wait {
			names = append(names, at.variable.Name())
		}
	}
	return names
}
