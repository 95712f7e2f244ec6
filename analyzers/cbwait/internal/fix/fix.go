// Package fix writes the check that a wait lacks, where that takes no guessing.
package fix

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/astutil"
	"golang.org/x/tools/go/ssa"

	"github.com/sputter/sputter/analyzers/cbwait/internal/ir"
)

// A repair builds a suggested fix to one statement that is only a call.
type repair struct {
	*ir.Package
	fn        *ssa.Function
	file      *ast.File
	statement ast.Stmt
	call      *ast.CallExpr
	indent    string
	edits     []analysis.TextEdit
	failed    bool // something that the fix must name is not in scope
}

// repairAt returns nil unless the call at pos is a statement of its own, in a
// function whose last result is an error.
func repairAt(pkg *ir.Package, fn *ssa.Function, pos token.Pos) *repair {
	results := fn.Signature.Results()
	file := pkg.FileAt(pos)
	if file == nil || results.Len() == 0 || results.At(results.Len()-1).Type().String() != "error" {
		return nil
	}
	path, _ := astutil.PathEnclosingInterval(file, pos, pos+1)
	if len(path) < 3 {
		return nil
	}
	r := &repair{Package: pkg, fn: fn, file: file}
	r.call, _ = path[0].(*ast.CallExpr)
	r.statement, _ = path[1].(ast.Stmt)
	if r.call == nil || !discards(r.statement) || !holdsStatements(path[2]) || !r.inOwnBody(path) {
		return nil
	}
	r.indent = strings.Repeat("\t", pkg.Pass.Fset.Position(r.statement.Pos()).Column-1)
	return r
}

func discards(statement ast.Stmt) bool {
	if assignment, ok := statement.(*ast.AssignStmt); ok {
		return len(assignment.Lhs) == 1 && types.ExprString(assignment.Lhs[0]) == "_"
	}
	_, ok := statement.(*ast.ExprStmt)
	return ok
}

func holdsStatements(node ast.Node) bool {
	switch node.(type) {
	case *ast.BlockStmt, *ast.CaseClause, *ast.CommClause:
		return true
	}
	return false
}

// inOwnBody reports whether a return at the end of path leaves the function
// walked, and not a literal inside it.
func (r *repair) inOwnBody(path []ast.Node) bool {
	for _, node := range path {
		switch node.(type) {
		case *ast.FuncLit, *ast.FuncDecl:
			return node == r.fn.Syntax()
		}
	}
	return false
}

// Unchecked suggests a test of the outcome straight after the wait.
func Unchecked(pkg *ir.Package, fn *ssa.Function, wait token.Pos) []analysis.SuggestedFix {
	r := repairAt(pkg, fn, wait)
	if r == nil {
		return nil
	}
	buffer := r.bufferExpression()
	if buffer == nil {
		return nil
	}
	test, err := r.outcomeTest(buffer)
	if test == "" {
		return nil
	}
	r.insert(r.endOfLine(), "\n"+r.indent+"if "+test+r.returning(err))
	return r.suggest("Return an error if the command buffer failed")
}

// Dropped suggests returning a helper's error.
func Dropped(pkg *ir.Package, fn *ssa.Function, helper *ir.Call) []analysis.SuggestedFix {
	r := repairAt(pkg, fn, helper.Pos())
	if r == nil || helper.Results.Len() != 1 || helper.Results.At(0).Type().String() != "error" {
		return nil
	}
	r.edits = append(r.edits, analysis.TextEdit{Pos: r.statement.Pos(), End: r.call.Pos(), NewText: []byte("if err := ")})
	r.insert(r.call.End(), "; err != nil"+r.returning("err"))
	return r.suggest("Return the error")
}

// bufferExpression returns the receiver or argument that is the buffer, if it
// has methods to ask and can be evaluated twice.
func (r *repair) bufferExpression() ast.Expr {
	candidates := slices.Clone(r.call.Args)
	if method, ok := r.call.Fun.(*ast.SelectorExpr); ok && r.Pass.TypesInfo.Selections[method] != nil {
		candidates = append(candidates, method.X)
	}
	candidates = slices.DeleteFunc(candidates, func(e ast.Expr) bool { return !ir.CanWait(r.Pass.TypesInfo.TypeOf(e)) })
	if len(candidates) != 1 {
		return nil
	}
	for node := range ast.Preorder(candidates[0]) {
		switch node.(type) {
		case *ast.CallExpr, *ast.UnaryExpr, *ast.StarExpr, *ast.CompositeLit:
			return nil
		}
	}
	return candidates[0]
}

// outcomeTest returns the head of an if statement that is true of a failure,
// and the error to return from it.
func (r *repair) outcomeTest(buffer ast.Expr) (test, err string) {
	name := types.ExprString(buffer)
	for _, method := range []string{"Err", "Error"} {
		if t := r.resultOf(buffer, method); t != nil && t.String() == "error" {
			return fmt.Sprintf("err := %s.%s(); err != nil", name, method), "err"
		}
	}
	status := r.resultOf(buffer, "Status")
	if status == nil {
		return "", ""
	}
	var completed string
	if known := ir.StatusConstant(status, ir.CompletedName); known != nil {
		completed = r.qualified(known)
	} else if ir.IsBasic(status, types.IsInteger) {
		completed = strconv.Itoa(ir.MetalCompleted)
	} else {
		return "", ""
	}
	return fmt.Sprintf("status := %s.Status(); status != %s", name, completed),
		r.importFmt() + `.Errorf("command buffer failed with status %v", status)`
}

// resultOf returns the type of a method that takes nothing and has one result.
func (r *repair) resultOf(receiver ast.Expr, method string) types.Type {
	object, _, _ := types.LookupFieldOrMethod(r.Pass.TypesInfo.TypeOf(receiver), true, r.Pass.Pkg, method)
	if fn, ok := object.(*types.Func); ok && fn.Signature().Params().Len() == 0 && fn.Signature().Results().Len() == 1 {
		return fn.Signature().Results().At(0).Type()
	}
	return nil
}

// returning writes a block that returns err, and zeros for the other results.
func (r *repair) returning(err string) string {
	var values []string
	results := r.fn.Signature.Results()
	for i := range results.Len() - 1 {
		values = append(values, r.zeroOf(results.At(i).Type()))
	}
	return fmt.Sprintf(" {\n%s\treturn %s\n%[1]s}", r.indent, strings.Join(append(values, err), ", "))
}

func (r *repair) zeroOf(t types.Type) string {
	if _, generic := t.(*types.TypeParam); generic {
		return "*new(" + types.TypeString(t, r.qualifier) + ")"
	}
	switch {
	case ir.IsBasic(t, types.IsBoolean):
		return "false"
	case ir.IsBasic(t, types.IsString):
		return `""`
	case ir.IsBasic(t, types.IsNumeric):
		return "0"
	}
	switch t.Underlying().(type) {
	case *types.Struct, *types.Array:
		return types.TypeString(t, r.qualifier) + "{}"
	}
	return "nil"
}

// importedAs returns the name by which the file knows a package.
func (r *repair) importedAs(path string) (string, bool) {
	for _, spec := range r.file.Imports {
		if name := r.Pass.TypesInfo.PkgNameOf(spec); name != nil && name.Imported().Path() == path && name.Name() != "_" && name.Name() != "." {
			return name.Name(), true
		}
	}
	return "", false
}

func (r *repair) qualifier(pkg *types.Package) string {
	name, ok := r.importedAs(pkg.Path())
	r.failed = r.failed || !ok && pkg != r.Pass.Pkg
	return name
}

func (r *repair) qualified(object types.Object) string {
	if prefix := r.qualifier(object.Pkg()); prefix != "" {
		r.failed = r.failed || !object.Exported()
		return prefix + "." + object.Name()
	}
	return object.Name()
}

func (r *repair) importFmt() string {
	if name, ok := r.importedAs("fmt"); ok {
		return name
	}
	if imports, ok := r.file.Decls[0].(*ast.GenDecl); ok && imports.Tok == token.IMPORT && imports.Lparen.IsValid() {
		r.insert(imports.Lparen+1, "\n\t\"fmt\"")
	} else {
		r.insert(r.file.Name.End(), "\n\nimport \"fmt\"")
	}
	return "fmt"
}

// endOfLine returns the end of the statement, or of a comment that follows it.
func (r *repair) endOfLine() token.Pos {
	end := r.statement.End()
	for _, group := range r.file.Comments {
		if comment := group.List[0]; comment.Pos() >= end && r.Line(comment.Pos()) == r.Line(end) {
			return comment.End()
		}
	}
	return end
}

func (r *repair) insert(at token.Pos, text string) {
	r.edits = append(r.edits, analysis.TextEdit{Pos: at, End: at, NewText: []byte(text)})
}

func (r *repair) suggest(message string) []analysis.SuggestedFix {
	if r.failed {
		return nil
	}
	return []analysis.SuggestedFix{{Message: message, TextEdits: r.edits}}
}
