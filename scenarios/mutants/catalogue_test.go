package mutants_test

import (
	"slices"
	"testing"

	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/scenarios"
)

// A scenario that nothing can violate proves nothing by holding.
func TestEachScenarioCanFail(t *testing.T) {
	mutants := readMutants(t)
	runner := harness.Runner{Memo: 1 << 30}
	defer runner.Close()
	for _, name := range scenarios.Names() {
		t.Run(name, func(t *testing.T) {
			s, err := scenarios.Get(name)
			if err != nil {
				t.Fatal(err)
			}
			onControl := func() *harness.Result {
				result, err := runner.Run(t.Context(), harness.Unguarded(), s)
				if err != nil {
					t.Fatal(err)
				}
				return result
			}
			switch result := onControl(); result.Verdict {
			case harness.Skipped:
				t.Errorf("the control skips it: %s", result.Reason)
			case harness.Violated:
				removeCause(s)
				if result := onControl(); result.Verdict != harness.Held {
					t.Errorf("the control is %s even without the scenario's cause: %v", result.Verdict, result.Violations)
				}
			default:
				if !slices.ContainsFunc(mutants, func(m mutant) bool { return m.Scenario == name }) {
					t.Errorf("the control is %s: add a mutant to mutants.toml that this scenario kills", result.Verdict)
				}
			}
		})
	}
}

// removeCause takes away a scenario's faults or, if it has none, the end of the
// window that it runs into.
func removeCause(s *harness.Scenario) {
	if len(s.Faults) == 0 {
		s.Engine.DefaultCtx, s.Engine.Ctx = 8192, 0
	}
	s.Faults = nil
}
