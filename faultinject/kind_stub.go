package faultinject

import (
	"fmt"
	"strings"
	"time"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/search"
)

// Stub makes the kernel Op do nothing.
const Stub Kind = "stub"

func init() {
	define(Stub, kind{
		usage:    "op=" + strings.Join(texts(device.Kinds()), "|"),
		does:     "That kernel does nothing.",
		main:     []key{choice("op", func(f *Fault) *device.Kind { return &f.Op }, device.Kinds()...)},
		defaults: Fault{Op: device.Scan, Times: Forever},
		harmless: func(f *Fault, _ time.Duration) bool { return f.Op == device.Scan },
		silent: func(f *Fault, _ int) bool {
			return f.Op != device.Scan && f.Op != device.Argmax && f.Op != device.Receipt
		},
		codes: func(f *Fault) []string {
			switch f.Op {
			case device.Argmax:
				return []string{codeNonfinite}
			case device.Receipt:
				return []string{codeCommandBuffer}
			default: // What a missing kernel leaves in memory is undefined.
				return []string{codeNonfinite, codeCommandBuffer}
			}
		},
		expresses: func(c *command, a *armed) bool { return c.has(a.stubs) },
		apply: func(c *command, a *armed) {
			for i := range c.ops {
				c.withheld[i] = c.withheld[i] || a.stubs(&c.ops[i])
			}
		},
		search: search.Space{
			Sweep: search.Only(
				search.Whole.Of("stub op=scan"), search.Whole.Of("stub op=argmax"), search.Whole.Of("stub op=receipt"),
				search.Whole.Of("stub op=matmul"), search.Whole.Of("stub op=attention"), search.Whole.Of("stub op=store")),
			Draw: func(d search.Dice, _ search.Subject) string {
				return fmt.Sprint("op=", search.OneOf(d, device.Scan, device.Scan, device.Argmax, device.Receipt, search.OneOf(d, device.Kinds()...)))
			},
		},
	})
}

func (f *Fault) stubs(op *device.Op) bool { return op.Kind == f.Op && allows(f.Layer, op.Layer) }
