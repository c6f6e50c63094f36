package northd

import (
	"context"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
)

// A Stepper is northd without its loop, for a caller that runs each round itself.
type Stepper struct{ northd *northd }

// NewStepper returns one that has seen nothing yet.
func NewStepper(reporter derive.Reporter) Stepper { return Stepper{newNorthd(reporter)} }

// Engine returns the one that runs its rules.
func (s Stepper) Engine() *derive.Engine { return s.northd.engine }

// Step runs one round, and reports whether there was anything to write.
func (s Stepper) Step(ctx context.Context, north, south *ovsdb.Snapshot, toNorth, toSouth rows.Writer) (bool, error) {
	n := s.northd
	before := n.toNB.Written() + n.toSB.Written()
	n.compute(north, south)
	err := n.write(ctx, toNorth, toSouth)
	return n.toNB.Written()+n.toSB.Written() > before, err
}

// Prepare computes, and writes nothing. The next Step then costs only as much as has changed.
func (s Stepper) Prepare(north, south *ovsdb.Snapshot) { s.northd.compute(north, south) }
