package mutants_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sputter/sputter/faultinject/harness"
)

// TestScenario is the killer of most mutants. It has a subtest for each target
// and each scenario, of testdata and of the catalogue. This file is built on its
// own for each mutant, so it uses nothing from the others.
func TestScenario(t *testing.T) {
	var files []string
	for _, pattern := range []string{"testdata/*.toml", "../catalogue/*.toml"} {
		found, err := filepath.Glob(pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("no scenario matches %s: %v", pattern, err)
		}
		files = append(files, found...)
	}
	runner := harness.Runner{Memo: 1 << 30}
	defer runner.Close()
	for _, target := range []harness.Target{harness.Engine(), harness.Server()} {
		for _, file := range files {
			t.Run(target.Name()+"/"+strings.TrimSuffix(filepath.Base(file), ".toml"), func(t *testing.T) {
				requireHeld(t, &runner, target, file)
			})
		}
	}
}

func requireHeld(t *testing.T, runner *harness.Runner, target harness.Target, file string) {
	s, err := harness.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	result, err := runner.Run(t.Context(), target, s)
	switch {
	case err != nil:
		t.Fatal(err)
	case result.Verdict == harness.Skipped:
		t.Skip(result.Reason)
	case result.Verdict != harness.Held:
		t.Errorf("the verdict is %s", result.Verdict)
	}
	for _, v := range result.Violations {
		t.Logf("%s: %s", v.Invariant, v.Detail)
	}
}
