package ir

import (
	"go/types"
	"regexp"
	"strings"
)

var errorInterface = types.Universe.Lookup("error").Type().Underlying().(*types.Interface)

// IsError reports whether t implements error.
func IsError(t types.Type) bool {
	_, tuple := t.(*types.Tuple)
	return !tuple && types.Implements(t, errorInterface)
}

// IsBasic reports whether t is a basic type with one of the properties.
func IsBasic(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

// IsHandle reports whether t can be a raw Objective-C object.
func IsHandle(t types.Type) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && (basic.Kind() == types.Uintptr || basic.Kind() == types.UnsafePointer)
}

// Pointee returns what t points to, or else t.
func Pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// Declaration returns the declaration of t, or of what t points to, or nil.
func Declaration(t types.Type) *types.TypeName {
	if named, ok := types.Unalias(Pointee(t)).(*types.Named); ok {
		return named.Obj()
	}
	return nil
}

// TypeName returns the name in t's Declaration, or "".
func TypeName(t types.Type) string {
	if decl := Declaration(t); decl != nil {
		return decl.Name()
	}
	return ""
}

// FieldOf returns field i of the struct that t is or points to. It is nil when
// t is a type parameter.
func FieldOf(t types.Type, i int) *types.Var {
	if fields, ok := Pointee(t).Underlying().(*types.Struct); ok {
		return fields.Field(i).Origin()
	}
	return nil
}

// ReceiverOf returns the receiver type of a method, and otherwise nil.
func ReceiverOf(obj types.Object) types.Type {
	if fn, ok := obj.(*types.Func); ok && fn.Signature().Recv() != nil {
		return fn.Signature().Recv().Type()
	}
	return nil
}

// CanWait reports whether t has a method named WaitUntilCompleted.
func CanWait(t types.Type) bool {
	for _, name := range []string{"WaitUntilCompleted", "waitUntilCompleted"} {
		var pkg *types.Package
		if decl := Declaration(t); decl != nil {
			pkg = decl.Pkg()
		}
		if method, _, _ := types.LookupFieldOrMethod(t, true, pkg, name); method != nil {
			return true
		}
	}
	return false
}

// IsStatusType reports whether t is an enumeration of command-buffer states.
func IsStatusType(t types.Type) bool {
	return strings.Contains(strings.ToLower(TypeName(t)), "status") && StatusConstant(t, CompletedName) != nil
}

// The values of MTLCommandBufferStatus after a wait.
const (
	MetalCompleted = 4
	MetalError     = 5
)

// The names of those values in a binding.
var (
	CompletedName = regexp.MustCompile(`(^c|C|_c)ompleted?$|COMPLETED$`)
	FailedName    = regexp.MustCompile(`(?i)(error|errored|failed)$`)
)

// StatusConstant finds a constant of the enumeration t by its name.
func StatusConstant(t types.Type, name *regexp.Regexp) *types.Const {
	decl := Declaration(t)
	if decl == nil || decl.Pkg() == nil {
		return nil
	}
	scope := decl.Pkg().Scope()
	for _, member := range scope.Names() {
		if k, ok := scope.Lookup(member).(*types.Const); ok && types.Identical(k.Type(), t) && name.MatchString(member) {
			return k
		}
	}
	return nil
}

// HasMethod reports whether t, which may be nil, has the exported method.
func HasMethod(t types.Type, name string) bool {
	if t == nil {
		return false
	}
	method, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
	return method != nil
}

// IsStruct reports whether t is a struct.
func IsStruct(t types.Type) bool {
	_, ok := t.Underlying().(*types.Struct)
	return ok
}

// ErrorResult returns the index of the last error among results, or -1.
func ErrorResult(results *types.Tuple) int {
	for i := results.Len() - 1; i >= 0; i-- {
		if IsError(results.At(i).Type()) {
			return i
		}
	}
	return -1
}
