package ladder

import (
	"context"
	"errors"
	"slices"

	"github.com/sputter/sputter/faultinject"
	"github.com/sputter/sputter/faultinject/harness"
)

// A Program is a [Rung] for another program. A length fails if the program does,
// with or without the faults, or if they make its output wrong.
type Program struct {
	Runner *harness.Runner
	Target harness.Target
	// Scenario has one request, whose prompt is replaced.
	Scenario *harness.Scenario

	fired []faultinject.Fault
	// worked means that some length ran clean, and failure is why the last did not.
	worked  bool
	failure error
}

// Fired reports whether a fault has fired at any length.
func (p *Program) Fired(fault faultinject.Fault) bool { return slices.Contains(p.fired, fault) }

// Broken is an error if the program ran clean at no length.
func (p *Program) Broken() error {
	if p.worked {
		return nil
	}
	return p.failure
}

// Try judges one length. The error in a failure is a [*harness.Error].
func (p *Program) Try(ctx context.Context, length int) (*Failure, error) {
	s := *p.Scenario
	s.Requests = slices.Clone(s.Requests)
	s.Requests[0].Prompt, s.Requests[0].PromptTokens = "", length
	result, err := p.Runner.Run(ctx, p.Target, &s)
	if failure, ok := errors.AsType[*harness.Error](err); ok {
		p.failure = err
		return &Failure{Err: &harness.Error{Code: failure.Code, Message: "with no fault, it " + failure.Message}}, nil
	}
	if err != nil {
		return nil, err
	}
	if result.Verdict == harness.Skipped {
		return nil, errors.New(result.Reason)
	}
	p.worked = true
	for _, firing := range result.Fired {
		if firing.Count > 0 {
			p.fired = append(p.fired, firing.Fault)
		}
	}
	switch reply := result.Requests[0]; {
	case reply.Error != nil:
		return &Failure{Err: reply.Error}, nil
	case len(result.Violations) > 0:
		return &Failure{Err: &harness.Error{Code: "wrong_output", Message: result.Violations[0].Detail}}, nil
	}
	return nil, nil
}
