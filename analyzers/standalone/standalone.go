// Package standalone runs the cbwait analyzer as a command, without go vet.
//
// It promises that silence means checked. It analyses the packages as they are
// built for darwin, whatever the host, and then under each other configuration
// that brings in more of their files. A file that still has waits is reported.
package standalone

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sputter/sputter/analyzers/cbwait"
	"github.com/sputter/sputter/analyzers/internal/baseline"
	"github.com/sputter/sputter/analyzers/internal/gosource"
	"github.com/sputter/sputter/internal/printable"
)

// The exit statuses.
const (
	exitClean    = 0
	exitFindings = 1
	exitBadInput = 2
)

const usage = `Usage: sputtervet [flags] PACKAGE...
       go vet -vettool=$(which sputtervet) [flags] PACKAGE...

Reports waits on Metal command buffers whose outcome is not checked.
Exits 0 if there are none, 1 on a finding, and 2 on bad usage or input.

`

type settings struct {
	dir           string
	patterns      []string
	tags, overlay string
	tests         bool
	json, fix     bool
	baseline      string
	writeBaseline string
}

// Run runs sputtervet with the given arguments and returns its exit status: 0
// for no findings, 1 for findings, 2 for bad usage or code that does not
// compile. It sets the analyzer's flags, so calls must not overlap.
func Run(args []string, stdout, stderr io.Writer) int {
	with, err := parse(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return exitClean
	}
	found := 0
	if err == nil {
		found, err = run(with, stdout, stderr)
	}
	switch {
	case err != nil:
		fmt.Fprintln(stderr, "sputtervet:", printable.Text(err.Error()))
		return exitBadInput
	case found > 0:
		return exitFindings
	}
	return exitClean
}

func parse(args []string, help io.Writer) (settings, error) {
	var with settings
	flags := flag.NewFlagSet("sputtervet", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&with.dir, "C", ".", "run in this `folder`")
	flags.StringVar(&with.tags, "tags", "", "comma-separated build `tags`")
	flags.StringVar(&with.overlay, "overlay", "", "read source files through this JSON `file`, as go build does")
	flags.BoolVar(&with.tests, "test", true, "analyse test files too")
	flags.BoolVar(&with.json, "json", false, "print one JSON object a finding")
	flags.BoolVar(&with.fix, "fix", false, "apply the suggested fixes, and report the findings that have none")
	flags.StringVar(&with.writeBaseline, "write-baseline", "", "record the findings in this `file`, resolved from the module root, and exit 0")
	var reset error
	cbwait.Analyzer.Flags.VisitAll(func(f *flag.Flag) {
		reset = errors.Join(reset, f.Value.Set(f.DefValue))
		if f.Name == "baseline" {
			flags.StringVar(&with.baseline, f.Name, "", f.Usage)
		} else {
			flags.Var(f.Value, f.Name, f.Usage)
		}
	})

	// Flags may also follow the packages.
	for len(args) > 0 {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			fmt.Fprint(help, usage)
			flags.SetOutput(help)
			flags.PrintDefaults()
			return with, err
		} else if err != nil {
			return with, fmt.Errorf("%w; see sputtervet -help", err)
		}
		if args = flags.Args(); len(args) > 0 {
			with.patterns, args = append(with.patterns, args[0]), args[1:]
		}
	}
	switch {
	case len(with.patterns) == 0:
		return with, errors.New("name the packages to check: ./... is all of them")
	case with.fix && (with.overlay != "" || with.writeBaseline != ""):
		return with, errors.New("-fix cannot be used with -overlay or -write-baseline")
	}
	dir, err := filepath.Abs(with.dir)
	with.dir = dir
	if err == nil {
		_, err = os.Stat(dir)
	}
	return with, errors.Join(reset, err)
}

// run returns the number of findings that it printed.
func run(with settings, stdout, stderr io.Writer) (int, error) {
	if with.baseline != "" && with.writeBaseline == "" {
		if _, err := baseline.Read(gosource.BaselinePath(gosource.ModuleRoot(with.dir), with.baseline)); err != nil {
			return 0, err
		}
		if err := cbwait.Analyzer.Flags.Set("baseline", with.baseline); err != nil {
			return 0, err
		}
	}
	s, err := newSurvey(with)
	if err != nil {
		return 0, err
	}
	if err := s.cover(); err != nil {
		return 0, err
	}
	for _, module := range s.nested {
		fmt.Fprintf(stderr, "sputtervet: %s is another module and has waits; run sputtervet there too\n", printable.Line(with.relative(module)))
	}
	findings := s.sortedFindings()
	if with.writeBaseline != "" {
		if err := s.compileError(); err != nil {
			return 0, err
		}
		return 0, s.recordBaseline(findings, stderr)
	}
	if findings, err = with.notInBaseline(findings); err != nil {
		return 0, err
	}
	if with.fix {
		before := len(findings)
		if findings, err = applyFixes(findings); err != nil {
			return 0, err
		}
		fmt.Fprintf(stderr, "sputtervet: fixed %s\n", count(before-len(findings), "finding"))
	}
	if err := with.print(findings, stdout); err != nil {
		return 0, err
	}
	if len(findings) > 0 {
		fmt.Fprintf(stderr, "sputtervet: %s\n", count(len(findings), "finding"))
	}
	return len(findings), s.compileError()
}
