package controller

import (
	"context"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
)

// A Stepper is the controller without its loop, for a caller that runs each round itself.
type Stepper struct{ controller *controller }

// NewStepper returns one that has seen nothing yet.
func NewStepper(reporter derive.Reporter, hasRuntime bool, settings Settings) Stepper {
	return Stepper{newController(reporter, hasRuntime, settings)}
}

// Engine returns the one that runs its rules.
func (s Stepper) Engine() *derive.Engine { return s.controller.engine }

// Step runs one round, and reports whether there was anything to write. A manager takes nil for the databases.
func (s Stepper) Step(ctx context.Context, north, south *ovsdb.Snapshot, toNorth, toSouth rows.Writer, store objects.Store) (bool, error) {
	c := s.controller
	before := c.sink.Written() + c.toSB.Written()
	c.compute(north, south, store.View().Objects)
	err := c.write(ctx, toNorth, toSouth, store)
	return c.sink.Written()+c.toSB.Written() > before || c.patches.Len() > len(c.unseen) || !c.nextPatch.IsZero(), err
}
