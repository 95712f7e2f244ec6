package harness

import (
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/sputter/sputter/engine"
	"github.com/sputter/sputter/faultinject/internal/trace"
)

// probeHealth calls /health, and records its answer with what the device did meanwhile.
func (s *serverInstance) probeHealth(ctx context.Context, probe trace.Probe) (err error) {
	before := s.rig.witness.Len()
	if probe.Status, err = s.health(ctx); err != nil {
		return err
	}
	probe.Events = slices.Collect(s.rig.witness.Events)[before:]
	s.rig.probes = append(s.rig.probes, probe)
	return nil
}

func endedInDeviceError(r Reply) bool {
	return slices.Contains([]engine.Code{
		engine.ErrOutOfMemory, engine.ErrCommandBuffer, engine.ErrTimeout, engine.ErrNonfinite, engine.ErrCorrupt, engine.ErrInternal,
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
