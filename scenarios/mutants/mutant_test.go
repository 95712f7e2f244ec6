package mutants_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// The ways in which a mutant is not killed.
var (
	errStale    = errors.New("the mutation no longer applies")
	errBuild    = errors.New("the test does not build")
	errBaseline = errors.New("the test does not pass without the mutation")
	errSurvived = errors.New("the mutant survived")
	errCrashed  = errors.New("the test crashed or timed out, which is not an assertion")
	errReason   = errors.New("the test failed for another reason")
)

// A mutant is the source with one guard removed or weakened, and the test that
// must notice. Paths are from the root of the module.
type mutant struct {
	Name string
	// Change says what the mutation does, for the reader.
	Change string
	// Old occurs once in File, and New takes its place.
	File, Old, New string

	// The killer is a Scenario on a Target, which is the engine unless it is
	// set, or else a Test in a Package.
	Scenario, Target string
	Package, Test    string
	// TestFile, if set, is the only one of the package's test files to build.
	TestFile string `toml:"test_file"`
	// Shows is part of the message that the killer must fail with.
	Shows string
}

// A suite is what goes into a test binary.
type suite struct{ pkg, testFile string }

func (m *mutant) killer() (_ suite, test string) {
	if m.Scenario != "" {
		return suite{"scenarios/mutants", "scenario_test.go"}, "TestScenario/" + m.target() + "/" + m.Scenario
	}
	return suite{m.Package, m.TestFile}, m.Test
}

func (m *mutant) target() string {
	if m.Target == "" {
		return "engine"
	}
	return m.Target
}

// source is the mutated file.
func (m *mutant) source(root string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(root, m.File))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errStale, err)
	}
	source := strings.ReplaceAll(string(data), "\r\n", "\n")
	if count := strings.Count(source, m.Old); count != 1 {
		return nil, fmt.Errorf("%w: %s has this %d times, not once:\n%s", errStale, m.File, count, m.Old)
	}
	return []byte(strings.Replace(source, m.Old, m.New, 1)), nil
}

// A lab builds test binaries in a scratch folder, and never writes to the tree.
type lab struct {
	root, scratch string
	timeout       time.Duration
	// originals has the binary of each suite with no mutation.
	originals map[suite]string
}

// kill returns nil only if m's test passes without the mutation, and fails with
// it in the way that m says.
func (l *lab) kill(ctx context.Context, m *mutant) error {
	s, test := m.killer()
	source, err := m.source(l.root)
	if err != nil {
		return err
	}
	original, err := l.original(ctx, s)
	if err != nil {
		return err
	}
	if output, err := l.run(ctx, original, s, test); err != nil || !ended(output, "PASS", test) {
		return fmt.Errorf("%w: %s\n%s", errBaseline, test, output)
	}

	mutated := filepath.Join(l.scratch, "mutated.go")
	if err := os.WriteFile(mutated, source, 0o644); err != nil {
		return err
	}
	binary := filepath.Join(l.scratch, "mutant.exe")
	replace := map[string]string{filepath.Join(l.root, m.File): mutated}
	if err := l.build(ctx, binary, s, replace, quickly()...); err != nil {
		return err
	}
	output, err := l.run(ctx, binary, s, test)
	switch {
	case err == nil:
		return fmt.Errorf("%w %s", errSurvived, test)
	case crash.MatchString(output) || !ended(output, "FAIL", test):
		return fmt.Errorf("%w:\n%s", errCrashed, output)
	case !strings.Contains(output, m.Shows):
		return fmt.Errorf("%w than %q:\n%s", errReason, m.Shows, output)
	}
	return nil
}

// quickly turns inlining off in the packages that a mutation has to compile
// again, which saves about a quarter of the time.
func quickly() (flags []string) {
	for _, pkg := range []string{"engine", "engine/server", "engine/unguarded", "faultinject/harness"} {
		flags = append(flags, "-gcflags=github.com/sputter/sputter/"+pkg+"=-l -dwarf=false")
	}
	return flags
}

// crash matches the runtime's own report. What a test logs is indented.
var crash = regexp.MustCompile(`(?m)^(panic|fatal error): `)

func ended(output, how, test string) bool {
	return strings.Contains(output, "--- "+how+": "+test+" (")
}

func (l *lab) original(ctx context.Context, s suite) (string, error) {
	if binary, ok := l.originals[s]; ok {
		return binary, nil
	}
	binary := filepath.Join(l.scratch, fmt.Sprintf("original%d.exe", len(l.originals)))
	if err := l.build(ctx, binary, s, map[string]string{}); err != nil {
		return "", err
	}
	l.originals[s] = binary
	return binary, nil
}

// build makes a suite's test binary with some files replaced. Most of a mutant's
// cost is here, so it leaves out vet, symbols and the test files not needed.
func (l *lab) build(ctx context.Context, binary string, s suite, replace map[string]string, flags ...string) error {
	dir := filepath.Join(l.root, s.pkg)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); s.testFile != "" && name != s.testFile && strings.HasSuffix(name, "_test.go") {
			replace[filepath.Join(dir, name)] = ""
		}
	}
	data, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return err
	}
	overlay := filepath.Join(l.scratch, "overlay.json")
	if err := os.WriteFile(overlay, data, 0o644); err != nil {
		return err
	}
	args := append([]string{"test", "-overlay", overlay, "-vet=off", "-ldflags=-s -w", "-c", "-o", binary}, flags...)
	build := exec.CommandContext(ctx, "go", args...)
	build.Dir, build.Env = dir, append(os.Environ(), "GOGC=off", "GOMEMLIMIT=1GiB")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %w\n%s", errBuild, err, output)
	}
	return nil
}

// run runs one test and no other.
func (l *lab) run(ctx context.Context, binary string, s suite, test string) (string, error) {
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^") + "$"
	run := exec.CommandContext(ctx, binary, "-test.v", "-test.run", pattern, "-test.timeout", l.timeout.String())
	run.Dir = filepath.Join(l.root, s.pkg)
	output, err := run.CombinedOutput()
	return string(output), err
}
