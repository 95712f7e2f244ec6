package standalone

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"

	"github.com/sputter/sputter/analyzers/cbwait"
	"github.com/sputter/sputter/analyzers/internal/gosource"
	"github.com/sputter/sputter/analyzers/internal/rule"
)

// A survey accounts for every file that the patterns name.
type survey struct {
	settings
	replaced  map[string][]byte
	files     map[string]*file
	nested    []string
	names     gosource.WaitNames
	findings  []finding
	fset      *token.FileSet
	outlines  map[string]*ast.File // by file name, for all targets
	unmatched []flagName           // the names that no package has declared so far
	unfound   error                // why the first target found no package for a pattern
}

func newSurvey(with settings) (*survey, error) {
	replaced, err := readOverlay(with.overlay, with.dir)
	if err != nil {
		return nil, err
	}
	s := &survey{settings: with, replaced: replaced, files: map[string]*file{}, fset: token.NewFileSet(), outlines: map[string]*ast.File{}}
	s.unmatched = flagNames()
	for _, pattern := range with.patterns {
		if err := s.addPattern(pattern); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// cover analyses the packages under each target that builds a file not yet
// analysed, and then reports the files that are left.
func (s *survey) cover() error {
	for i, t := range targets() {
		if i > 0 && !s.needs(t) {
			continue
		}
		if err := s.analyse(t, i == 0); err != nil {
			return err
		}
	}
	if len(s.files) == 0 && s.unfound == nil {
		return fmt.Errorf("%s matches no Go packages", strings.Join(s.patterns, " "))
	}
	s.reportUnseen()
	return s.nameError()
}

// needs reports whether a target builds a file that is still to be analysed.
// Each target costs seconds, so a rare one is tried only for a file that has
// waits or has failed to compile.
func (s *survey) needs(t target) bool {
	for _, f := range s.files {
		if f.analysed || filepath.Ext(f.name) != ".go" || !t.builds(f, s.tags) {
			continue
		}
		if t.usual && (!f.cgo || t.goos == "darwin") || f.problem != nil && !errors.Is(f.problem, errNeedsCgo) || s.hasWaits(f) {
			return true
		}
	}
	return false
}

func (s *survey) search() gosource.Search {
	declared := strings.FieldsFunc(cbwait.Analyzer.Flags.Lookup("waits").Value.String(), func(r rune) bool { return r == ',' })
	return gosource.Search{Go: true, Names: append(declared, s.names...)}
}

func (s *survey) hasWaits(f *file) bool {
	_, found := s.search().In(f.name, f.content)
	return found
}

func (s *survey) analyse(t target, first bool) error {
	l, roots, err := s.list(t)
	if err != nil {
		return err
	}
	for _, pkg := range roots {
		if first {
			if err := s.addPackage(pkg); err != nil {
				return err
			}
		}
	}
	// A package with tests is listed twice, and the larger listing will do.
	slices.SortStableFunc(roots, func(a, b *packages.Package) int { return len(b.GoFiles) - len(a.GoFiles) })
	var sound []*packages.Package
	fresh := map[string]bool{}
	for _, pkg := range roots {
		pending := s.pendingIn(pkg)
		if len(pending) == 0 {
			continue
		}
		problem := l.check(pkg)
		for _, f := range pending {
			if problem == nil {
				f.analysed, fresh[f.name] = true, true
			} else if errors.Is(problem, errNeedsCgo) || f.problem == nil && t.usual && (first || !excludesAll(problem.Error())) {
				f.problem = problem
			}
		}
		if problem == nil {
			sound = append(sound, pkg)
		}
	}
	graph, err := checker.Analyze([]*analysis.Analyzer{cbwait.Analyzer}, sound, nil)
	if err != nil {
		return err
	}
	for _, action := range graph.Roots {
		if action.Err != nil {
			return fmt.Errorf("%s: %w", action.Package.PkgPath, action.Err)
		}
		s.collect(action, fresh)
		s.names = slices.Compact(slices.Sorted(slices.Values(append(s.names, action.Result.(gosource.WaitNames)...))))
	}
	return nil
}

// addPackage lists the files of a package that may have been named by its
// import path.
func (s *survey) addPackage(pkg *packages.Package) error {
	names := slices.Concat(pkg.GoFiles, pkg.IgnoredFiles, pkg.OtherFiles)
	if strings.HasSuffix(pkg.ID, ".test") {
		return nil // the generated main of a test
	}
	if len(names) == 0 && len(pkg.Errors) > 0 && s.unfound == nil && !excludesAll(pkg.Errors[0].Msg) {
		s.unfound = errors.New(firstLine(pkg.Errors[0].Msg))
	}
	for _, name := range names {
		if err := s.addFile(name); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) pendingIn(pkg *packages.Package) []*file {
	var pending []*file
	for _, name := range pkg.GoFiles {
		if f := s.files[name]; f != nil && !f.analysed {
			pending = append(pending, f)
		}
	}
	return pending
}

// collect keeps a package's findings in the files that no earlier target built.
func (s *survey) collect(action *checker.Action, fresh map[string]bool) {
	fset := action.Package.Fset
	for _, diagnostic := range action.Diagnostics {
		f := finding{at: fset.Position(diagnostic.Pos), rule: rule.Name(diagnostic.Category)}
		f.message = strings.TrimPrefix(diagnostic.Message, diagnostic.Category+": ")
		physical := fset.File(diagnostic.Pos).Name()
		repeated := slices.ContainsFunc(s.findings, func(old finding) bool { return old.at == f.at && old.rule == f.rule })
		if repeated || !fresh[f.at.Filename] && !fresh[physical] {
			continue
		}
		if i := slices.IndexFunc(action.Package.Syntax, func(file *ast.File) bool { return fset.File(file.FileStart) == fset.File(diagnostic.Pos) }); i >= 0 {
			f.function = gosource.FunctionAt(action.Package.Syntax[i], diagnostic.Pos)
		}
		if physical == f.at.Filename && len(diagnostic.SuggestedFixes) > 0 {
			f.edits = editsOf(fset, diagnostic.SuggestedFixes[0])
		}
		s.findings = append(s.findings, f)
	}
}

func editsOf(fset *token.FileSet, fix analysis.SuggestedFix) []edit {
	var edits []edit
	for _, e := range fix.TextEdits {
		edits = append(edits, edit{fset.Position(e.Pos).Offset, fset.Position(e.End).Offset, string(e.NewText)})
	}
	return edits
}

// reportUnseen reports the waits in the files that no target could analyse.
func (s *survey) reportUnseen() {
	search := s.search()
	search.C = cbwait.Analyzer.Flags.Lookup("scanned").Value.String() != "true"
	for _, f := range s.files {
		if f.analysed {
			continue
		}
		unseen, ok := search.In(f.name, f.content)
		if !ok {
			continue
		}
		switch {
		case f.cgo || f.problem == nil:
		case errors.Is(f.problem, errNeedsCgo):
			unseen.Message = filepath.Base(f.name) + " has waits, but its package needs cgo; run sputtervet on a Mac with CGO_ENABLED=1"
		default:
			unseen.Message = filepath.Base(f.name) + " has waits, but its package does not compile; mend that first"
		}
		s.findings = append(s.findings, finding{at: unseen.Position, rule: rule.Unanalysed, message: unseen.Message, unseen: true})
	}
}

// compileError returns the error of a file that compiled under no target.
func (s *survey) compileError() error {
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		if f := s.files[name]; !f.analysed && f.problem != nil && !errors.Is(f.problem, errNeedsCgo) {
			return errors.New(strings.ReplaceAll(firstLine(f.problem.Error()), s.dir+string(filepath.Separator), ""))
		}
	}
	return s.unfound
}

// excludesAll recognises the go command's complaint that a package is not meant
// for a target, which is no fault in the code.
func excludesAll(message string) bool {
	return strings.Contains(message, "build constraints exclude all")
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSuffix(line, "; to add it:")
}
