// Package naming names an object by how it is reached, so that a command buffer is
// known again under an alias, in a collection or inside a callee.
package naming

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// A Namer finds the places of a package's values.
type Namer struct {
	*ir.Package
	Getters map[types.Object]*Ref // what each imported getter returns
}

// NewNamer returns a namer that knows no imported getter yet.
func NewNamer(pkg *ir.Package) *Namer { return &Namer{pkg, map[types.Object]*Ref{}} }

// A Ref is a place as a caller sees it.
type Ref struct {
	Param int // noParam if the caller cannot reach it
	Path  string
	Outer ssa.Value // instead of Param, a captured variable or a package's
}

// NoParam is the Param of a Ref that is not through a parameter.
const NoParam = -1

// RefTo returns how callers of fn can name p, if they can.
func RefTo(fn *ssa.Function, p Place) (Ref, bool) {
	if p.Root == nil || strings.HasPrefix(p.Path, "'") {
		return Ref{Param: NoParam}, false
	}
	if param, ok := p.Root.(*ssa.Parameter); ok && param.Parent() == fn {
		return Ref{Param: slices.Index(fn.Params, param), Path: p.Path}, true
	}
	if _, global := p.Root.(*ssa.Global); global || fn.Parent() != nil && p.Root.Parent() != fn {
		return Ref{Param: NoParam, Path: p.Path, Outer: p.Root}, true
	}
	return Ref{Param: NoParam}, false
}

// PlaceAt returns the place that r names at the call k.
func (c *Namer) PlaceAt(k *ir.Call, r Ref, bound Bindings) (Place, bool) {
	path := c.substitute(k, r.Path, bound)
	switch {
	case r.Outer != nil:
		return c.Resolve(r.Outer, bound).Then(path), true
	case r.Param != NoParam && r.Param < len(k.Args):
		return c.Resolve(k.Args[r.Param], bound).Then(path), true
	}
	return Place{}, false
}
