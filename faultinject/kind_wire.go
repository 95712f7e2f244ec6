package faultinject

import (
	"fmt"

	"github.com/sputter/sputter/faultinject/internal/search"
)

// Wire breaks a connection by Mode, After some events. See [Device.Wire].
const Wire Kind = "wire"

func init() {
	define(Wire, kind{
		usage: "mode=reset|eof|hang after=0|N",
		does:  "An HTTP connection breaks after N events. Only a server acts on it, and it takes only the selectors `request`, `nth`, `times` and `p`.",
		main: []key{
			choice("mode", func(f *Fault) *string { return &f.Mode }, "reset", "eof", "hang"),
			integer("after", func(f *Fault) *int { return &f.After }, 0, ""),
		},
		defaults: Fault{Mode: "reset"},
		unit:     Reply,
		reported: true,
		search: search.Space{
			Sweep: search.Only(
				search.Whole.Of("wire mode=reset", "wire mode=eof after=1", "wire mode=hang after=2"),
				search.Whole.Of("wire mode=eof", "wire mode=hang", "wire mode=reset after=2")),
			Draw: func(d search.Dice, _ search.Subject) string {
				return fmt.Sprintf("mode=%s after=%d", search.OneOf(d, "reset", "eof", "hang"), d.IntN(6))
			},
		},
	})
}
