package match_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/onsi/gomega"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/scenarios"
	"github.com/sputter/sputter/scenarios/match"
)

func Example() {
	// In a test, use gomega.NewWithT(t) or ginkgo's Expect.
	g := gomega.NewGomega(func(message string, _ ...int) { fmt.Println(message) })

	scenario, err := scenarios.Get("kv-overflow")
	if err != nil {
		log.Fatal(err)
	}
	scenario.Requests[0].MaxTokens = 12
	result, err := new(harness.Runner).Run(context.Background(), harness.Unguarded(), scenario)
	g.Expect(result, err).To(match.Violate(harness.Capacity))
	g.Expect(result).To(match.Hold())
	// Output:
	// Expected a run on unguarded that is violated
	//     readback: a result of decode at position 64 (path step) was read after it ended in error code 3
	//     commit: request 0: token 9 was delivered, but the pass at position 64 did not run
	//     capacity: decode at position 64 (path step) page-faulted: its store op reaches past the end of a buffer
	//     request 0: " wall stands the white tower...." (12 tokens, finish length)
	// to have the verdict held
}

func TestEachMatcherCanFail(t *testing.T) {
	g := gomega.NewWithT(t)
	violated := &harness.Result{Verdict: harness.Violated, Violations: []harness.Violation{{Invariant: harness.Rows}}}
	g.Expect(violated).To(match.Violate(harness.Rows))
	g.Expect(violated).NotTo(match.Violate(harness.Rows, harness.Prefix))
	g.Expect(&harness.Result{Verdict: harness.Missed}).NotTo(gomega.Or(match.Hold(), match.Violate()))

	clean := harness.Reply{Tokens: []int32{1, 2}, Finish: engine.FinishLength}
	cut := harness.Reply{Tokens: []int32{1}, Finish: engine.FinishLength, Error: &harness.Error{Code: engine.ErrContextLength}}
	g.Expect(cut).To(gomega.And(match.BePrefixOf(clean), match.FailWith(engine.ErrContextLength)))
	g.Expect(cut).NotTo(gomega.Or(match.ReportSuccess(), match.FailWith(engine.ErrTimeout)))
	g.Expect(clean).NotTo(gomega.Or(match.BePrefixOf(cut), match.FailWith(engine.ErrContextLength)))
	g.Expect(harness.Reply{Tokens: []int32{2}}).NotTo(match.BePrefixOf(clean))

	for _, wrong := range []any{clean, nil, (*harness.Result)(nil)} {
		g.Expect(match.Hold().Match(wrong)).Error().To(gomega.HaveOccurred())
	}
}
