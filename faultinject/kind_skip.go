package faultinject

import "github.com/sputter/sputter/faultinject/internal/search"

// Skip makes a command buffer report Completed without running.
const Skip Kind = "skip"

func init() {
	define(Skip, kind{
		does:   "The command buffer reports success without running.",
		codes:  always(codeCommandBuffer),
		apply:  func(c *command, _ *armed) { c.fate.runs = 0 },
		search: search.Space{Sweep: search.Only(search.Whole.Of("skip"))},
	})
}
