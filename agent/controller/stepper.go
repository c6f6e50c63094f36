package controller

import (
	"context"
	"maps"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/enforcement"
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

// Unread names the objects for which a controller that has run for longer may keep older rows.
func (s Stepper) Unread() []string {
	c := s.controller
	names := slices.Collect(maps.Keys(c.engine.Panics()))
	for key := range c.keeper.lost.All() {
		names = append(names, key.String())
	}
	for key := range c.feed.Unreadable.All() {
		names = append(names, key.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Hear gives it what the hosts report.
func (s Stepper) Hear(news *enforcement.News) { s.controller.hear(news) }

// Step runs one round, and reports whether there was anything to write. A manager takes nil for the databases.
func (s Stepper) Step(ctx context.Context, north, south *ovsdb.Snapshot, toNorth, toSouth rows.Writer, store objects.Store) (bool, error) {
	c := s.controller
	before := c.sink.Written() + c.toSB.Written()
	c.compute(north, south, store.View().Objects)
	err := c.write(ctx, toNorth, toSouth, store)
	return c.sink.Written()+c.toSB.Written() > before || c.patches.Len() > len(c.unseen) || !c.nextPatch.IsZero(), err
}

// Settle runs rounds until the objects and the rows have come to rest. The Southbound is only read.
func (s Stepper) Settle(ctx context.Context, north, south *ovsdb.Memory, store objects.Store) error {
	c := s.controller
	// Some patches, such as a Service's own status in Kubernetes, never show in another store.
	const roundsForAResult = 10
	for round, most := 0, 0; round <= most; round++ {
		data, before := north.Data, store.View().Objects
		c.compute(data, south.Data, before)
		most = max(most, roundsForAResult*(1+c.patches.Len()/patchBatch))
		err := c.write(ctx, north, nil, store)
		if err != nil || north.Data == data && !hasChanges(before, store.View().Objects) {
			return err
		}
	}
	return nil
}

func hasChanges(before, after objects.Snapshot) bool {
	for range after.Changes(before) {
		return true
	}
	return false
}
