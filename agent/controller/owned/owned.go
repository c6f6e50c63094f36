// Package owned writes the controller's rows. Each names its object, and is deleted when no rule wants it.
package owned

import "kiln/agent/derive/rows"

// Northbound is the writers of its rows.
type Northbound struct {
	Switches  *Switches
	Routers   *Routers
	Groups    *Groups
	Balancers *Balancers
	Meters    *Meters
	Sessions  *Sessions
}

// New declares that a sink owns those rows which name an object.
func New(sink *rows.Sink) *Northbound {
	switches := newSwitches(sink)
	routers := newRouters(sink)
	groups := newGroups(sink, switches)
	return &Northbound{
		Switches: switches, Routers: routers, Groups: groups, Balancers: newBalancers(sink, switches, routers), Meters: newMeters(sink),
		Sessions: newSessions(sink),
	}
}
