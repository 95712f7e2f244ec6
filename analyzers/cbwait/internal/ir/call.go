package ir

import (
	"cmp"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A Call is a call instruction with the differences between functions, methods,
// interfaces, method values and generics taken out.
type Call struct {
	At      ssa.CallInstruction
	Name    string        // of the function, or of the variable or field that holds it
	Object  types.Object  // what the name denotes; nil for a literal or a builtin
	Body    *ssa.Function // nil unless the callee is in this package
	Args    []ssa.Value   // the receiver first
	Results *types.Tuple
	Dynamic bool // through an interface or a function value
	Builtin bool
	Passed  bool // the function is an argument of the instruction, not its callee
}

// CallAt describes a call instruction.
func (c *Package) CallAt(at ssa.CallInstruction) *Call {
	if known := c.calls[at]; known != nil {
		return known
	}
	common := at.Common()
	k := CalleeOf(common.Value)
	if common.IsInvoke() {
		k = &Call{Name: common.Method.Name(), Object: common.Method.Origin(), Args: []ssa.Value{common.Value}, Dynamic: true}
	}
	if k.Dynamic && !common.IsInvoke() {
		k.Body = c.initialFunction(k.Object)
	}
	k.At, k.Results = at, common.Signature().Results()
	k.Args = append(k.Args, common.Args...)
	c.calls[at] = k
	return k
}

// initialFunction returns the function with which one of this package's
// variables is declared, or nil. Such a variable is a seam for tests.
func (c *Package) initialFunction(variable types.Object) *ssa.Function {
	if variable == nil || variable.Parent() != c.Pass.Pkg.Scope() {
		return nil
	}
	initialiser := c.Functions[0]
	for store := range Each[*ssa.Store](initialiser) {
		if global, ok := store.Addr.(*ssa.Global); ok && global.Object() == variable {
			if fn, ok := Unconverted(store.Val).(*ssa.Function); ok && fn.Blocks != nil && fn.Synthetic == "" {
				return fn
			}
		}
	}
	return nil
}

// CalleeOf describes a call of the function value v, with no arguments yet but
// a bound receiver.
func CalleeOf(v ssa.Value) *Call {
	switch v := Definition(v).(type) {
	case *ssa.Builtin:
		return &Call{Name: v.Name(), Builtin: true}
	case *ssa.Function:
		return staticCallee(v)
	case *ssa.MakeClosure:
		k := staticCallee(v.Fn.(*ssa.Function))
		if k.Object != nil {
			k.Args = slices.Clone(v.Bindings)
		}
		return k
	case *ssa.Parameter:
		return &Call{Name: v.Name(), Dynamic: true}
	default:
		if holder := VariableOf(v); holder != nil {
			return &Call{Name: holder.Name(), Object: holder, Dynamic: true}
		}
		return &Call{Dynamic: true}
	}
}

func staticCallee(fn *ssa.Function) *Call {
	object, ok := fn.Object().(*types.Func)
	if !ok {
		return &Call{Body: fn}
	}
	k := &Call{Name: object.Name(), Object: object.Origin()}
	if receiver := ReceiverOf(object); receiver != nil && types.IsInterface(receiver) {
		k.Dynamic = true
	} else if body := fn.Prog.FuncValue(object.Origin()); body != nil && body.Blocks != nil {
		k.Body = body
	}
	return k
}

// Definition looks through conversions, and variables that are assigned once.
func Definition(v ssa.Value) ssa.Value {
	v = Unconverted(v)
	load, ok := v.(*ssa.UnOp)
	if !ok || load.Op != token.MUL {
		return v
	}
	if variable := LocalVariable(load.X); variable != nil {
		if stores := Assignments(variable); len(stores) == 1 {
			return Unconverted(stores[0].Val)
		}
	}
	return v
}

// LocalVariable returns the variable that address is, captured or not, or nil.
func LocalVariable(address ssa.Value) *ssa.Alloc {
	switch address := address.(type) {
	case *ssa.Alloc:
		return address
	case *ssa.FreeVar:
		return LocalVariable(Captured(address))
	}
	return nil
}

// VariableOf returns the package variable or the field that v is, or was
// loaded from, or nil.
func VariableOf(v ssa.Value) *types.Var {
	switch v := v.(type) {
	case *ssa.UnOp:
		if v.Op == token.MUL {
			return VariableOf(v.X)
		}
	case *ssa.Global:
		variable, _ := v.Object().(*types.Var)
		return variable
	case *ssa.FieldAddr:
		return FieldOf(v.X.Type(), v.Field)
	case *ssa.Field:
		return FieldOf(v.X.Type(), v.Field)
	}
	return nil
}

// HandedOver lists the functions that k is given as arguments, each as a call
// made at k. Autorelease pools, locks and sync.Once all run their argument.
func (k *Call) HandedOver() []*Call {
	var inner []*Call
	for _, arg := range k.Args {
		if _, ok := Unconverted(arg).Type().Underlying().(*types.Signature); !ok {
			continue
		}
		if callee := CalleeOf(arg); callee.Body != nil || len(callee.Args) > 0 {
			callee.At, callee.Results, callee.Passed = k.At, k.Results, true
			inner = append(inner, callee)
		}
	}
	return inner
}

// Operands returns the arguments with the variadic ones spread out.
func (k *Call) Operands() []ssa.Value {
	last := len(k.Args) - 1
	if last < 0 || !k.At.Common().Signature().Variadic() {
		return k.Args
	}
	if _, none := k.Args[last].(*ssa.Const); none {
		return k.Args[:last]
	}
	if spread := Elements(k.Args[last]); spread != nil {
		return slices.Concat(k.Args[:last], spread)
	}
	return k.Args
}

// Pos is where to report the call. The call that a range loop makes of its
// iterator has no position of its own.
func (k *Call) Pos() token.Pos {
	pos := k.At.Common().Pos()
	for _, arg := range k.Args {
		if body, ok := arg.(*ssa.MakeClosure); ok {
			pos = cmp.Or(pos, body.Fn.Pos())
		}
	}
	return cmp.Or(pos, k.At.Parent().Pos())
}

// PkgPath returns the import path of the callee, or "".
func (k *Call) PkgPath() string {
	if k.Object == nil || k.Object.Pkg() == nil {
		return ""
	}
	return k.Object.Pkg().Path()
}

// Is reports whether k calls one of the named members of a package.
func (k *Call) Is(pkgPath string, names ...string) bool {
	return k.PkgPath() == pkgPath && slices.Contains(names, k.Name)
}

// Standard reports whether the callee is in a part of the standard library that
// Metal code commonly uses, and so knows nothing of Metal.
func (k *Call) Standard() bool {
	top, _, _ := strings.Cut(k.PkgPath(), "/")
	return slices.Contains([]string{"bufio", "bytes", "context", "errors", "fmt", "io", "log", "os", "reflect", "strings", "testing", "time"}, top)
}

// Used reports whether anything takes the call's result.
func (k *Call) Used() bool {
	result := k.At.Value()
	if result == nil || k.Results.Len() == 0 {
		return false
	}
	return slices.ContainsFunc(Referrers(result), func(use ssa.Instruction) bool {
		part, ok := use.(*ssa.Extract)
		return !ok || len(Referrers(part)) > 0
	})
}

// Title names the callee in a message.
func (k *Call) Title() string {
	switch {
	case k.Name != "":
		return k.Name
	case k.Dynamic:
		return "this call"
	}
	return "the function literal"
}

var (
	logName  = regexp.MustCompile(`^(?i:log|logger|f?print|debug|info|warn|warning|trace|dump)(f|ln|w)?([A-Z_]|$)|^(Inc|Observe|Sleep)$`)
	logOwner = regexp.MustCompile(`(?i)\b[sgk]?log(ger|ging|rus)?\b|zerolog|Logger|\bzap\b|metrics|prometheus|expvar|opentelemetry`)
)

// Logs reports whether k, by its name, writes a log line or counts something.
func Logs(k *Call) bool {
	owner := k.PkgPath()
	if receiver := ReceiverOf(k.Object); receiver != nil {
		owner += " " + TypeName(receiver)
	}
	switch {
	case logName.MatchString(k.Name), k.Body == nil && logOwner.MatchString(owner):
		return true
	case k.PkgPath() == "sync/atomic":
		return strings.HasPrefix(k.Name, "Add")
	case k.Name == "Error" || k.Name == "Errorf":
		return k.Results.Len() == 0 && len(k.Args) > 1 && IsBasic(k.Args[1].Type(), types.IsString) && k.PkgPath() != "net/http"
	}
	return k.Is("os", "Write", "WriteString")
}
