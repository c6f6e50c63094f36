package northd

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A routerPort is a valid Logical_Router_Port.
type routerPort struct {
	name    string
	router  ovsdb.UUID
	enabled bool
	// The station's addresses end with the link-local one that its MAC gives.
	ether.Station
	// peer is a port of another router.
	peer string
}

// A switchPort is a Logical_Switch_Port of a type that kiln implements.
type switchPort struct {
	name     string
	onSwitch ovsdb.UUID
	enabled  bool
	stations []ether.Station
	// unknown means that any address may be behind the port.
	unknown bool
	// silent means that the switch must not answer ARP and ND for it.
	silent bool
	// toRouter marks the type router. Its peer and its gateway are zero while
	// the router's port is missing.
	toRouter bool
	peer     string
	gateway  ether.Station
}

type portTables struct {
	switchPortRows *derive.Table[ovsdb.UUID, nb.LogicalSwitchPort]
	routerPortRows *derive.Table[ovsdb.UUID, nb.LogicalRouterPort]

	switchPorts       *derive.Table[ovsdb.UUID, switchPort]
	routerPorts       *derive.Table[ovsdb.UUID, routerPort]
	routerPortsByName *derive.Index[string, ovsdb.UUID, routerPort]
	// linksByPeer finds the switch port that leads to a router port.
	linksByPeer *derive.Index[string, ovsdb.UUID, switchPort]

	// boundPorts holds the ports that have a tunnel key, by name.
	boundPorts *derive.Table[string, boundPort]
}

const routerType = "router"

func (n *northd) declarePorts() {
	n.routerPortRows = rows.Read(n.nb, nb.LogicalRouterPortTable.Table)
	routers := derive.ByRight(rows.ReadMembers(n.nb, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.Ports))
	n.routerPorts = derive.Map(n.routerPortRows, "router port", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalRouterPort) (routerPort, bool) {
		router, ok := parentOf(r, routers, id)
		if !ok || !n.bound.Has(r, router) || !isUsableName(r, row.Name()) {
			return routerPort{}, false
		}
		return parseRouterPort(r, router, row)
	})
	n.routerPortsByName = derive.NewIndex(n.routerPorts, func(_ ovsdb.UUID, p routerPort) (string, bool) { return p.name, true })

	n.switchPortRows = rows.Read(n.nb, nb.LogicalSwitchPortTable.Table)
	switches := derive.ByRight(rows.ReadMembers(n.nb, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.Ports))
	n.switchPorts = derive.Map(n.switchPortRows, "switch port", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalSwitchPort) (switchPort, bool) {
		onSwitch, ok := parentOf(r, switches, id)
		if !ok || !n.bound.Has(r, onSwitch) || !isUsableName(r, row.Name()) {
			return switchPort{}, false
		}
		return n.parseSwitchPort(r, onSwitch, row)
	})
	n.linksByPeer = derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (string, bool) { return p.peer, p.peer != "" })
}

// isUsableName refuses the names that mean something else in a flow.
func isUsableName(r *derive.Run, name string) bool {
	if name == "" || name == noPort || strings.HasPrefix(name, "_MC_") {
		r.Problem("the name %q is reserved, so the port is left out", name)
		return false
	}
	return true
}

func parseRouterPort(r *derive.Run, router ovsdb.UUID, row nb.LogicalRouterPort) (p routerPort, ok bool) {
	p = routerPort{name: row.Name(), router: router, enabled: isEnabled(row.Enabled())}
	p.peer, _ = row.Peer()
	var err error
	if p.MAC, err = ether.ParseMAC(row.MAC()); err != nil {
		r.Problem("mac: %v, so the port is left out", err)
		return p, false
	}
	for text := range row.Networks().All() {
		if network, err := ether.ParseIP(text); err != nil {
			r.Problem("networks: %v", err)
		} else {
			p.IPs = append(p.IPs, network)
		}
	}
	p.IPs = append(p.IPs, netip.PrefixFrom(p.MAC.LinkLocal(), 64))
	return p, true
}

func (n *northd) parseSwitchPort(r *derive.Run, onSwitch ovsdb.UUID, row nb.LogicalSwitchPort) (p switchPort, ok bool) {
	p = switchPort{
		name: row.Name(), onSwitch: onSwitch, enabled: isEnabled(row.Enabled()), toRouter: row.Type() == routerType,
		silent: row.Options().Get("disable_arp_nd_rsp") == "true",
	}
	if row.Type() != "" && !p.toRouter {
		r.Problem("the type %q is not implemented, so the port is left out", row.Type())
		return p, false
	}
	if n.routerPortsByName.Count(r, p.name) > 0 {
		r.Problem("a router port has the same name, so this port is left out")
		return p, false
	}
	if p.toRouter {
		name := row.Options().Get("router-port")
		if _, peer, ok := n.routerPortsByName.First(r, name); ok {
			p.peer, p.gateway = name, peer.Station
		} else {
			r.Problem("options:router-port names %q, which is no port of a working router", name)
		}
	}
	for text := range row.Addresses().All() {
		p.addAddress(r, text)
	}
	return p, true
}

func (p *switchPort) addAddress(r *derive.Run, text string) {
	switch {
	case text == "unknown":
		p.unknown = true
	case text == routerType && p.toRouter:
		if p.peer != "" {
			p.stations = append(p.stations, p.gateway)
		}
	case slices.Contains(strings.Fields(text), "dynamic"):
		r.Problem("addresses: dynamic addresses are not implemented")
	default:
		station, err := ether.ParseStation(text)
		if err != nil {
			r.Problem("addresses: %v", err)
		}
		if err == nil || !station.MAC.IsZero() {
			p.stations = append(p.stations, station)
		}
	}
}
