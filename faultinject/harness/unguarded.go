package harness

import (
	"context"

	"github.com/sputter/sputter/engine/unguarded"
)

// Unguarded is the control, package unguarded: the same model and kernels with
// none of the guards. It shows each fault's true symptom.
func Unguarded() Target { return unguardedTarget{} }

type unguardedTarget struct{}

func (unguardedTarget) Name() string { return "unguarded" }

func (unguardedTarget) Skip(s *Scenario) string { return Engine().Skip(s) }

func (unguardedTarget) Open(ctx context.Context, rig *Rig) (Instance, error) {
	file, dev, err := rig.modelAndDevice(ctx)
	if err != nil {
		return nil, err
	}
	model, err := unguarded.Load(file, dev, rig.Scenario.Engine.config())
	if err != nil {
		return nil, errorOf(err)
	}
	return newInstance(rig, file, model.NewSession, model.NewScheduler(), func() {
		model.DropCache()
		rig.Idle()
		model.Close()
	}), nil
}
