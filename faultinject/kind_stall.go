package faultinject

import (
	"fmt"
	"time"

	"github.com/sputter/sputter/faultinject/internal/search"
)

// Stall starts a command buffer after For.
const Stall Kind = "stall"

func init() {
	define(Stall, kind{
		usage:    "for=forever|DURATION",
		does:     "The command buffer starts late, or never. See [time](#time).",
		main:     []key{{"for", parseFor, printFor}},
		defaults: Fault{For: Forever},
		harmless: func(f *Fault, deadline time.Duration) bool {
			return f.For != Forever && (deadline == 0 || f.For <= deadline)
		},
		codes: always(codeTimeout),
		apply: func(c *command, a *armed) {
			if longest := c.fate.stall; longest == nil || (longest.For != Forever && (a.For == Forever || a.For > longest.For)) {
				c.fate.stall = a
			}
		},
		search: search.Space{
			Sweep: func(s search.Subject) []search.Effect {
				return []search.Effect{search.Whole.Of(
					"stall for=forever", fmt.Sprint("stall for=", 2*s.Deadline), fmt.Sprint("stall for=", s.Deadline/100))}
			},
			Draw: func(d search.Dice, s search.Subject) string {
				return fmt.Sprint("for=", search.OneOf[any](d, "forever", 2*s.Deadline, s.Deadline/100))
			},
		},
	})
}

func parseFor(f *Fault, value string) (err error) {
	if value == "forever" {
		f.For = Forever
		return nil
	}
	if f.For, err = time.ParseDuration(value); err != nil || f.For < 0 {
		return fmt.Errorf("%.40q is not a duration such as 250ms or 2m, or \"forever\"", value)
	}
	return nil
}

func printFor(f *Fault) string {
	if f.For == Forever {
		return "forever"
	}
	return f.For.String()
}
