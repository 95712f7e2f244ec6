package scenarios_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/scenarios/match"
)

var _ = Describe("The control", func() {
	requests := []harness.Request{
		{PromptTokens: 40, MaxTokens: 6},
		{PromptTokens: 44, MaxTokens: 6, JoinAt: new(1), Temperature: 2},
		{Prompt: repetitive, MaxTokens: 12, JoinAt: new(2), Session: "a", CancelAfter: new(3)},
		{Prompt: " and", MaxTokens: 3, Session: "a", Calls: "verify"},
		{PromptTokens: 62, MaxTokens: 4, Session: "b", PinTokens: 34},
		{PromptTokens: 36, MaxTokens: 2, Session: "b", PinTokens: 34, Calls: "decode"},
		{PromptTokens: 2, MaxTokens: 2, Session: "b", Calls: "advance"},
		{Prompt: "Who are you?", Chat: true, MaxTokens: 64, IgnoreEOS: new(false), Session: "b", Reset: true},
		{Prompt: "The", MaxTokens: 2, Session: "b"},
	}
	for _, path := range append(device.Paths(), device.PathAuto) {
		for _, mode := range device.KVModes() {
			It(fmt.Sprintf("gives the engine's replies with no fault, on %s with %s", path, mode), func() {
				s := scenario(path, nil, requests...)
				s.Engine.KV, s.Engine.Chunk, s.Engine.DefaultCtx = mode, 24, 128
				control := replay(harness.Unguarded(), s)
				Expect(control).To(match.Hold())
				Expect(control.Requests).To(Equal(replay(harness.Engine(), s).Requests))
			})
		}
	}

	It("ends every request when one is refused a KV page", func() {
		Expect(replay(harness.Unguarded(), named("shared-kv-pool")).Requests).To(HaveEach(match.FailWith("kv_exhausted")))
	})
})
