package harness

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject"
)

// judgeHealth calls /health with the plan in force, and holds its answer against
// what the fault layer saw during the call.
func (s *serverInstance) judgeHealth(ctx context.Context, replies []Reply) error {
	before := s.rig.witness.Len()
	status, err := s.health(ctx)
	if err != nil {
		return err
	}
	probe := s.rig.trace()[before:]
	var fatal *faultinject.Fault
	// A probe may fail in a way that the trace does not show, on poisoned weights.
	mayFail := slices.ContainsFunc(s.device.Fired(), func(f faultinject.Firing) bool {
		return f.Count > 0 && f.Fault.Target == faultinject.Weights
	})
	for _, event := range probe {
		for _, i := range event.Fired {
			f := &s.rig.Scenario.Faults[i]
			mayFail = mayFail || !f.Harmless(s.rig.Scenario.Engine.GPUTimeout)
			if fatal == nil && s.failsProbe(*f) {
				fatal = f
			}
		}
	}

	breach := ""
	switch healthy := status == http.StatusOK; {
	case !healthy && status != http.StatusServiceUnavailable:
		breach = fmt.Sprintf("/health is %d, which is neither 200 nor 503", status)
	case healthy && len(probe) == 0 && slices.ContainsFunc(replies, endedInDeviceError):
		breach = "/health is 200 with no probe, after a request ended in a device error"
	case healthy && fatal != nil:
		breach = fmt.Sprintf("/health is 200, though its probe met %q", fatal)
	case !healthy && !mayFail:
		breach = "/health is 503, though no fault reached its probe"
	}
	s.rig.Observe(Health, breach)
	return nil
}

func (s *serverInstance) judgeHealthAfterLift(ctx context.Context) error {
	status, err := s.health(ctx)
	if err == nil && status != http.StatusOK {
		s.rig.Observe(Health, fmt.Sprintf("/health is %d on the first call after the plan was lifted", status))
	}
	return err
}

// failsProbe reports whether no probe on which f fires can pass. An engine may
// get round a refused allocation by evicting its cache, and an infinite weight
// may leave a row clean.
func (s *serverInstance) failsProbe(f faultinject.Fault) bool {
	switch {
	case f.Kind.Unit() == faultinject.Allocation:
		return false
	case f.Target == faultinject.Weights && math.IsInf(float64(f.Value.Float32()), 0):
		return false
	}
	return !f.Harmless(s.rig.Scenario.Engine.GPUTimeout) && !f.Silent(s.model.File().Info().Vocabulary)
}

func endedInDeviceError(r Reply) bool {
	return slices.Contains([]engine.Code{
		engine.ErrOutOfMemory, engine.ErrCommandBuffer, engine.ErrTimeout, engine.ErrNonfinite, engine.ErrInternal,
	}, r.code())
}

func (s *serverInstance) health(ctx context.Context) (status int, err error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/health", nil)
	if err != nil {
		return 0, err
	}
	response, err := s.client.Do(get)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
