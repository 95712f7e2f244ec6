package harness

import (
	"context"

	"github.com/sputter/sputter/faultinject/internal/trace"
)

// maxColdRuns bounds the instances that one baseline opens for [Reuse].
const maxColdRuns = 16

// runCold finds what each request gives with no cache. One that started cold in the
// clean run is its own twin, and any other runs alone on a fresh instance. One that
// continues a session has no twin.
func (b *Baseline) runCold(ctx context.Context) error {
	clean, requests := b.clean, b.scenario.Requests
	if clean.Device == nil {
		return nil
	}
	clean.Cold = map[int]trace.Twin{}
	started, runs := map[string]bool{}, 0
	for i, r := range requests {
		switch {
		case r.continues() && started[r.Session]:
		case !clean.Device.Warm(i):
			clean.Cold[i] = trace.Twin{Device: clean.Device, Request: i, Reply: &clean.Replies[i]}
		case runs < maxColdRuns:
			runs++
			alone := *b.scenario
			r.JoinAt = nil
			alone.Requests = []Request{r}
			cold, err := b.runner.execute(ctx, b.target, &alone, shown)
			if err != nil {
				return err
			}
			if !cold.Hung && cold.Device != nil {
				clean.Cold[i] = trace.Twin{Device: cold.Device, Reply: &cold.Replies[0]}
			}
		}
		started[r.Session] = true
	}
	if first, ok := clean.Cold[0]; ok {
		clean.Cold[len(requests)] = first // the recovery request
	}
	return nil
}
