// Package gosource answers the questions about Go source files that both the
// analyzer and its standalone driver ask: which function and module a finding
// is in, and whether a file that was not analysed has waits.
package gosource

import (
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/sputter/sputter/analyzers/internal/baseline"
	"github.com/sputter/sputter/analyzers/internal/rule"
)

// FunctionAt names the declared function round pos, as Func or Type.Method. It
// is empty outside any function, and when file is nil.
func FunctionAt(file *ast.File, pos token.Pos) string {
	if file == nil {
		return ""
	}
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Pos() <= pos && pos < fn.End() {
			return nameOf(fn)
		}
	}
	return ""
}

func nameOf(fn *ast.FuncDecl) string {
	switch {
	case fn == nil:
		return ""
	case fn.Recv == nil || len(fn.Recv.List) == 0:
		return fn.Name.Name
	}
	receiver, _, _ := strings.Cut(types.ExprString(fn.Recv.List[0].Type), "[")
	return strings.TrimPrefix(receiver, "*") + "." + fn.Name.Name
}

// ModuleRoot returns the nearest folder at or above dir that has a go.mod, or
// dir itself if there is none.
func ModuleRoot(dir string) string {
	for at := dir; ; at = filepath.Dir(at) {
		if _, err := os.Stat(filepath.Join(at, "go.mod")); err == nil {
			return at
		}
		if at == filepath.Dir(at) {
			return dir
		}
	}
}

// InStandardLibrary reports whether a file is part of the standard library.
func InStandardLibrary(filename string) bool {
	data, err := os.ReadFile(filepath.Join(ModuleRoot(filepath.Dir(filename)), "go.mod"))
	return err == nil && modfile.ModulePath(data) == "std"
}

// Locate returns the root of a file's module, and the file's name from there.
func Locate(filename string) (root, name string) {
	root = ModuleRoot(filepath.Dir(filename))
	return root, filepath.ToSlash(strings.TrimPrefix(strings.TrimPrefix(filename, root), string(filepath.Separator)))
}

// BaselinePath resolves the path given on the command line for one module.
func BaselinePath(root, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(root, path)
}

// Baselines reads each module's baseline when a finding first needs it.
type Baselines struct {
	path   string
	byRoot map[string]baseline.Baseline
}

// NewBaselines returns the baselines at path. An empty path accepts nothing.
func NewBaselines(path string) *Baselines {
	return &Baselines{path, map[string]baseline.Baseline{}}
}

// Take reports whether a finding is accepted, and uses up its entry.
func (b *Baselines) Take(filename, function string, broken rule.Name) (bool, error) {
	accepted, name, err := b.of(filename)
	return accepted.Take(baseline.Key{File: name, Function: function, Rule: broken}), err
}

// HasWait reports whether a function has an entry for a wait that it does not check.
func (b *Baselines) HasWait(filename, function string) bool {
	accepted, name, _ := b.of(filename) // Take has the error
	return slices.ContainsFunc([]rule.Name{rule.UncheckedWait, rule.ReadBeforeCheck, rule.IneffectiveCheck}, func(broken rule.Name) bool {
		return accepted[baseline.Key{File: name, Function: function, Rule: broken}] > 0
	})
}

// of returns the baseline of a file's module, and the file's name in it.
func (b *Baselines) of(filename string) (accepted baseline.Baseline, name string, err error) {
	if b.path == "" {
		return nil, "", nil
	}
	root, name := Locate(filename)
	if b.byRoot[root] == nil {
		b.byRoot[root], err = baseline.Read(BaselinePath(root, b.path))
	}
	return b.byRoot[root], name, err
}
