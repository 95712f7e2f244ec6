package naming

import (
	"fmt"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// A Place names an object by how it is reached, as in e.queue[i].cb. A pointer
// and what it points to share a place, and so do a variable and its captures.
type Place struct {
	Root ssa.Value
	Path string
}

// AnyIndex is the subscript of an element that a loop over all of them visits.
const AnyIndex = "*"

// Then returns the place that path leads to from p.
func (p Place) Then(path string) Place { return Place{p.Root, p.Path + path} }

// Within returns the path from outer to p, if outer is p or holds it.
func (p Place) Within(outer Place) (string, bool) {
	rest, ok := strings.CutPrefix(p.Path, outer.Path)
	return rest, ok && p.Root == outer.Root && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Bindings give the places of values whose meaning depends on the path taken.
type Bindings map[ssa.Value]Place

// PlaceOf returns the place of v on any path.
func (c *Namer) PlaceOf(v ssa.Value) Place { return c.Resolve(v, nil) }

// Resolve returns the place of v under the bindings.
func (c *Namer) Resolve(v ssa.Value, bound Bindings) Place {
	v = ir.Unconverted(v)
	if at, ok := bound[v]; ok {
		return at
	}
	if from, path := c.derivation(v, bound); from != nil {
		return c.Resolve(from, bound).Then(path)
	}
	return Place{Root: v}
}

// derivation returns the value through which v is reached, and the step from
// it. The value is nil if v is a root.
func (c *Namer) derivation(v ssa.Value, bound Bindings) (ssa.Value, string) {
	subscript := func(index ssa.Value) string { return "[" + c.Spell(index, bound) + "]" }
	switch v := v.(type) {
	case *ssa.UnOp:
		if v.Op == token.MUL {
			return v.X, ""
		}
	case *ssa.TypeAssert:
		return v.X, ""
	case *ssa.FreeVar:
		return ir.Captured(v), ""
	case *ssa.Alloc:
		return initialValue(v), ""
	case *ssa.Field:
		return v.X, FieldStep(v.X, v.Field)
	case *ssa.FieldAddr:
		return v.X, FieldStep(v.X, v.Field)
	case *ssa.Index:
		return v.X, subscript(v.Index)
	case *ssa.IndexAddr:
		return v.X, subscript(v.Index)
	case *ssa.Lookup:
		return v.X, subscript(v.Index)
	case *ssa.Slice:
		if v.Low == nil && v.High == nil {
			return v.X, ""
		}
		return v.X, "[" + c.Spell(v.Low, bound) + ":" + c.Spell(v.High, bound) + "]"
	case *ssa.Extract:
		switch tuple := v.Tuple.(type) {
		case *ssa.Next:
			if v.Index == 2 {
				return tuple.Iter.(*ssa.Range).X, subscript(tuple)
			}
		case *ssa.TypeAssert, *ssa.Lookup:
			if v.Index == 0 {
				return tuple, ""
			}
		}
	case *ssa.Phi:
		return grownFrom(v), ""
	case *ssa.Call:
		if origin := grownFrom(v); origin != nil {
			return origin, ""
		}
		return c.Getter(c.CallAt(v), bound)
	}
	return nil, ""
}

// FieldStep returns the step to field i of a struct.
func FieldStep(of ssa.Value, i int) string {
	if field := ir.FieldOf(of.Type(), i); field != nil {
		return "." + field.Name()
	}
	return fmt.Sprint(".", i)
}

// initialValue returns the object in a variable that is never assigned again. A
// copy of an error or a flag is no alias: the original may change by itself.
func initialValue(variable *ssa.Alloc) ssa.Value {
	if t := ir.Pointee(variable.Type()); ir.IsError(t) && !ir.CanWait(t) || ir.IsBasic(t, types.IsBoolean) {
		return nil
	}
	stores := ir.Assignments(variable)
	if len(stores) != 1 || stores[0].Block() != variable.Block() {
		return nil
	}
	// The value must be older than the variable's uses, or it could lead back here.
	for _, use := range ir.Referrers(variable) {
		if use != stores[0] && use.Block() == variable.Block() && ir.Precedes(use, stores[0]) {
			return nil
		}
	}
	if _, constant := stores[0].Val.(*ssa.Const); constant {
		return nil
	}
	return stores[0].Val
}

// grownFrom returns the one slice from which v is built by appending, or nil.
func grownFrom(v ssa.Value) ssa.Value {
	if _, ok := v.Type().Underlying().(*types.Slice); !ok {
		return nil
	}
	var origins []ssa.Value
	seen := map[ssa.Value]bool{}
	for queue := []ssa.Value{v}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if seen[at] {
			continue
		}
		seen[at] = true
		if phi, ok := at.(*ssa.Phi); ok {
			queue = append(queue, phi.Edges...)
		} else if args := ir.BuiltinArgs(at, "append"); args != nil {
			queue = append(queue, args[0])
		} else if !slices.ContainsFunc(origins, func(o ssa.Value) bool { return ir.SameValue(o, at) }) {
			origins = append(origins, at)
		}
	}
	if len(origins) != 1 || origins[0] == v {
		return nil
	}
	return origins[0]
}

// Getter sees through a call that only returns part of an argument.
func (c *Namer) Getter(k *ir.Call, bound Bindings) (ssa.Value, string) {
	if k.Dynamic && len(k.Args) == 1 && handleName.MatchString(k.Name) {
		return k.Args[0], "." + k.Name
	}
	var part *Ref
	if k.Body != nil {
		part = c.ReturnedPart(k.Body)
	} else {
		part = c.Getters[k.Object]
	}
	if part == nil || part.Param >= len(k.Args) {
		return nil, ""
	}
	return k.Args[part.Param], c.substitute(k, part.Path, bound)
}

// ReturnedPart says which part of a parameter fn returns, if it does no more.
func (c *Namer) ReturnedPart(fn *ssa.Function) *Ref {
	if len(fn.Blocks) != 1 || fn.Signature.Results().Len() != 1 {
		return nil
	}
	for range ir.Each[*ssa.Call](fn) {
		return nil
	}
	for exit := range ir.Each[*ssa.Return](fn) {
		if part, ok := RefTo(fn, c.PlaceOf(exit.Results[0])); ok && part.Outer == nil {
			return &part
		}
	}
	return nil
}

// Spell writes a subscript so that equal expressions read the same.
func (c *Namer) Spell(v ssa.Value, bound Bindings) string {
	if v == nil {
		return ""
	}
	v = ir.Unconverted(v)
	if counter := LoopCounter(v); counter != nil {
		if bound[counter].Path == AnyIndex {
			return AnyIndex
		}
		v = counter
	}
	if args := ir.BuiltinArgs(v, "len"); args != nil {
		return "len(" + c.Spell(args[0], bound) + ")"
	}
	if op, ok := v.(*ssa.BinOp); ok {
		return "(" + c.Spell(op.X, bound) + op.Op.String() + c.Spell(op.Y, bound) + ")"
	}
	at := c.Resolve(v, bound)
	switch root := at.Root.(type) {
	case *ssa.Const:
		return fmt.Sprint(root.Value)
	case *ssa.Parameter:
		return parameterMark(root.Parent().Name(), slices.Index(root.Parent().Params, root)) + at.Path
	case ssa.Instruction:
		return root.Parent().Name() + "/" + at.Root.Name() + at.Path
	}
	return at.Root.Name() + at.Path
}

func parameterMark(function string, i int) string { return fmt.Sprintf("<%s %d>", function, i) }

// substitute rewrites the callee's parameters in a path as k's arguments.
func (c *Namer) substitute(k *ir.Call, path string, bound Bindings) string {
	function := k.Name
	if k.Body != nil {
		function = k.Body.Name()
	}
	for i, arg := range k.Args {
		if mark := parameterMark(function, i); strings.Contains(path, mark) {
			path = strings.ReplaceAll(path, mark, c.Spell(arg, bound))
		}
	}
	return path
}

var handleName = regexp.MustCompile(`(?i)^(get)?(id|raw|ptr|pointer|handle|native|unwrap)$`)
