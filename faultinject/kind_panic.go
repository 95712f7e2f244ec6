package faultinject

import "github.com/sputter/sputter/faultinject/internal/search"

// Panic makes a command buffer's Commit panic.
const Panic Kind = "panic"

func init() {
	define(Panic, kind{
		does:   "The call that commits the command buffer panics.",
		codes:  always(codeInternal),
		apply:  func(c *command, _ *armed) { c.fate.panics = true },
		search: search.Space{Sweep: search.Only(search.Whole.Of("panic"))},
	})
}
