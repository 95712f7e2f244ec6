// Package ir reads one package's SSA form and types: what an instruction calls,
// what runs before it, and what a constant is worth. It judges nothing.
package ir

import (
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"
)

// A Package is one package's code.
type Package struct {
	Pass      *analysis.Pass
	Functions []*ssa.Function // none until build is called
	calls     map[ssa.CallInstruction]*Call
	reachable map[*ssa.BasicBlock]BlockSet
}

// New returns the package that pass is for.
func New(pass *analysis.Pass) *Package {
	return &Package{Pass: pass, calls: map[ssa.CallInstruction]*Call{}, reachable: map[*ssa.BasicBlock]BlockSet{}}
}

// Build puts the package's initialiser, functions and literals in
// SSA form. Requiring the buildssa pass would build it for every dependency
// too, and nearly all packages have no waits.
func (c *Package) Build() {
	pass := c.Pass
	program := ssa.NewProgram(pass.Fset, 0)
	for _, imported := range pass.Pkg.Imports() {
		program.CreatePackage(imported, nil, nil, true)
	}
	pkg := program.CreatePackage(pass.Pkg, pass.Files, pass.TypesInfo, false)
	pkg.Build()

	c.Functions = withLiterals(pkg.Func("init"))
	for _, file := range pass.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok {
				fn := program.FuncValue(pass.TypesInfo.Defs[decl.Name].(*types.Func))
				c.Functions = append(c.Functions, withLiterals(fn)...)
			}
		}
	}
}

// InTest reports whether pos is in a test file.
func (c *Package) InTest(pos token.Pos) bool {
	return strings.HasSuffix(c.Pass.Fset.Position(pos).Filename, "_test.go")
}

// FileAt returns the file that holds pos, or nil.
func (c *Package) FileAt(pos token.Pos) *ast.File {
	for _, file := range c.Pass.Files {
		if file.FileStart <= pos && pos <= file.FileEnd {
			return file
		}
	}
	return nil
}

// Line returns the line of pos.
func (c *Package) Line(pos token.Pos) int { return c.Pass.Fset.Position(pos).Line }
