package migrate

import (
	"context"
	"errors"

	"kiln/agent/northd"
	"kiln/ovsdb"
)

// Databases is one state of the network.
type Databases struct{ North, South *ovsdb.Snapshot }

// compile returns what kiln's northd makes of a Northbound, on top of a Southbound.
func compile(ctx context.Context, from Databases, found problems) (Databases, error) {
	const mostRounds = 1000
	north, south := &ovsdb.Memory{Data: from.North}, &ovsdb.Memory{Data: from.South}
	stepper := northd.NewStepper(found)
	for range mostRounds {
		wrote, err := stepper.Step(ctx, north.Data, south.Data, north, south)
		if err != nil || !wrote {
			return Databases{North: north.Data, South: south.Data}, err
		}
	}
	return Databases{}, errors.New("northd does not come to rest")
}

type problem struct {
	Finding
	isNotice bool
}

// problems is a derive.Reporter that counts who raises each.
type problems map[problem]int

func (p problems) add(key problem, count int) {
	p[key] += count
	if p[key] == 0 {
		delete(p, key)
	}
}

func (p problems) Raise(subject, message string) { p.add(problem{Finding{subject, message}, false}, 1) }
func (p problems) Clear(subject, message string) {
	p.add(problem{Finding{subject, message}, false}, -1)
}

func (p problems) RaiseNotice(subject, message string) {
	p.add(problem{Finding{subject, message}, true}, 1)
}
func (p problems) ClearNotice(subject, message string) {
	p.add(problem{Finding{subject, message}, true}, -1)
}
