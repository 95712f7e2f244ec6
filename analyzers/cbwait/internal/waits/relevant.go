package waits

import (
	"go/ast"
	"go/constant"
	"go/types"
	"regexp"
	"strings"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

var registerName = regexp.MustCompile(`(?i)^(get|new)?sel|registername`)

// Relevant reports whether the package can hold a wait, or anything that helps
// to judge one, such as a known function. Most cannot, and this is all that they pay.
func (c *Finder) Relevant(known func(types.Object) bool) bool {
	holders := map[types.Object]bool{}
	for at := range c.selectors {
		holders[at.variable] = true
	}
	for _, object := range c.Pass.TypesInfo.Uses {
		switch object := object.(type) {
		case *types.Func:
			if holders[object.Origin()] || known(object.Origin()) || c.concernsBuffers(object) {
				return true
			}
		case *types.Var:
			if holders[object.Origin()] || known(object.Origin()) || c.concernsBuffers(object) {
				return true
			}
		case *types.Const:
			if namesWait(object.Val()) || strings.HasSuffix(object.Name(), "StatusCompleted") {
				return true
			}
		}
	}
	for _, file := range c.Pass.Files {
		for node := range ast.Preorder(file) {
			if c.declaresSelector(node) {
				return true
			}
		}
	}
	return false
}

func (c *Finder) concernsBuffers(object types.Object) bool {
	switch name := object.Name(); {
	case IsWaitName(name), messageOfName(name) == Handler, strings.HasPrefix(name, "_Cfunc_") && strings.HasSuffix(strings.ToLower(name), "untilcompleted"),
		c.Declared.Has(object):
		return true
	case name == "Status", name == "Err", name == "Error", name == "GetStatus", name == "GetError":
		receiver := ir.ReceiverOf(object)
		return receiver != nil && (ir.CanWait(receiver) || types.IsInterface(receiver) && name == "Status")
	}
	return false
}

func namesWait(v constant.Value) bool {
	return v != nil && v.Kind() == constant.String &&
		messageOfSelector(strings.TrimRight(constant.StringVal(v), "\x00")) == Wait
}

// declaresSelector reports whether node declares a wait method, spells the
// wait's selector, or registers another selector that matters.
func (c *Finder) declaresSelector(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.FuncDecl:
		return IsWaitName(node.Name.Name)
	case *ast.BasicLit:
		return strings.Contains(node.Value, "waitUntilCompleted") && namesWait(c.Pass.TypesInfo.Types[node].Value)
	case *ast.BinaryExpr:
		return namesWait(c.Pass.TypesInfo.Types[node].Value)
	case *ast.CallExpr:
		if len(node.Args) != 1 {
			return false
		}
		name := c.Pass.TypesInfo.Types[node.Args[0]].Value
		if name == nil || name.Kind() != constant.String || messageOfSelector(constant.StringVal(name)) == None {
			return false
		}
		callee := types.ExprString(node.Fun)
		return registerName.MatchString(callee[strings.LastIndexByte(callee, '.')+1:])
	}
	return false
}
