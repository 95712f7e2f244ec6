package program

import (
	"cmp"
	"fmt"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// Skip knows what the program's interposers can express once it has run clean.
func (c *command) Skip(s *harness.Scenario) string {
	reason := engineOnly(s.Engine)
	for _, r := range s.Requests {
		reason = cmp.Or(reason, c.skipRequest(r))
	}
	for _, f := range s.Faults {
		reason = cmp.Or(reason, interpose.Inexpressible(f), c.skipSelectors(f))
		if hellos := c.attached(); hellos != nil {
			reason = cmp.Or(reason, hellos.Unable(f))
		}
	}
	return reason
}

// engineOnly says why a setting has no meaning outside sputter's engine, or is empty.
func engineOnly(e harness.Settings) string {
	switch {
	case e.Path != "" && e.Path != device.PathStep && e.Path != device.PathAuto:
		return fmt.Sprintf("another program has no %s path", e.Path)
	case e.KV != "" && e.KV != device.KVF16:
		return fmt.Sprintf("another program cannot be set to %s KV", e.KV)
	case e.Memory > 0:
		return "another program cannot be told of a memory budget: use the fault memory limit="
	}
	return ""
}

func (c *command) skipRequest(r harness.Request) string {
	switch {
	case r.Session != "" || r.PinTokens > 0:
		return "a command keeps no session from one request to the next"
	case r.JoinAt != nil:
		return "a command serves one request at a time"
	case r.CancelAfter != nil:
		return "a command's request cannot be cancelled"
	case r.Expect != nil && r.Expect.Error == engine.ErrContextLength:
		return "a command does not show when its window is full"
	}
	return ""
}

func (c *command) skipSelectors(f faultinject.Fault) string {
	if (f.Phase != "" || f.Position != faultinject.Any) && !c.takes(tokensMark) {
		return "phase= and position= are found from runs of different lengths: give the program {max_tokens}, or use nth="
	}
	return ""
}
