package egress

import (
	"cmp"
	"slices"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/controller/underlay"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// An UplinkKey names a router's port on a physical network.
type UplinkKey struct{ Router, Subnet string }

// An Uplink is such a port, or why it does not work.
type Uplink struct {
	// Vpc is the one that the router serves, and Network the physical one.
	Vpc, Network string
	Port         objects.Port
	status.Refusal
}

// Uplinks finds the Nodes that are on a physical network.
type Uplinks struct {
	vlans     *underlay.Vlans
	layouts   *derive.Table[string, *objects.Layout]
	nodeHosts *hosts.Hosts
}

func newUplinks(vlans *underlay.Vlans, layouts *derive.Table[string, *objects.Layout], nodeHosts *hosts.Hosts) *Uplinks {
	return &Uplinks{vlans: vlans, layouts: layouts, nodeHosts: nodeHosts}
}

// Find returns the layout of a Subnet that is to be on a physical network, and up to so many Nodes that are on that.
// Which those are follows from the seed, so that gateways spread.
func (u *Uplinks) Find(r *derive.Run, subnet, seed string, most int, suits func(string, hosts.Host) bool,
) (l *objects.Layout, nodes []string, _ status.Refusal) {
	l, ok := u.layouts.Get(r, subnet)
	if !ok {
		return nil, nil, status.Refuse(objects.ReasonSubnetNotFound, "no Subnet %s is in force", subnet)
	}
	wire, ok := u.vlans.WireOf(r, l)
	if !ok {
		return nil, nil, status.Refuse(objects.ReasonSubnetInvalid, "the Subnet %s is on no physical network: it needs a vlan", subnet)
	}
	u.vlans.Borrow(r, subnet)
	for _, name := range u.nodeHosts.All.Keys(r, rows.Only{}) {
		if h := u.nodeHosts.ByName.OrZero(r, name); h.Reaches(wire.Network) && h.Chassis != "" && suits(name, h) {
			nodes = append(nodes, name)
		}
	}
	if len(nodes) == 0 {
		return l, nil, status.Refuse(objects.ReasonNoGateway, "no Node that it may use is on the ProviderNetwork %s", wire.Network)
	}
	slices.SortFunc(nodes, func(a, b string) int { return cmp.Compare(owned.MACOf(seed+a).Uint64(), owned.MACOf(seed+b).Uint64()) })
	return l, nodes[:min(most, len(nodes))], status.Refusal{}
}
