package explore

import (
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
)

// An edit changes a copy of a scenario, whose lists are its own.
type edit func(s *harness.Scenario)

// smallerWorkloads yields the scenario with one cut in its requests or settings,
// the largest cuts first.
func smallerWorkloads(s *harness.Scenario) iter.Seq[*harness.Scenario] {
	var edits []edit
	for i := range s.Requests {
		edits = append(edits, func(s *harness.Scenario) { dropRequest(s, i) })
	}
	edits = append(edits,
		func(s *harness.Scenario) { s.Engine.Memory = 0 },
		func(s *harness.Scenario) { s.Engine.Path = device.PathStep },
		func(s *harness.Scenario) { s.Engine.KV = device.KVF16 },
		func(s *harness.Scenario) { s.Engine.Chunk = 512 },
		func(s *harness.Scenario) { s.Engine.ExpertSlots = 0 },
		func(s *harness.Scenario) { s.Engine.DefaultCtx = 0 },
		func(s *harness.Scenario) { s.Engine.Ctx = 0 },
	)
	for i, r := range s.Requests {
		for _, change := range requestCuts(r) {
			edits = append(edits, func(s *harness.Scenario) { change(&s.Requests[i]) })
		}
	}
	return func(yield func(*harness.Scenario) bool) {
		for _, edit := range edits {
			smaller := withFaults(s, slices.Clone(s.Faults))
			smaller.Requests = slices.Clone(s.Requests)
			edit(smaller)
			if !reflect.DeepEqual(smaller, s) && smaller.Validate() == nil && !yield(smaller) {
				return
			}
		}
	}
}

// dropRequest keeps each fault on the request that it selected.
func dropRequest(s *harness.Scenario, i int) {
	s.Requests = without(s.Requests, i)
	for k := range s.Faults {
		switch f := &s.Faults[k]; {
		case f.Request == i:
			f.Request = faultinject.Any
		case f.Request > i:
			f.Request--
		}
	}
}

func requestCuts(r harness.Request) []func(*harness.Request) {
	cuts := []func(*harness.Request){
		func(r *harness.Request) { r.JoinAt = nil },
		func(r *harness.Request) { r.CancelAfter = nil },
		func(r *harness.Request) { r.Session, r.Reset = "", false },
		func(r *harness.Request) { r.Reset = false },
		func(r *harness.Request) { r.PinTokens = 0 },
		func(r *harness.Request) { r.Temperature, r.Seed = 0, 0 },
		func(r *harness.Request) { r.Calls = "" },
		func(r *harness.Request) { r.Chat = false },
		func(r *harness.Request) { r.Stream = false },
		func(r *harness.Request) { r.IgnoreEOS = new(true) },
	}
	// A request of a named session would get the session's window back.
	if r.Session == "" {
		cuts = append(cuts, func(r *harness.Request) { r.Ctx = 0 })
	}
	for n := range below(1, r.MaxTokens) {
		cuts = append(cuts, func(r *harness.Request) { r.MaxTokens = n })
	}
	for n := range below(1, r.PromptTokens) {
		cuts = append(cuts, func(r *harness.Request) { r.PromptTokens = n })
	}
	words := strings.SplitAfter(r.Prompt, " ")
	for n := range below(1, len(words)) {
		cuts = append(cuts, func(r *harness.Request) { r.Prompt = strings.TrimSuffix(strings.Join(words[:n], ""), " ") })
	}
	return cuts
}
