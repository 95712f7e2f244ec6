package faultapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/faultinject"
)

const (
	// maxFaults bounds a plan and a header, since every command buffer is matched
	// against every fault.
	maxFaults    = 64
	maxPlanBytes = 64 << 10
)

// An injector holds the faults: a [faultinject.Device], or a proxy's [wireOnly].
type injector interface {
	SetPlan(faults ...faultinject.Fault)
	Add(fault faultinject.Fault) (remove func() (fired int))
	Fired() []faultinject.Firing
	Wire(request int) (fault faultinject.Fault, fires bool)
}

func (h *handler) servePlan(w http.ResponseWriter, r *http.Request) {
	resource[faultinject.Fault]{
		name: "faults", example: `"fail phase=decode nth=5"`, code: "invalid_fault", limit: maxPlanBytes,
		parse: h.parsePlan, set: h.setPlan, get: h.report,
	}.serve(w, r)
}

func (h *handler) parsePlan(array json.RawMessage) ([]faultinject.Fault, error) {
	var specs []string
	if json.Unmarshal(array, &specs) != nil {
		return nil, errors.New("each fault must be a string")
	}
	return parse(specs, h.checkServable)
}

func (h *handler) setPlan(faults []faultinject.Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.injector.SetPlan(faults...)
	close(h.lifted)
	h.requests, h.lifted = 0, make(chan struct{})
}

func (h *handler) report() any {
	faults, fired := []faultinject.Fault{}, h.injector.Fired()
	for _, firing := range fired {
		faults = append(faults, firing.Fault)
	}
	return map[string]any{"faults": faults, "fired": fired}
}

// faultsOf is the faults in a request's header.
func (h *handler) faultsOf(r *http.Request) ([]faultinject.Fault, error) {
	var specs []string
	for _, spec := range strings.FieldsFunc(h.controlHeader(r, Header), func(c rune) bool { return c == ',' || c == ';' }) {
		if strings.TrimSpace(spec) != "" {
			specs = append(specs, spec)
		}
	}
	return parse(specs, h.checkPrivate)
}

// checkPrivate refuses a fault that cannot be kept to one request.
func (h *handler) checkPrivate(f faultinject.Fault) error {
	switch err := h.checkServable(f); {
	case err != nil:
		return err
	case f.Request != faultinject.Any:
		return errors.New("the header already selects its request: leave out request=")
	case f.Target == faultinject.Weights:
		return errors.New("all requests share the weights: use target=hidden, or PUT /faults")
	}
	return nil
}

func (h *handler) checkServable(f faultinject.Fault) error {
	switch {
	case h.proxying && f.Kind.Unit() != faultinject.Reply:
		return errors.New("it strikes a device, and a proxy cannot reach the upstream's: use a wire fault, or serve with no --upstream")
	case f.Phase == device.PhaseLoad:
		return errors.New("the model has loaded already: give phase=load to serve --fault")
	}
	return nil
}

func parse(specs []string, check func(faultinject.Fault) error) ([]faultinject.Fault, error) {
	if len(specs) > maxFaults {
		return nil, fmt.Errorf("there are %d faults, and the limit is %d", len(specs), maxFaults)
	}
	faults := make([]faultinject.Fault, len(specs))
	for i, spec := range specs {
		fault, err := faultinject.Parse(spec)
		if err != nil {
			return nil, err
		}
		if err := check(fault); err != nil {
			return nil, fmt.Errorf("fault %q: %w", fault, err)
		}
		faults[i] = fault
	}
	return faults, nil
}
