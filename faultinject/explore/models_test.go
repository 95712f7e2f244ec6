package explore_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/search"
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

// swept is the variants of each effect on a command buffer.
func swept(model search.Subject) (effects [][]faultinject.Fault) {
	for _, kind := range faultinject.Kinds() {
		if kind.Unit() != faultinject.Command {
			continue
		}
		for _, effect := range search.Spaces[string(kind)].Sweep(model) {
			var variants []faultinject.Fault
			for _, spec := range effect.Variants {
				variants = append(variants, faultinject.MustParse(spec))
			}
			effects = append(effects, variants)
		}
	}
	return effects
}

// A sweep finds the sites of an effect by its first variant. One with other sites
// would hit the wrong command buffer, or be missed.
func TestTheVariantsOfAnEffectShareTheirSites(t *testing.T) {
	runner := harness.Runner{Memo: 1 << 30}
	t.Cleanup(func() { _ = runner.Close() })
	for _, variants := range swept(search.Subject{Vocabulary: 512, Experts: 16, Deadline: time.Second}) {
		for i := range variants {
			variants[i].Nth = math.MaxInt32
		}
		for _, slots := range []int{1, 16} {
			result, err := runner.Run(t.Context(), harness.Engine(), &harness.Scenario{
				Name: "probe", Faults: variants, Requests: []harness.Request{{PromptTokens: 5, MaxTokens: 3}},
				Engine: harness.Settings{Model: "builtin-moe", Path: device.PathChain, ExpertSlots: slots},
			})
			if err != nil {
				t.Fatal(err)
			}
			if slices.ContainsFunc(result.Trace, func(e harness.Event) bool { return len(e.Matched)%len(variants) != 0 }) {
				t.Errorf("with %d slots, a command buffer matches only some of %v", slots, variants)
			}
		}
	}
}

func TestASweepStaysWithinASmallRouter(t *testing.T) {
	for experts := 1; experts <= 8; experts++ {
		for _, f := range slices.Concat(swept(search.Subject{Vocabulary: 512, Experts: experts, Deadline: time.Second})...) {
			if (f.Target == faultinject.Weights && f.Row >= experts) || (f.Target == faultinject.Router && f.Lanes.From >= experts) {
				t.Errorf("%q cannot fire in a mixture of %d", f, experts)
			}
		}
	}
}
