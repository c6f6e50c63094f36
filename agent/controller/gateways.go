package controller

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// A host is a Node that has its port.
type host struct {
	// hops are its addresses on the Subnet join, and addresses its own.
	hops, addresses []netip.Addr
	// external are those under which the outside knows it.
	external      []netip.Addr
	encapIP       netip.Addr
	port, chassis string
	labels        map[string]string
	// networks and providers are what it reports of itself.
	networks  []netip.Prefix
	providers map[string]string
}

type gatewayTables struct {
	hosts      *derive.Table[string, host]
	hostLabels *derive.Table[string, labelled]
	// activeGateways holds the Nodes by which each centralized Subnet leads out.
	activeGateways *derive.Table[string, []string]
	everyHost      *derive.Index[all, string, host]
	hostsByAddress *derive.Index[netip.Addr, derive.Pair[netip.Addr, string], struct{}]
}

// declareHosts leads each packet that leaves the default Vpc to a host. A router works
// on the sender's chassis, so one policy for each Node serves all its Pods in all Subnets.
func (c *controller) declareHosts() {
	c.hosts = derive.Map(c.nodes, "host", func(r *derive.Run, _ string, n *objects.Node) (host, bool) {
		m, ok := c.members.Get(r, n.Key())
		if port, hasPort := n.Port(); !c.covers(n.Name) {
			m, ok = member{port: n.PortName(), ips: port.IPs()}, hasPort && c.zones.Has(r, n.Name)
		}
		encapIP, _ := netip.ParseAddr(n.Annotations[objects.AnnotationEncapIP])
		return host{
			hops: m.ips, addresses: n.Addresses(), external: n.ExternalAddresses(), encapIP: encapIP, port: m.port,
			chassis: n.Annotations[objects.AnnotationChassis], labels: n.Labels, networks: n.Networks(), providers: n.Providers(),
		}, ok
	})
	c.everyHost = derive.NewIndex(c.hosts, func(string, host) (all, bool) { return all{}, true })
	owners := derive.NewSet[derive.Pair[netip.Addr, string]](c.engine, "host's address")
	c.hostLabels = derive.Map(c.nodes, "host's labels", func(_ *derive.Run, _ string, n *objects.Node) (labelled, bool) {
		return labelled{labels: n.Labels}, true
	})
	derive.Each(c.hosts, "way to a host", func(r *derive.Run, name string, h host) {
		for _, ip := range h.addresses {
			owners.Add(r, derive.Pair[netip.Addr, string]{Left: ip, Right: name})
		}
		for _, network := range h.networks {
			owners.Add(r, derive.Pair[netip.Addr, string]{Left: network.Addr(), Right: name})
		}
		for _, hop := range h.hops {
			owner, family := objects.KindNode.Named(name), lflow.FamilyOf(hop)
			if c.covers(name) {
				c.addWay(r, way{objects.DefaultVpc, owner, viaLocalHost, "the sender's own host"}, lflow.And(family.IsIP(), lflow.IsChassisResident(h.port)), hop)
			}
			if own := inFamily(h.addresses, family); len(own) > 0 {
				c.addPolicy(r, objects.DefaultVpc, owner, toNode, family.Dst().Is(own...), "reroute", hop)
			}
		}
	})
	c.hostsByAddress = derive.ByLeft(derive.Distinct(owners))
	derive.Each(c.layouts, "way to a Subnet", func(r *derive.Run, name string, l *objects.Layout) {
		priority := int64(toSubnet)
		if l.U2O {
			priority = toUnderlay
		}
		for _, b := range l.Blocks {
			if l.Vpc == objects.DefaultVpc && l.IsRouted() {
				c.addPolicy(r, l.Vpc, objects.KindSubnet.Named(name), priority, lflow.FamilyOf(b.Gateway).Dst().In(b.CIDR), "allow")
			}
		}
	})
}

func inFamily(ips []netip.Addr, family lflow.Family) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return lflow.FamilyOf(ip) != family })
}

// declareCandidates returns the Nodes that may lead each centralized Subnet out, the preferred first.
func (c *controller) declareCandidates() *derive.Table[string, []string] {
	nodes := c.newMatcher()
	queries := derive.Map(c.layouts, "gateway selectors", func(r *derive.Run, name string, l *objects.Layout) (queries []query, _ bool) {
		spec, _ := c.specs.Get(r, name)
		for _, selector := range spec.GatewayNodeSelectors {
			queries = append(queries, nodes.ask(r, "", selector))
		}
		return queries, spec.IsCentralized() && l.Vpc == objects.DefaultVpc && l.LeadsOutByHosts()
	})
	found := resolve(nodes, c.hostLabels)
	return derive.Map(queries, "gateway candidates", func(r *derive.Run, name string, queries []query) (names []string, _ bool) {
		spec, _ := c.specs.Get(r, name)
		for _, g := range spec.Gateways() {
			names = append(names, g.Node)
		}
		if len(names) == 0 {
			for _, q := range queries {
				for _, match := range found.Keys(r, q) {
					names = append(names, match.Right)
				}
			}
			names = slices.Compact(slices.Sorted(slices.Values(names)))
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !c.hosts.Has(r, name) })
		for _, name := range names {
			c.targets.Emit(r, all{}, target{node: name})
		}
		return names, true
	})
}

// declareGateways uses the candidates that the fewest Nodes have found silent.
func (c *controller) declareGateways(candidates *derive.Table[string, []string]) {
	c.activeGateways = derive.Map(candidates, "active gateways", func(r *derive.Run, name string, names []string) ([]string, bool) {
		if c.isZone() {
			s, _ := c.subnets.Get(r, name)
			return ether.SplitList(s.Status.ActivateGateway), true
		}
		best := c.soundest(r, names, false)
		// Connections would not survive going back to a gateway that has returned.
		if spec, _ := c.specs.Get(r, name); !spec.EnableECMP && len(best) > 1 {
			s, _ := c.subnets.Get(r, name)
			best = []string{best[max(0, slices.Index(best, s.Status.ActivateGateway))]}
		}
		return best, true
	})
	derive.Each(c.activeGateways, "way to a gateway", func(r *derive.Run, name string, gateways []string) {
		blocks, _ := c.segments.Get(r, name)
		for _, b := range blocks {
			family, hops := lflow.FamilyOf(b.Gateway), []netip.Addr(nil)
			for _, gateway := range gateways {
				h, _ := c.hosts.Get(r, gateway)
				hops = append(hops, inFamily(h.hops, family)...)
			}
			c.addWay(r, way{objects.DefaultVpc, objects.KindSubnet.Named(name), viaGateway, "its gateway " + strings.Join(gateways, ",")}, family.Src().In(b.CIDR), hops...)
		}
	})
}
