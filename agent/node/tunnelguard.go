package node

import (
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/derive"
)

// followEndpoints returns what passes the endpoints on, if they have changed.
func (n *node) followEndpoints() func() {
	hasChanged := false
	n.Endpoints.Watch(func(derive.Change[netip.AddrPort, struct{}]) { hasChanged = true })
	return func() {
		if hasChanged && n.OnEndpoints != nil {
			n.OnEndpoints(slices.Collect(maps.Keys(maps.Collect(n.Endpoints.All()))))
		}
		hasChanged = false
	}
}
