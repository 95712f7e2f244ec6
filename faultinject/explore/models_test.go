package explore_test

import (
	"testing"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

func TestTheEngineSurvivesTheSweepsOfOtherModelsAndTheControlDoesNot(t *testing.T) {
	runner := harness.Runner{Memo: 1 << 30}
	t.Cleanup(func() { _ = runner.Close() })
	for model, workload := range map[string]*harness.Scenario{"builtin-moe": explore.Workloads()[0], "builtin-sliding": explore.PastWindow(24)} {
		workload.Engine.Model, workload.Engine.Path, workload.Engine.KV = model, device.PathVerify, device.KVKivi
		for _, target := range []harness.Target{harness.Engine(), harness.Unguarded()} {
			e := explore.Explorer{Runner: &runner, Target: target}
			sweep, err := e.Plan(t.Context(), explore.Rotating, workload)
			if err != nil {
				t.Fatal(err)
			}
			sweep.Sample(100, 1)
			violated := 0
			for c, err := range sweep.Run(t.Context()) {
				if err != nil {
					t.Fatal(err)
				}
				if c.Result.Verdict == harness.Violated {
					violated++
				}
			}
			if guarded := target.Name() == harness.Engine().Name(); (violated == 0) != guarded {
				t.Errorf("%s on %s: %d cases were violated", model, target.Name(), violated)
			}
		}
	}
}
