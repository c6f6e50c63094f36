package node

import (
	"context"
	"net/netip"
	"slices"

	"kiln/agent/derive/rows"
	"kiln/agent/node/flows"
	"kiln/ovsdb/vswitch"
)

// noteElsewhere keeps track of the tunnels and patches that are not of this node's bridge.
func (n *node) noteElsewhere(i vswitch.Interface) {
	if flows.IsOwn(i) {
		n.elsewhere[i.Name] = i
	}
}

// leaveOldBridges removes the tunnels and patches of a bridge that ovn-bridge named before.
// That of another chassis on the same host has tunnels from another address.
func (n *node) leaveOldBridges(ctx context.Context) error {
	if len(n.elsewhere) == 0 {
		return nil
	}
	s, _ := n.Settings.Peek(rows.Only{})
	isOld := map[string]bool{}
	for name, bridge := range n.ovs.Bridges {
		isOld[name] = name != n.Bridge && bridge.ExternalIDs[acceptedKey] != ""
	}
	for _, i := range n.elsewhere {
		if i.PortExternalIDs[flows.TunnelKey] != "" {
			local, _ := netip.ParseAddr(i.Options["local_ip"])
			isOld[i.Bridge] = slices.Contains(s.Endpoints(), local)
		}
	}
	var edits []vswitch.Edit
	for name, i := range n.elsewhere {
		if isOld[i.Bridge] || isOld[n.elsewhere[i.Options["peer"]].Bridge] {
			edits = append(edits, vswitch.RemovePort(name))
		}
	}
	return n.OVS.Apply(ctx, edits...)
}
