package llamaserver

import (
	"fmt"
	"slices"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
)

// inexpressible says why a scenario means nothing to llama-server, or is empty.
func inexpressible(s *harness.Scenario) string {
	e := &s.Engine
	switch {
	case !slices.Contains([]device.Path{"", device.PathAuto, device.PathStep, device.PathBatch}, e.Path):
		return fmt.Sprintf("llama-server has no path %s", e.Path)
	case e.KV != "" && cacheTypes[e.KV] == "":
		return fmt.Sprintf("llama-server has no KV mode %s", e.KV)
	case e.KV == device.KVInt8 && slices.Contains([]string{"", "builtin", "builtin-moe", "builtin-sliding"}, e.Model):
		return "llama-server's q8_0 cache needs heads of 32 lanes, and the built-in model's are narrower"
	case e.ExpertSlots > 0:
		return "llama-server does not stream experts"
	case e.Memory > 0:
		return "llama-server takes no memory budget"
	case slices.ContainsFunc(s.Requests, func(r harness.Request) bool { return r.PinTokens > 0 }):
		return "llama-server has no pinned prefixes"
	case slices.ContainsFunc(s.Requests, func(r harness.Request) bool { return r.Calls != "" }):
		return "calls are made on a session, which llama-server does not show"
	case slotsFor(s) > maxSlots:
		return fmt.Sprintf("llama-server is given no more than %d requests at once", maxSlots)
	case e.Chunk > 0 && slotsFor(s) > e.Chunk:
		return "llama-server needs a chunk with a row for each request that may run at once"
	case e.Chunk == 1:
		return "llama-server needs a chunk of 2 or more, for the batch that it tries at its load"
	case needsTwoWindows(s):
		return "llama-server has one window for all requests"
	}
	for _, f := range s.Faults {
		if reason := inexpressibleFault(f, len(s.Faults) == 1); reason != "" {
			return reason
		}
	}
	return ""
}

// outOfReach says why a fault cannot be carried out on a system, or is empty.
func outOfReach(s *harness.Scenario, system string) string {
	if system == "darwin" && slices.ContainsFunc(s.Faults, func(f faultinject.Fault) bool { return f.Kind == faultinject.Alloc }) {
		return "llama-server allocates by calls inside one library, which macOS does not interpose"
	}
	return ""
}

// needsTwoWindows reports whether a request could reach the end of a window that
// is smaller than another request's.
func needsTwoWindows(s *harness.Scenario) bool {
	const usualWindow = 4096 // the model is not open yet
	largest := shapeOf(s, usualWindow).window
	sessions := map[string]int{}
	for _, r := range s.Requests {
		if r.Session == "" || r.Reset {
			sessions[r.Session] = 0
		}
		sessions[r.Session] += mostPositions(&r)
		if window := windowOf(s, &r, usualWindow); window < largest && sessions[r.Session] > window {
			return true
		}
	}
	return false
}

func inexpressibleFault(f faultinject.Fault, alone bool) string {
	switch {
	case f.Path != "" && f.Path != device.PathStep && f.Path != device.PathBatch:
		return fmt.Sprintf("llama-server has no path %s", f.Path)
	case f.Cache != "" || f.Rows.Len() > 0:
		return "llama-server's faults cannot be kept to cache hits, or to some rows of a kernel"
	case f.Kernel != "":
		return "llama-server is interposed above its kernels, so kernel= selects nothing"
	case f.Phase == device.PhaseVerify:
		return "llama-server is run with no verify windows"
	}
	switch f.Kind {
	case faultinject.Fail, faultinject.Skip, faultinject.Stall, faultinject.KVLimit:
	case faultinject.Poison:
		switch f.Target {
		case faultinject.Logits, faultinject.Hidden, faultinject.KV, faultinject.FreeKV:
		case faultinject.Weights:
			return "llama-server's weights are a read-only mapping"
		default:
			return fmt.Sprintf("poison cannot find the %s in llama-server's graph", f.Target)
		}
	case faultinject.Stub:
		// Beside another fault, a missing scan is just what the scenario asks for.
		if kernels[f.Op] == nil && (f.Op != device.Scan || alone) {
			return fmt.Sprintf("llama-server has no %s kernel to stub", f.Op)
		}
	case faultinject.Alloc:
		if f.Phase != device.PhaseLoad && (f.Role == device.RoleKV || f.Role == device.RoleWeights) {
			return fmt.Sprintf("llama-server allocates its %s only in phase load", f.Role)
		}
	case faultinject.Pick:
		return "llama-server picks tokens on the host, so there is no pick to overwrite"
	default:
		return fmt.Sprintf("the fault %s cannot be put into llama-server", f.Kind)
	}
	return ""
}
