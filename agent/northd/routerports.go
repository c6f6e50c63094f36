package northd

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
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
	// chassis is that of a gateway router. isGateway marks a distributed gateway port.
	chassis   string
	isGateway bool
	// followsGateway means that the physical network reaches it only on the router's gateway.
	followsGateway bool
	redirectType   string
	floodsStreams  bool
	routeTable     string
	mtu            int
	mtuBypass      string
	// zoneChassis is the one in another zone that has the port.
	zoneChassis string
	exchange    exchange
}

type portTables struct {
	routerPortRows    *derive.Table[ovsdb.UUID, nb.LogicalRouterPort]
	routerPorts       *derive.Table[ovsdb.UUID, routerPort]
	routerPortsByName *derive.Index[string, ovsdb.UUID, routerPort]
	portsOfRouter     *derive.Index[ovsdb.UUID, ovsdb.UUID, routerPort]

	switchPortRows    *derive.Table[ovsdb.UUID, nb.LogicalSwitchPort]
	switchPorts       *derive.Table[ovsdb.UUID, switchPort]
	switchPortsByName *derive.Index[string, ovsdb.UUID, switchPort]
	// linksByPeer finds the switch port that leads to a router port.
	linksByPeer *derive.Index[string, ovsdb.UUID, switchPort]
	// These find ports by their switch. The residents are those whose addresses are fixed, and no router's.
	links, localnets, residents *derive.Index[ovsdb.UUID, ovsdb.UUID, switchPort]
}

func (n *northd) declareRouterPorts() {
	n.claimColumns("Logical_Router", "ports")
	n.claimColumns("Logical_Router_Port", "name mac networks peer enabled")
	routers := derive.ByRight(rows.ReadMembers(n.nb, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.Ports))
	n.routerPorts = derive.Map(n.routerPortRows, "router port",
		func(r *derive.Run, id ovsdb.UUID, row nb.LogicalRouterPort) (routerPort, bool) {
			router, ok := parentOf(r, routers, id)
			if !ok || !n.bound.Has(r, router) || !isUsableName(r, row.Name()) {
				return routerPort{}, false
			}
			return n.parseRouterPort(r, router, row)
		})
	n.routerPortsByName = derive.NewIndex(n.routerPorts, func(_ ovsdb.UUID, p routerPort) (string, bool) { return p.name, true })
	n.portsOfRouter = derive.NewIndex(n.routerPorts, func(_ ovsdb.UUID, p routerPort) (ovsdb.UUID, bool) { return p.router, true })
}

// isUsableName refuses the names that mean something else in a flow.
func isUsableName(r *derive.Run, name string) bool {
	if name == "" || name == noPort || strings.HasPrefix(name, "_MC_") {
		r.Problem("the name %q is reserved, so the port is left out", name)
		return false
	}
	return true
}

func (n *northd) parseRouterPort(r *derive.Run, router ovsdb.UUID, row nb.LogicalRouterPort) (p routerPort, ok bool) {
	options := n.routers.OrZero(r, router)
	get := row.Options().Get
	p = routerPort{
		name: row.Name(), router: router, enabled: isEnabled(row.Enabled()), chassis: options.chassis, routeTable: get("route_table"),
		followsGateway: ovsdb.IsTrue(get("reside-on-redirect-chassis")), floodsStreams: ovsdb.IsTrue(get("mcast_flood")),
		mtuBypass: get("gateway_mtu_bypass"), redirectType: get("redirect-type"),
	}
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

	_, hasGroup := row.HAChassisGroup()
	p.isGateway = hasGroup || row.GatewayChassis().Len() > 0
	if p.isGateway && p.chassis != "" {
		r.Problem("its gateway chassis are without effect, as its router has options:chassis")
		p.isGateway = false
	}
	if options.exchange.isOn {
		p.exchange = options.exchange.with(r, row.Options())
	}
	if requested := get("requested-chassis"); requested != "" {
		if n.remoteChassis(r, requested).IsZero() || p.isGateway || p.chassis != "" {
			r.Problem("options:requested-chassis is without effect: it must name a chassis of another zone, on a port of no gateway")
		} else {
			p.zoneChassis = requested
		}
	}
	const leastMTU, mostMTU = 68, 65535 - 18
	if text := get("gateway_mtu"); text != "" {
		p.mtu, _ = strconv.Atoi(text)
		if p.mtu < leastMTU {
			r.Problem("options:gateway_mtu %q is not a number from %d up", text, leastMTU)
			p.mtu = 0
		}
		p.mtu = min(p.mtu, mostMTU)
	}
	return p, true
}

// address returns the port's first of a family, which is not valid if it has none.
func (p routerPort) address(f lflow.Family) netip.Addr {
	if at := slices.IndexFunc(p.IPs, func(ip netip.Prefix) bool { return lflow.FamilyOf(ip.Addr()) == f }); at >= 0 {
		return p.IPs[at].Addr()
	}
	return netip.Addr{}
}

// configured leaves out the link-local address that every port has.
func (p routerPort) configured() []netip.Prefix { return p.IPs[:len(p.IPs)-1] }

func (p routerPort) isOnLink(ip netip.Addr) bool {
	return slices.ContainsFunc(p.IPs, func(network netip.Prefix) bool { return network.Contains(ip) })
}
