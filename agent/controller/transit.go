package controller

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const transitName = "transit_switch"

// A place is some addresses in a Vpc.
type place = derive.Pair[string, netip.Prefix]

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

type transitTables struct {
	// farPlaces has the Node of each block or address that is in another zone.
	farPlaces *derive.Table[place, farPlace]

	sb                    *rows.Feed
	toSB                  *rows.Sink
	farChassis, farEncaps *rows.Owned[string]
}

// A transit is a switch that is in several Northbounds, under the same tunnel keys.
type transit struct {
	name  string
	key   int64
	owner objects.Key
}

// A transitEnd is a router's port on one.
type transitEnd struct {
	name     string
	key      int64
	networks []netip.Prefix
}

func (t transit) mac(e transitEnd) ether.MAC { return macOf(fmt.Sprint("transit ", t.key, e.key)) }

// addTransit makes the switch, and joins a Vpc's router to it. It returns that router's port.
func (c *controller) addTransit(r *derive.Run, t transit, vpc string, own transitEnd, options map[string]string) string {
	ids, lsp := externalIDs.Is(ownedBy(t.owner)), nb.LogicalSwitchPortTable
	c.switches.Want(r, t.name, nb.LogicalSwitchTable.Name.Is(t.name), ids)
	for key, value := range map[string]string{"requested-tnl-key": fmt.Sprint(t.key), "interconn-ts": t.name} {
		c.switchOptions.Set(r, c.switches.Ref(r, t.name), key, value)
	}
	port := c.addInterface(r, vpc, t.name, t.mac(own), own.networks, nb.LogicalRouterPortTable.Options.Is(options), ids)
	c.addSwitchPort(r, t.name, own.name, lsp.Type.Is("router"), lsp.Addresses.Is("router"), lsp.Options.Is(map[string]string{"router-port": port, "requested-tnl-key": fmt.Sprint(own.key)}), ids)
	return port
}

func (c *controller) addFarEnd(r *derive.Run, t transit, e transitEnd, chassis string) {
	lsp := nb.LogicalSwitchPortTable
	c.addSwitchPort(r, t.name, e.name, lsp.Type.Is("remote"), lsp.Addresses.Is(ether.Station{MAC: t.mac(e), IPs: e.networks}.String()),
		lsp.Options.Is(map[string]string{"requested-chassis": chassis, "requested-tnl-key": fmt.Sprint(e.key)}), externalIDs.Is(ownedBy(t.owner)))
}

func (c *controller) openSouthbound() {
	c.farChassis = rows.Own(c.toSB, sb.ChassisTable.Table, func(row sb.Chassis) (string, bool) {
		return row.Name(), row.OtherConfig().Get(chassis.TunnelFromKey) != ""
	})
	c.farEncaps = rows.Own(c.toSB, sb.EncapTable.Table, func(row sb.Encap) (string, bool) {
		return row.ChassisName(), row.Options().Get(chassis.TunnelFromKey) != ""
	})
}

// addFarChassis tells some chassis, or with "*" all, of one that has another Southbound.
func (c *controller) addFarChassis(r *derive.Run, name string, ip netip.Addr, tunnelFrom string) {
	t, e := sb.ChassisTable, sb.EncapTable
	c.farEncaps.Want(r, name, e.ChassisName.Is(name), e.Type.Is(sb.EncapTypeGeneve), e.IP.Is(ip.String()), e.Options.Is(map[string]string{"csum": "true", chassis.TunnelFromKey: "true"}))
	c.farChassis.Want(r, name, t.Name.Is(name), t.Encaps.Is(c.farEncaps.Ref(r, name)), t.OtherConfig.Is(map[string]string{"is-remote": "true", chassis.TunnelFromKey: tunnelFrom}))
}

// findFarPlaces comes before any route or policy, as those may name a next hop in another zone.
func (c *controller) findFarPlaces() {
	places := derive.NewCollector[place, farPlace](c.engine, "far place")
	add := func(r *derive.Run, far farPlace, subnet string, networks ...netip.Prefix) {
		if l, ok := c.layouts.Get(r, subnet); ok && l.IsRouted() {
			for _, network := range networks {
				far.isWhole = slices.Contains(l.Networks(), network)
				places.Emit(r, place{Left: l.Vpc, Right: network}, far)
			}
		}
	}
	addPort := func(r *derive.Run, node string, object client) {
		if port, _ := object.Port(); !c.covers(node) && node != "" {
			for _, ip := range port.IPs() {
				add(r, farPlace{node: node}, port.Subnet, netip.PrefixFrom(ip, ip.BitLen()))
			}
		}
	}
	if c.isZone() {
		derive.Each(c.zones, "far blocks", func(r *derive.Run, node string, z zone) {
			for subnet, blocks := range z.Blocks {
				if l, ok := c.layouts.Get(r, subnet); ok && !c.covers(node) && c.canHold(r, node, l) {
					add(r, farPlace{node: node, isPhysical: l.Vlan != ""}, subnet, blocks...)
				}
			}
		})
		derive.Each(c.nodes, "far host", func(r *derive.Run, name string, n *objects.Node) { addPort(r, name, n) })
		derive.Each(c.present, "far gateway", func(r *derive.Run, _ objects.Key, object client) {
			if e, ok := object.(*objects.Pod); ok && e.Router != "" {
				addPort(r, e.Spec.NodeName, e)
			}
		})
	}
	c.farPlaces = derive.Unique(places)
}

// canHold is false for a Node that is not on a Subnet's physical network, and so leads nowhere in it.
func (c *controller) canHold(r *derive.Run, node string, l *objects.Layout) bool {
	if l.Vlan == "" {
		return true
	}
	wire, _ := c.wireOf(r, l)
	n, ok := c.nodes.Get(r, node)
	return ok && host{providers: n.Providers()}.reaches(wire.Network)
}

// toward returns the address by which a Vpc's router reaches a next hop: its own, or its zone's on the transit switch.
func (c *controller) toward(r *derive.Run, vpc string, hop netip.Addr) netip.Addr {
	node := c.farNodeOf(r, vpc, hop)
	if node == "" {
		return hop
	}
	z, _ := c.zones.Get(r, node)
	return z.transitFor(hop)
}

// farNodeOf returns the Node of the other zone that has a next hop, or nothing.
func (c *controller) farNodeOf(r *derive.Run, vpc string, hop netip.Addr) string {
	for bits := hop.BitLen(); c.isZone() && bits >= hop.BitLen()-mostBlockBits; bits-- {
		far, ok := c.farPlaces.Get(r, place{Left: vpc, Right: netip.PrefixFrom(hop, bits).Masked()})
		if ok && !far.isPhysical {
			return far.node
		}
	}
	return ""
}

// nearest keeps only the hops in this zone, if it has any. Zones would otherwise pass a packet to and fro.
func (c *controller) nearest(r *derive.Run, vpc string, hops []netip.Addr) []netip.Addr {
	own := slices.DeleteFunc(slices.Clone(hops), func(hop netip.Addr) bool { return c.farNodeOf(r, vpc, hop) != "" })
	if len(own) == 0 {
		return hops
	}
	return own
}

func (z zone) transitFor(like netip.Addr) netip.Addr {
	return plus(transitNetworks[rank(like.Is6())], z.ID).Addr()
}

func transitOf(vpc string) string {
	if vpc == objects.DefaultVpc {
		return transitName
	}
	return transitName + "_" + vpc
}

func fromTransit(vpc string) lflow.Match { return lflow.Inport.Is(vpc + "-" + transitOf(vpc)) }

// declareTransit joins each Vpc's router to those of the zones that have a part of it.
func (c *controller) declareTransit() {
	endOf := func(t transit, node string, z zone) transitEnd {
		return transitEnd{t.name + "/" + node, z.ID, z.Transit}
	}
	transits := derive.Map(c.vpcs, "transit switch", func(r *derive.Run, vpc string, v *objects.Vpc) (transit, bool) {
		own, ok := c.zones.Get(r, c.Zone)
		t := transit{transitOf(vpc), v.Status.TransitKey, v.Key()}
		if ok = ok && t.key != 0; ok {
			// Whether a zone has members of a group is that zone's own knowledge, so streams go to all.
			c.addTransit(r, t, vpc, endOf(t, c.Zone, own), map[string]string{"mcast_flood": "true"})
		}
		if ok && vpc == objects.DefaultVpc {
			c.switchOptions.Set(r, c.switches.Ref(r, t.name), balance.ReturnKey, t.mac(endOf(t, c.Zone, own)).String())
		}
		return t, ok
	})
	ends := derive.NewSet[derive.Pair[string, string]](c.engine, "zone in a Vpc")
	derive.Each(c.farPlaces, "route to a zone", func(r *derive.Run, p place, far farPlace) {
		node := far.node
		if z, ok := c.zones.Get(r, node); ok && transits.Has(r, p.Left) {
			ends.Add(r, derive.Pair[string, string]{Left: p.Left, Right: node})
			for _, part := range far.routesTo(p.Right) {
				c.addBlockRoute(r, p.Left, objects.KindNode.Named(node), part, z.transitFor(part.Addr()))
			}
		}
	})
	derive.Each(derive.Distinct(ends), "zone's end", func(r *derive.Run, key derive.Pair[string, string], _ struct{}) {
		t, _ := transits.Get(r, key.Left)
		z, _ := c.zones.Get(r, key.Right)
		c.addFarEnd(r, t, endOf(t, key.Right, z), z.chassis)
	})
	derive.Each(c.zones, "zone's chassis", func(r *derive.Run, node string, z zone) {
		if !c.covers(node) && z.chassis != "" && z.encapIP.IsValid() {
			c.addFarChassis(r, z.chassis, z.encapIP, "*")
		}
	})
}

// addBlockRoute makes a route that, like one to a Subnet, is in every table.
func (c *controller) addBlockRoute(r *derive.Run, vpc string, owner objects.Key, to netip.Prefix, via netip.Addr) {
	t := nb.LogicalRouterStaticRouteTable
	c.routesOf.Add(r, c.routers.Ref(r, vpc), c.routes.want(r, owner, t.IPPrefix.Is(to.String()), t.Nexthop.Is(via.String()), t.Options.Is(map[string]string{"origin": "connected"})))
}
