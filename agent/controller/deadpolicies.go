package controller

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// mostCompared bounds the policyRoutes that are compared with each other.
const mostCompared = 200

// findDeadPolicies names a Vpc's first policyRoute that no packet can meet. It only reports: the rows stay.
func (c *controller) findDeadPolicies() *derive.Table[string, refusal] {
	return derive.Map(c.routings, "dead policyRoute", func(r *derive.Run, vpc string, g routing) (refusal, bool) {
		var extents []lflow.Extent
		for _, p := range g.policies {
			extents = append(extents, lflow.ExtentOf(p.match))
		}
		for i, p := range g.policies {
			fault := c.checkPolicyRoute(r, vpc, g, p, extents[i])
			for j, other := range g.policies[:min(len(g.policies), mostCompared)] {
				differs := other.action != p.action || !slices.Equal(other.hops, p.hops)
				if fault.reason == "" && differs && other.priority > p.priority && extents[i].IsWithin(extents[j]) {
					fault = refuse(objects.ReasonNeverApplies, "it never applies, as %s takes all its packets first", other.field)
				}
			}
			if fault.reason != "" {
				return fault.at(p.field), true
			}
		}
		return refusal{}, false
	})
}

func (c *controller) checkPolicyRoute(r *derive.Run, vpc string, g routing, p policyRoute, extent lflow.Extent) refusal {
	if extent.IsEmpty() {
		return refuse(objects.ReasonNeverApplies, "no packet can meet its match")
	}
	// What goes before an allow lets the packet pass as well.
	if p.action == "allow" {
		return refusal{}
	}
	var subnets []netip.Prefix
	for _, table := range g.tables {
		subnets = append(subnets, table.networks...)
	}
	if extent.StaysWithinOne(subnets) {
		return refuse(objects.ReasonNeverApplies, "packets within a Subnet need not pass the router: use the Subnet's acls")
	}
	if !c.isCentral() && p.action == "reroute" && lflow.Reads(p.match, lflow.Inport) && anyWithin(p.hops, subnets) {
		return refuse(objects.ReasonNotInZones, "inport holds only for senders on the next hop's Node: match on addresses")
	}
	if vpc != objects.DefaultVpc || p.priority > toSubnet {
		return refusal{}
	}
	const format = "at priority %d it never applies, as the built-in policies for %s go first: give it a priority above %d"
	switch {
	case extent.LeadsInto(subnets):
		return refuse(objects.ReasonNeverApplies, format, p.priority, "Subnets", toSubnet)
	case p.priority <= viaLocalHost:
		return refuse(objects.ReasonNeverApplies, format, p.priority, "Subnets and the way out", toSubnet)
	case p.priority <= toNode && extent.LeadsInto(append(c.hostNetworks(r), subnets...)):
		return refuse(objects.ReasonNeverApplies, format, p.priority, "Nodes", toNode)
	case p.priority <= toRouted && len(g.tables) == 1 && extent.LeadsInto(g.destinations()):
		return refuse(objects.ReasonNeverApplies, format, p.priority, "staticRoutes", toRouted)
	}
	return refusal{}
}

func anyWithin(ips []netip.Addr, networks []netip.Prefix) bool {
	return slices.ContainsFunc(ips, func(ip netip.Addr) bool { return isWithin(ip, networks) })
}

func (c *controller) hostNetworks(r *derive.Run) (networks []netip.Prefix) {
	for _, h := range c.everyHost.All(r, all{}) {
		for _, ip := range h.addresses {
			networks = append(networks, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return networks
}

// destinations returns those of the main table's routes.
func (g routing) destinations() (networks []netip.Prefix) {
	for _, route := range g.routes {
		if !route.BySource && route.Table == "" {
			networks = append(networks, route.To)
		}
	}
	return networks
}
