package faultinject

import (
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/search"
)

// KVLimit grants KV memory for Tokens positions in all.
const KVLimit Kind = "kv-limit"

func init() {
	define(KVLimit, kind{
		usage:    "tokens=N",
		does:     "The device grants KV memory for no more than N live positions. Pages hold 32, so the limit rounds down.",
		main:     []key{integer("tokens", func(f *Fault) *int { return &f.Tokens }, 0, "")},
		required: true,
		defaults: Fault{Times: Forever},
		unit:     Allocation,
		selects:  func(f *Fault, s *Site) bool { return s.Unit == Allocation && s.KVPositions > f.Tokens },
		reported: true,
		codes:    always(codeKVExhausted),
		refuse: func(f *Fault, _ *device.BufferSpec) (int, error) {
			// KV memory is shared, so any request may be the one that gives way.
			return device.NoRequest, fmt.Errorf("%w: the device grants %d positions, in whole pages of %d", device.ErrKVExhausted, f.Tokens, device.PagePositions)
		},
		search: search.Space{
			Sweep: search.Only(search.Whole.Of("kv-limit tokens=0"), search.Whole.Of("kv-limit tokens=32")),
			Draw: func(d search.Dice, _ search.Subject) string {
				return fmt.Sprint("tokens=", d.IntN(7)*device.PagePositions)
			},
		},
	})
}
