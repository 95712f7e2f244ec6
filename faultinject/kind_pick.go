package faultinject

import (
	"fmt"
	"math"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/search"
)

// Pick writes ID over the token that the device picked for Row.
const Pick Kind = "pick"

func init() {
	define(Pick, kind{
		usage:    "id=2147483647|N row=all|N",
		does:     "The token that the device picked is overwritten.",
		main:     []key{integer("id", func(f *Fault) *int { return &f.ID }, math.MinInt32, "")},
		rest:     []key{rowKey},
		defaults: Fault{ID: device.Sentinel},
		silent:   func(f *Fault, vocabulary int) bool { return 0 <= f.ID && f.ID < vocabulary },
		codes:    always(codeNonfinite, codeCorrupt),
		expresses: func(c *command, a *armed) bool {
			return c.appendFills(a, func(f fill, op *device.Op, rows device.Range) {
				if op.Kind == device.Argmax {
					c.fillOutput(f, op, rows)
				}
			})
		},
		search: search.Space{
			Sweep: func(s search.Subject) []search.Effect {
				return []search.Effect{
					search.ByRow.Of("pick", fmt.Sprint("pick id=", s.Vocabulary), "pick id=-1"),
					search.ByRow.Of("pick id=0"),
				}
			},
			Draw: func(d search.Dice, s search.Subject) string {
				id := search.OneOf(d, device.Sentinel, -1, math.MinInt32, s.Vocabulary, d.IntN(s.Vocabulary))
				return fmt.Sprintf("id=%d row=%v", id, d.Row())
			},
		},
	})
}
