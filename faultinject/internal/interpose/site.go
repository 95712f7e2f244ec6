package interpose

import (
	"strings"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
)

// A Site is one submission or allocation of a program.
type Site struct {
	Place
	// Alloc means an allocation of Size bytes, and Copy a submission with no dispatch.
	Alloc, Copy bool
	Size        int
	// Number counts the submissions, or the allocations, from 1.
	Number int
	// Names is a submission's kernels and labels, with tabs between them.
	Names string
	// Held is what a memory limit is compared with, or 0 where the API checks none.
	// Own is this process's share, which does not depend on when the others run.
	Held, Own int
	// Matched and Fired are indexes of faults.
	Matched, Fired []int
}

// A Place is what a site is work for. An API says none of this.
type Place struct {
	Request int
	// Phase and Positions are empty where they are not known.
	Phase     device.Phase
	Positions device.Range
}

// forPlan is the site with some of its names, as a plan is told of it.
func (s *Site) forPlan(names string) faultinject.Site {
	site := faultinject.Site{
		Memory: faultinject.Size(s.Held),
		// In a program, a fault with no phase counts the load too.
		Work: []faultinject.Work{{Request: s.Request, Phase: s.Phase, Positions: s.Positions}, {Request: s.Request, Positions: s.Positions}},
	}
	if names != "" {
		site.Kernels = strings.Split(names, "\t")
	}
	if s.Alloc {
		site.Unit = faultinject.Allocation
	}
	return site
}
