package paths

import (
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
	"github.com/sputter/sputter/analyzers/cbwait/internal/naming"
	"github.com/sputter/sputter/analyzers/cbwait/internal/waits"
)

// A Summary is what callers need to know of a function. It is also the fact
// that carries this to other packages.
type Summary struct {
	Waits   []duty       // a thin wrapper: the caller must check these buffers
	Verdict *check       // a checked wait: the caller must heed its result
	Checks  []check      // what it does when a buffer that it is given has failed
	Tests   []check      // what it does when a status that it is given is Error
	Assigns []naming.Ref // the command-buffer fields that it always assigns
	Returns *naming.Ref  // a getter: the part of a parameter that it returns
	Reads   bool         // it reads a buffer's contents
	Ends    bool         // it never returns
	Idle    bool         // it only logs or counts
}

type duty struct {
	Buffer naming.Ref
	origin token.Pos // the wait itself, when it is in a function literal
}

type check struct {
	Buffer naming.Ref
	Effect effect
}

// summariesOf returns the summary of k's callee or, for a call through an
// interface, those of the implementations in sight.
func (c *checker) summariesOf(k *ir.Call) []*Summary {
	if k.Body != nil {
		return []*Summary{c.summarise(k.Body)}
	}
	if known := c.imported[k.Object]; known != nil {
		return []*Summary{known}
	}
	var found []*Summary
	for _, method := range c.implementations(k) {
		if body := k.At.Parent().Prog.FuncValue(method); body != nil && body.Blocks != nil {
			found = append(found, c.summarise(body))
		} else {
			found = append(found, c.imported[method])
		}
	}
	return found
}

func (c *checker) implementations(k *ir.Call) []*types.Func {
	if !k.Dynamic || ir.ReceiverOf(k.Object) == nil || k.Standard() || k.Object.Pkg() == nil {
		return nil
	}
	wanted, ok := k.Args[0].Type().Underlying().(*types.Interface)
	if !ok {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.methodsNamed(k.Name)), func(method *types.Func) bool {
		return !types.Implements(types.NewPointer(ir.Pointee(ir.ReceiverOf(method))), wanted)
	})
}

// methodsNamed lists this package's methods, and the imported ones with facts.
func (c *checker) methodsNamed(name string) []*types.Func {
	if c.methods == nil {
		c.methods = map[string][]*types.Func{}
		var objects []types.Object
		for object := range c.imported {
			objects = append(objects, object)
		}
		slices.SortFunc(objects, func(a, b types.Object) int { return strings.Compare(a.String(), b.String()) })
		for _, fn := range c.Functions {
			objects = append(objects, fn.Object())
		}
		for _, object := range objects {
			if ir.ReceiverOf(object) != nil {
				c.methods[object.Name()] = append(c.methods[object.Name()], object.(*types.Func))
			}
		}
	}
	return c.methods[name]
}

// summarise analyses fn, once, and records its findings. A recursive call sees
// the summary as far as it has got.
func (c *checker) summarise(fn *ssa.Function) *Summary {
	if known := c.summaries[fn]; known != nil {
		return known
	}
	s := &Summary{}
	c.summaries[fn] = s
	if fn.Blocks == nil {
		return s
	}
	s.Ends = c.neverReturns(fn)
	s.Idle = c.onlyLogs(fn)
	s.Returns = c.ReturnedPart(fn)
	s.Assigns = c.assignedBuffers(fn)
	for instr := range ir.Each[ssa.Instruction](fn) {
		s.Reads = s.Reads || c.reads(instr)
	}
	for _, buffer := range c.subjects(fn) {
		to, _ := naming.RefTo(fn, buffer)
		s.Checks = append(s.Checks, check{to, c.effectOf(fn, []naming.Place{buffer}, newState(), 0)})
	}
	for i, param := range fn.Params {
		if fn.Parent() == nil && fn.Object().Exported() && ir.IsStatusType(param.Type()) {
			entry := newState()
			entry.set(param, outcomeAs(waits.Status, param.Type()))
			s.Tests = append(s.Tests, check{naming.Ref{Param: i}, c.effectOf(fn, nil, entry, 0)})
		}
	}
	for _, wait := range c.sitesIn(fn) {
		c.judge(wait, s)
	}
	return s
}

// assignedBuffers lists the fields, of a type that may be a command buffer, that
// fn assigns before its first branch.
func (c *checker) assignedBuffers(fn *ssa.Function) []naming.Ref {
	var assigned []naming.Ref
	for store := range ir.Each[*ssa.Store](fn) {
		if t := store.Val.Type(); store.Block().Index == 0 && ir.Outlasts(store.Addr) && (ir.IsHandle(t) || ir.CanWait(t)) {
			if to, ok := naming.RefTo(fn, c.PlaceOf(store.Addr)); ok && to.Path != "" {
				assigned = append(assigned, to)
			}
		}
	}
	return assigned
}

// subjects lists the buffers that fn is given and whose outcome it asks for,
// itself or through a helper.
func (c *checker) subjects(fn *ssa.Function) []naming.Place {
	var found []naming.Place
	bound := naming.EveryTurn(fn)
	add := func(p naming.Place) {
		if _, given := naming.RefTo(fn, p); given && !slices.Contains(found, p) && strings.Count(p.Path, ".") <= maxDepth {
			found = append(found, p)
		}
	}
	for load := range ir.Each[*ssa.UnOp](fn) {
		if field, ok := load.X.(*ssa.FieldAddr); ok && waits.OutcomeField(field) != waits.None && ir.CanWait(field.X.Type()) {
			add(c.Resolve(field.X, bound))
		}
	}
	for at := range ir.Each[ssa.CallInstruction](fn) {
		outer := c.CallAt(at)
		if asked, object := c.MessageOf(outer); (asked == waits.Status || asked == waits.Error) && !ir.IsError(object.Type()) {
			add(c.Resolve(object, bound))
		}
		if c.Checks.Has(outer.Object) && len(outer.Args) > 0 {
			add(c.Resolve(waits.BufferArgument(outer), bound))
		}
		for _, k := range append(outer.HandedOver(), outer) {
			for _, known := range c.summariesOf(k) {
				for _, inner := range known.Checks {
					if p, ok := c.PlaceAt(k, inner.Buffer, bound); ok {
						add(p)
					}
				}
			}
		}
	}
	return found
}

// AFact lets it cross packages.
func (*Summary) AFact() {}

func (s *Summary) String() string {
	var traits []string
	for _, trait := range []struct {
		name string
		has  bool
	}{
		{"waits", len(s.Waits) > 0},
		{"verdict", s.Verdict != nil},
		{"checks", len(s.Checks)+len(s.Tests) > 0},
		{"assigns", len(s.Assigns) > 0},
		{"getter", s.Returns != nil},
		{"reads", s.Reads},
		{"ends", s.Ends},
		{"idle", s.Idle},
	} {
		if trait.has {
			traits = append(traits, trait.name)
		}
	}
	return strings.Join(traits, " ")
}
