// Package transit joins the routers of different Northbounds by transit switches.
package transit

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/underlay"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A place is some addresses in a Vpc.
type place struct {
	vpc     string
	network netip.Prefix
}

// A farPlace's addresses are in the zone of a Node. If they are a block of a physical network, some may be other machines'.
type farPlace struct {
	node       string
	isPhysical bool
	// isWhole marks a block that is all of its Subnet.
	isWhole bool
}

// routesTo halves a whole Subnet, as the route to the router's own port would otherwise win.
func (f farPlace) routesTo(block netip.Prefix) []netip.Prefix {
	if !f.isWhole || f.isPhysical {
		return []netip.Prefix{block}
	}
	bits := block.Bits() + 1
	return []netip.Prefix{netip.PrefixFrom(block.Addr(), bits), netip.PrefixFrom(netipx.PrefixLastIP(block), bits).Masked()}
}

// Paths is the ways to addresses in other zones. In central mode every next hop is at hand.
type Paths struct {
	// farPlaces has the Node of each block or address that is in another zone.
	farPlaces *derive.Table[place, farPlace]

	engine           *derive.Engine
	site             site.Site
	vpcs             *derive.Table[string, *objects.Vpc]
	nodes            *derive.Table[string, *objects.Node]
	zones            *derive.Table[string, zone.Zone]
	switches         *owned.Switches
	routers          *owned.Routers
	remoteChassis    *owned.RemoteChassis
	vlans            *underlay.Vlans
	presentEndpoints *derive.Table[objects.Key, *endpoint.Endpoint]
	layouts          *derive.Table[string, *objects.Layout]
}

// NewPaths finds them, and makes the transit switches.
func NewPaths(engine *derive.Engine, site site.Site, vpcs *derive.Table[string, *objects.Vpc], nodes *derive.Table[string, *objects.Node],
	zones *derive.Table[string, zone.Zone], switches *owned.Switches, routers *owned.Routers, remoteChassis *owned.RemoteChassis,
	vlans *underlay.Vlans, presentEndpoints *derive.Table[objects.Key, *endpoint.Endpoint], layouts *derive.Table[string, *objects.Layout],
) *Paths {
	ps := &Paths{
		engine: engine, site: site, vpcs: vpcs, nodes: nodes, zones: zones, switches: switches, routers: routers,
		remoteChassis: remoteChassis, vlans: vlans, presentEndpoints: presentEndpoints, layouts: layouts,
	}
	ps.findFarPlaces()
	ps.declareTransit()
	return ps
}

// findFarPlaces comes before any route or policy, as those may name a next hop in another zone.
func (ps *Paths) findFarPlaces() {
	places := derive.NewCollector[place, farPlace](ps.engine, "far place")
	add := func(r *derive.Run, far farPlace, subnet string, networks ...netip.Prefix) {
		if l, ok := ps.layouts.Get(r, subnet); ok && l.IsRouted() {
			for _, network := range networks {
				far.isWhole = slices.Contains(l.Networks(), network)
				places.Emit(r, place{vpc: l.Vpc, network: network}, far)
			}
		}
	}
	addPort := func(r *derive.Run, node string, meta *objects.Meta) {
		if port, hasPort := meta.Port(); hasPort && !ps.site.Covers(node) && node != "" {
			for _, ip := range port.IPs() {
				add(r, farPlace{node: node}, port.Subnet, netip.PrefixFrom(ip, ip.BitLen()))
			}
		}
	}
	if !ps.site.CoversAll() {
		derive.Each(ps.zones, "far blocks", func(r *derive.Run, node string, z zone.Zone) {
			for subnet, blocks := range z.Blocks {
				if l, ok := ps.layouts.Get(r, subnet); ok && !ps.site.Covers(node) && ps.canHold(r, node, l) {
					add(r, farPlace{node: node, isPhysical: l.Vlan != ""}, subnet, blocks...)
				}
			}
		})
		derive.Each(ps.nodes, "far host", func(r *derive.Run, name string, n *objects.Node) { addPort(r, name, &n.Meta) })
		derive.Each(ps.presentEndpoints, "far gateway", func(r *derive.Run, _ objects.Key, e *endpoint.Endpoint) {
			if e.Role == endpoint.Gateway {
				addPort(r, e.Node, e.Meta)
			}
		})
	}
	ps.farPlaces = derive.Unique(places)
}

// canHold is false for a Node that is not on a Subnet's physical network, and so leads nowhere in it.
func (ps *Paths) canHold(r *derive.Run, node string, l *objects.Layout) bool {
	if l.Vlan == "" {
		return true
	}
	wire, _ := ps.vlans.WireOf(r, l)
	n, ok := ps.nodes.Get(r, node)
	return ok && hosts.IsOnNetwork(n.Providers(), wire.Network)
}

// Toward returns the address by which a Vpc's router reaches a next hop: its own, or its zone's on the transit switch.
func (ps *Paths) Toward(r *derive.Run, vpc string, hop netip.Addr) netip.Addr {
	node := ps.farNodeOf(r, vpc, hop)
	if node == "" {
		return hop
	}
	z := ps.zones.OrZero(r, node)
	return ps.transitFor(z, hop)
}

// farNodeOf returns the Node of the other zone that has a next hop, or nothing.
func (ps *Paths) farNodeOf(r *derive.Run, vpc string, hop netip.Addr) string {
	for bits := hop.BitLen(); !ps.site.CoversAll() && bits >= hop.BitLen()-zone.MostBlockBits; bits-- {
		far, ok := ps.farPlaces.Get(r, place{vpc: vpc, network: netip.PrefixFrom(hop, bits).Masked()})
		if ok && !far.isPhysical {
			return far.node
		}
	}
	return ""
}

// Nearest keeps only the hops in this zone, if it has any. Zones would otherwise pass a packet to and fro.
func (ps *Paths) Nearest(r *derive.Run, vpc string, hops []netip.Addr) []netip.Addr {
	own := slices.DeleteFunc(slices.Clone(hops), func(hop netip.Addr) bool { return ps.farNodeOf(r, vpc, hop) != "" })
	if len(own) == 0 {
		return hops
	}
	return own
}

// transitFor returns a zone's address on the transit switches, in the IP family of another.
func (ps *Paths) transitFor(z zone.Zone, like netip.Addr) netip.Addr {
	return ipam.Plus(ps.site.Transit[derive.Rank(like.Is6())], z.ID).Addr()
}
