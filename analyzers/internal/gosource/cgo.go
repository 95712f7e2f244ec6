package gosource

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
)

// Preamble returns the C in a Go file. All else is blanked, so that lines and
// columns are those of the file.
func Preamble(src string) (string, error) {
	if !strings.Contains(src, `"C"`) {
		return "", nil
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", src, parser.ImportsOnly|parser.ParseComments|parser.SkipObjectResolution)
	var code []byte
	for _, comment := range importComments(file) {
		start := files.File(comment.Pos()).Offset(comment.Pos()) + len("//")
		terminator := "\n"
		if strings.HasPrefix(comment.Text, "/*") {
			terminator = "*/"
		}
		text, _, _ := strings.Cut(src[start:], terminator)
		for _, c := range []byte(src[len(code):start]) {
			if c != '\n' {
				c = ' '
			}
			code = append(code, c)
		}
		code = append(code, text...)
	}
	if code == nil {
		return "", err
	}
	return string(code), nil
}

// importComments returns the comments that cgo compiles: those on import "C".
func importComments(file *ast.File) []*ast.Comment {
	var comments []*ast.Comment
	for _, decl := range file.Decls {
		group, ok := decl.(*ast.GenDecl)
		if !ok {
			continue
		}
		for _, spec := range group.Specs {
			imported, ok := spec.(*ast.ImportSpec)
			if !ok || imported.Path.Value != `"C"` {
				continue
			}
			if imported.Doc != nil {
				comments = append(comments, imported.Doc.List...)
			} else if group.Doc != nil && len(group.Specs) == 1 {
				comments = append(comments, group.Doc.List...)
			}
		}
	}
	return comments
}
