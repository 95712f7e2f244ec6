package oracle

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sputter/sputter/engine/device"
)

// Device memory and goroutines return to where they started. Each role is judged
// apart, so that one which shrinks cannot hide another that leaks.
func init() {
	define(100, "conservation", func(j *judgement) {
		got := j.got
		for _, role := range slices.Sorted(maps.Keys(got.Idle)) {
			// RoPE tables grow and never shrink.
			if role != device.RoleWeights {
				j.note(leak(got.Idle[role]-got.Loaded[role], role, "with no session open and the cache dropped"))
			}
		}
		for _, role := range slices.Sorted(maps.Keys(got.Closed)) {
			j.note(leak(got.Closed[role], role, "after the instance was closed"))
		}
		if got.Goroutine != "" {
			j.note("a goroutine outlived the instance, in " + got.Goroutine)
		}
	})
}

func leak(bytes int, role device.Role, when string) string {
	if bytes <= 0 {
		return ""
	}
	return fmt.Sprintf("%d device bytes were still held as %s %s", bytes, role, when)
}
