package controller

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// A host is a Node that has its port.
type host struct {
	// hops are its addresses on the Subnet join, and addresses its own.
	hops, addresses []netip.Addr
	port            string
}

type gatewayTables struct {
	hosts      *derive.Table[string, host]
	hostLabels *derive.Table[string, labelled]
	// activeGateways holds the Nodes by which each centralized Subnet leads out.
	activeGateways *derive.Table[string, []string]
	// watches holds the value of AnnotationWatch for the Nodes that have one.
	watches *derive.Table[string, string]
}

// declareHosts leads each packet that leaves the default Vpc to a host. A router works
// on the sender's chassis, so one policy for each Node serves all its Pods in all Subnets.
func (c *controller) declareHosts() {
	c.hosts = derive.Map(c.nodes, "host", func(r *derive.Run, _ string, n *objects.Node) (host, bool) {
		m, ok := c.members.Get(r, n.Key())
		return host{m.ips, n.Addresses(), m.port}, ok
	})
	c.hostLabels = derive.Map(c.nodes, "host's labels", func(_ *derive.Run, _ string, n *objects.Node) (labelled, bool) {
		return labelled{labels: n.Labels}, true
	})
	derive.Each(c.hosts, "way to a host", func(r *derive.Run, name string, h host) {
		for _, hop := range h.hops {
			owner, family := objects.KindNode.Named(name), lflow.FamilyOf(hop)
			c.addPolicy(r, objects.DefaultVpc, owner, viaLocalHost, lflow.And(family.IsIP(), lflow.IsChassisResident(h.port)), "reroute", hop)
			if own := inFamily(h.addresses, family); len(own) > 0 {
				c.addPolicy(r, objects.DefaultVpc, owner, toNode, family.Dst().Is(own...), "reroute", hop)
			}
		}
	})
	derive.Each(c.layouts, "way to a Subnet", func(r *derive.Run, name string, l *objects.Layout) {
		for _, b := range l.Blocks {
			if l.Vpc == objects.DefaultVpc {
				c.addPolicy(r, l.Vpc, objects.KindSubnet.Named(name), toSubnet, lflow.FamilyOf(b.Gateway).Dst().In(b.CIDR), "allow")
			}
		}
	})
	c.declareGateways()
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
		return queries, spec.IsCentralized() && l.Vpc == objects.DefaultVpc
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
		return slices.DeleteFunc(names, func(name string) bool { return !c.hosts.Has(r, name) }), true
	})
}

// declareGateways uses the candidates that the fewest Nodes have found silent.
func (c *controller) declareGateways() {
	candidates := c.declareCandidates()
	c.declareWatches(candidates)
	complaints := derive.NewSet[derive.Pair[string, string]](c.engine, "silent gateway")
	derive.Each(c.nodes, "silent gateway", func(r *derive.Run, witness string, n *objects.Node) {
		for _, gateway := range n.Silent() {
			if c.watches.Has(r, witness) {
				complaints.Add(r, derive.Pair[string, string]{Left: gateway, Right: witness})
			}
		}
	})
	drained := derive.Map(c.nodes, "drained", func(_ *derive.Run, _ string, n *objects.Node) (struct{}, bool) {
		return struct{}{}, n.Annotations[objects.AnnotationDrained] == "true"
	})
	against := derive.ByLeft(derive.Distinct(complaints))
	c.activeGateways = derive.Map(candidates, "active gateways", func(r *derive.Run, name string, names []string) (best []string, _ bool) {
		least := 0
		for _, gateway := range names {
			doubt := against.Count(r, gateway)
			if slices.Contains(against.Keys(r, gateway), derive.Pair[string, string]{Left: gateway, Right: gateway}) {
				doubt += witnesses // it knows best that its uplink is down
			}
			// Being drained counts for less than one complaint.
			if doubt *= 2; drained.Has(r, gateway) {
				doubt++
			}
			if len(best) == 0 || doubt < least {
				best, least = nil, doubt
			}
			if doubt == least {
				best = append(best, gateway)
			}
		}
		// Connections would not survive going back to a gateway that has returned.
		if s, _ := c.subnets.Get(r, name); !s.Spec.EnableECMP && len(best) > 1 {
			best = []string{best[max(0, slices.Index(best, s.Status.ActivateGateway))]}
		}
		return best, true
	})
	derive.Each(c.activeGateways, "way to a gateway", func(r *derive.Run, name string, gateways []string) {
		blocks, _ := c.segments.Get(r, name)
		for _, b := range blocks {
			family, action, hops := lflow.FamilyOf(b.Gateway), "drop", []netip.Addr(nil)
			for _, gateway := range gateways {
				h, _ := c.hosts.Get(r, gateway)
				if hops = append(hops, inFamily(h.hops, family)...); len(hops) > 0 {
					action = "reroute"
				}
			}
			c.addPolicy(r, objects.DefaultVpc, objects.KindSubnet.Named(name), viaGateway, family.Src().In(b.CIDR), action, hops...)
		}
	})
}

// witnesses is how many Nodes watch the gateways, beside those themselves.
const witnesses = 3

func (c *controller) declareWatches(candidates *derive.Table[string, []string]) {
	type all struct{}
	gateways := derive.NewCollector[all, string](c.engine, "gateway")
	derive.Each(candidates, "gateway", func(r *derive.Run, _ string, names []string) {
		for _, name := range names {
			gateways.Emit(r, all{}, name)
		}
	})
	everyHost, watches := derive.NewIndex(c.hosts, func(string, host) (all, bool) { return all{}, true }), derive.NewCollector[string, string](c.engine, "watch")
	derive.Each(derive.Merge(gateways, func(_ all, names []string) ([]string, error) { return names, nil }), "watch", func(r *derive.Run, _ all, names []string) {
		var targets []string
		for _, name := range names {
			h, _ := c.hosts.Get(r, name)
			targets = append(targets, name+"="+h.hops[0].String())
		}
		others := slices.DeleteFunc(everyHost.Keys(r, all{}), func(name string) bool { return slices.Contains(names, name) })
		for _, name := range slices.Concat(names, others[:min(witnesses, len(others))]) {
			watches.Emit(r, name, strings.Join(targets, ","))
		}
	})
	c.watches = derive.Unique(watches)
}
