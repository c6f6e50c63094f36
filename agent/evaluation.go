package agent

import (
	"context"

	"kiln/agent/controller"
	"kiln/agent/evaluator"
	"kiln/agent/plan"
)

// evaluate checks assertions and tries staged policies, for a controller in central mode or for a manager.
func evaluate(cfg controller.Config) task {
	e := evaluator.New(evaluator.Config{
		Log: cfg.Log, Settings: plan.Settings{Settings: cfg.Settings, HasRuntime: cfg.Objects.HasRuntime()}, Objects: cfg.Objects,
		NB: cfg.NB, SB: cfg.SB, IsActive: cfg.Health.IsActive, Observe: cfg.Observe, Publish: cfg.Findings.Publish,
	})
	return func(ctx context.Context) error {
		e.Run(ctx)
		return nil
	}
}
