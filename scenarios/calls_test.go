package scenarios_test

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/scenarios/match"
)

// repetitive is a prompt whose reply a draft can partly guess.
const repetitive = "The lighthouse keeper counted the ships as they came in, and one two. The lighthouse keeper"

var _ = Describe("A request that makes its own calls", func() {
	calling := func(calls string) harness.Request {
		return harness.Request{Prompt: repetitive, MaxTokens: 20, Calls: calls}
	}

	It("gets a stream's reply from Decode, and from Verify and Rollback", func() {
		result := onEngine(device.PathStep, nil, calling(""), calling("decode"), calling("verify"))
		Expect(result).To(match.Hold())
		Expect(result.Requests).To(HaveEach(Equal(result.Requests[0])))

		windows := slices.DeleteFunc(result.Trace, func(e harness.Event) bool {
			return e.Kind != harness.EventCommand || e.Label.Phase != device.PhaseVerify
		})
		rows := 0
		for _, e := range windows {
			rows += e.Label.Spans[0].Rows
		}
		Expect(len(windows)).To(BeNumerically("<", 19), "some of a draft is accepted")
		Expect(rows).To(BeNumerically(">", 19), "some is rolled back")
	})

	for calls, phase := range map[string]string{"decode": "decode", "advance": "decode", "verify": "verify"} {
		It("ends in the fault's error, where the control goes on: "+calls, func() {
			s := scenario(device.PathStep, []string{"fail residue=zero phase=" + phase}, calling(calls))
			result := replay(harness.Engine(), s)
			Expect(result).To(match.Hold())
			Expect(result.Requests[0]).To(And(match.FailWith(engine.ErrOutOfMemory), HaveField("Tokens", HaveLen(1))))
			Expect(replay(harness.Unguarded(), s)).To(match.Violate(harness.Prefix, harness.Readback, harness.Commit))
		})
		It("fills its window exactly: "+calls, func() {
			result := onEngine(device.PathStep, nil, harness.Request{PromptTokens: 30, Ctx: 35, Calls: calls})
			Expect(result).To(match.Hold())
			Expect(result.Requests[0]).To(And(match.FailWith(engine.ErrContextLength), HaveField("Tokens", HaveLen(6))))
		})
	}

	It("is skipped where the calls cannot be made", func() {
		Expect(replay(harness.Server(), scenario(device.PathStep, nil, calling("decode")))).To(match.HaveVerdict(harness.Skipped))
		sampled := calling("decode")
		sampled.Temperature = 1
		Expect(onEngine(device.PathStep, nil, sampled)).To(match.HaveVerdict(harness.Skipped))
	})
})
