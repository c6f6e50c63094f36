package routing

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// mostCompared bounds the policyRoutes that are compared with each other.
const mostCompared = 200

// FindDeadPolicies names a Vpc's first policyRoute that no packet can meet. It only reports: the rows stay.
func (rs *Routes) FindDeadPolicies() *derive.Table[string, status.Refusal] {
	return derive.Map(rs.ByVpc, "dead policyRoute", func(r *derive.Run, vpc string, g Routing) (status.Refusal, bool) {
		var extents []lflow.Extent
		for _, p := range g.policies {
			extents = append(extents, lflow.ExtentOf(p.match))
		}
		for i, p := range g.policies {
			fault := rs.checkPolicyRoute(r, vpc, g, p, extents[i])
			for j, other := range g.policies[:min(len(g.policies), mostCompared)] {
				differs := other.action != p.action || !slices.Equal(other.hops, p.hops)
				if !fault.IsRefused() && differs && other.priority > p.priority && extents[i].IsWithin(extents[j]) {
					fault = status.Refuse(objects.ReasonNeverApplies, "it never applies, as %s takes all its packets first", other.field)
				}
			}
			if fault.IsRefused() {
				return fault.At(p.field), true
			}
		}
		return status.Refusal{}, false
	})
}

func (rs *Routes) checkPolicyRoute(r *derive.Run, vpc string, g Routing, p PolicyRoute, extent lflow.Extent) status.Refusal {
	if extent.IsEmpty() {
		return status.Refuse(objects.ReasonNeverApplies, "no packet can meet its match")
	}
	// What goes before an allow lets the packet pass as well.
	if p.action == "allow" {
		return status.Refusal{}
	}
	var subnets []netip.Prefix
	for _, table := range g.tables {
		subnets = append(subnets, table.networks...)
	}
	if extent.StaysWithinOne(subnets) {
		return status.Refuse(objects.ReasonNeverApplies, "packets within a Subnet need not pass the router: use the Subnet's acls")
	}
	if rs.site.IsSplit() && p.action == "reroute" && lflow.Reads(p.match, lflow.Inport) && ipam.AnyWithin(p.hops, subnets) {
		return status.Refuse(objects.ReasonNotInZones, "inport holds only for senders on the next hop's Node: match on addresses")
	}
	if vpc != objects.DefaultVpc || p.priority > ToSubnet {
		return status.Refusal{}
	}
	const format = "at priority %d it never applies, as the built-in policies for %s go first: give it a priority above %d"
	switch {
	case extent.LeadsInto(subnets):
		return status.Refuse(objects.ReasonNeverApplies, format, p.priority, "Subnets", ToSubnet)
	case p.priority <= ViaLocalHost:
		return status.Refuse(objects.ReasonNeverApplies, format, p.priority, "Subnets and the way out", ToSubnet)
	case p.priority <= ToNode && extent.LeadsInto(append(rs.hostNetworks(r), subnets...)):
		return status.Refuse(objects.ReasonNeverApplies, format, p.priority, "Nodes", ToNode)
	case p.priority <= ToRouted && len(g.tables) == 1 && extent.LeadsInto(g.destinations()):
		return status.Refuse(objects.ReasonNeverApplies, format, p.priority, "staticRoutes", ToRouted)
	}
	return status.Refusal{}
}

func (rs *Routes) hostNetworks(r *derive.Run) (networks []netip.Prefix) {
	for _, h := range rs.everyHost.All(r, rows.Only{}) {
		for _, ip := range h.Destinations() {
			networks = append(networks, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return networks
}

// destinations returns those of the main table's routes.
func (g Routing) destinations() (networks []netip.Prefix) {
	for _, route := range g.Routes {
		if !route.BySource && route.Table == "" {
			networks = append(networks, route.To)
		}
	}
	return networks
}
