package faultinject

import (
	"fmt"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject/internal/search"
)

// Alloc refuses a buffer of Role.
const Alloc Kind = "alloc"

func init() {
	role := func(f *Fault) *device.Role { return &f.Role }
	define(Alloc, kind{
		usage:    "role=any|weights|kv|scratch|result|expert",
		does:     "A buffer allocation is refused as out of memory.",
		main:     []key{choice("role", role, "", device.RoleWeights, device.RoleKV, device.RoleScratch, device.RoleResult, device.RoleExpert)},
		unit:     Allocation,
		selects:  func(f *Fault, s *Site) bool { return s.Unit == Allocation && (f.Role == "" || f.Role == s.Role) },
		reported: true,
		codes:    always(codeOutOfMemory),
		refuse: func(_ *Fault, spec *device.BufferSpec) (int, error) {
			return spec.Owner.Request, fmt.Errorf("%w: a %s buffer of %d bytes was refused", device.ErrOutOfMemory, spec.Role, spec.Size)
		},
		search: search.Space{
			Sweep: func(s search.Subject) []search.Effect {
				if s.Experts > 0 {
					return []search.Effect{search.Whole.Of("alloc"), search.Whole.Of("alloc role=expert")}
				}
				return []search.Effect{search.Whole.Of("alloc")}
			},
			Draw: func(d search.Dice, s search.Subject) string {
				if s.Experts > 0 && d.OneIn(4) {
					return "role=expert"
				}
				return "role=" + search.OneOf(d, "any", "any", "weights", "kv", "scratch", "result")
			},
		},
	})
}
