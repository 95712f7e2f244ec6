package explore_test

import (
	"testing"

	"github.com/sputter/sputter/faultinject/explore"
	"github.com/sputter/sputter/faultinject/harness"
)

// BenchmarkSweep times whole cases of the default sweep: open, load, run, recover
// and judge.
func BenchmarkSweep(b *testing.B) {
	e := newExplorer(b, harness.Engine())
	e.Shard = explore.Shard{Index: 1, Count: 23}
	sweep, err := e.Plan(b.Context(), explore.Rotating, explore.Workloads()...)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		for _, err := range sweep.Run(b.Context()) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.N*sweep.Len())/b.Elapsed().Seconds(), "cases/s")
}

func newExplorer(t testing.TB, target harness.Target) *explore.Explorer {
	runner := &harness.Runner{Memo: 1 << 30}
	t.Cleanup(func() { runner.Close() })
	return &explore.Explorer{Runner: runner, Target: target}
}
