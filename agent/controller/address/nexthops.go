package address

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// A VpcAddress is an address in a Vpc.
type VpcAddress struct {
	vpc string
	ip  netip.Addr
}

// NextHops is the addresses that an operator's routes lead to.
type NextHops struct {
	// all holds the addresses that an operator's routes lead to.
	all    *derive.Table[VpcAddress, struct{}]
	hopsIn *derive.Index[string, VpcAddress, struct{}]
	// hopOwners holds the namespace whose Pod last had such an address, as the Vpc's status records it.
	hopOwners *derive.Table[VpcAddress, string]

	engine  *derive.Engine
	feed    *feed.Feed
	vpcs    *derive.Table[string, *objects.Vpc]
	trusted *derive.Table[string, struct{}]
}

func newNextHops(engine *derive.Engine, feed *feed.Feed, vpcs *derive.Table[string, *objects.Vpc], trusted *derive.Table[string, struct{}],
) *NextHops {
	n := &NextHops{engine: engine, feed: feed, vpcs: vpcs, trusted: trusted}
	n.declareNextHops()
	return n
}

func (n *NextHops) declareNextHops() {
	hops := derive.NewSet[VpcAddress](n.engine, "next hop")
	derive.Each(n.vpcs, "Vpc's next hops", func(r *derive.Run, name string, v *objects.Vpc) {
		for _, route := range v.Routes() {
			hops.Add(r, VpcAddress{name, route.Via})
		}
		for _, policy := range v.Spec.PolicyRoutes {
			ips, _ := policy.NextHops("")
			for _, ip := range ips {
				hops.Add(r, VpcAddress{name, ip})
			}
		}
	})
	routes := feed.Read[*objects.ExternalRoute](n.feed, objects.KindExternalRoute)
	derive.Each(routes, "external next hops", func(r *derive.Run, _ objects.Key, route *objects.ExternalRoute) {
		for _, hop := range route.Status.Result.NextHops {
			hops.Add(r, VpcAddress{objects.DefaultVpc, hop.IP})
		}
	})
	n.all = derive.Distinct(hops)
	n.hopsIn = derive.NewIndex(n.all, func(hop VpcAddress, _ struct{}) (string, bool) { return hop.vpc, true })
	owners := derive.NewCollector[VpcAddress, string](n.engine, "next hop's namespace")
	derive.Each(n.vpcs, "next hops' namespaces", func(r *derive.Run, name string, v *objects.Vpc) {
		for ip, namespace := range v.Status.NextHops {
			if hop := (VpcAddress{name, ip}); n.all.Has(r, hop) {
				owners.Emit(r, hop, namespace)
			}
		}
	})
	n.hopOwners = derive.Unique(owners)
}

// checkNextHop refuses an address that a route leads to, and that a Pod of another namespace has had.
func (n *NextHops) checkNextHop(r *derive.Run, namespace string, hop VpcAddress) status.Refusal {
	owner, isOwned := n.hopOwners.Get(r, hop)
	if !isOwned || owner == namespace || n.trusted.Has(r, namespace) {
		return status.Refusal{}
	}
	const format = "%v is a next hop of the Vpc %s, and is kept for the namespace %s until no route leads to it"
	return status.Refuse(objects.ReasonNotAllowed, format, hop.ip, hop.vpc, owner)
}

func (n *NextHops) isNextHop(r *derive.Run, vpc string, ips ...netip.Addr) bool {
	return slices.ContainsFunc(ips, func(ip netip.Addr) bool { return n.all.Has(r, VpcAddress{vpc, ip}) })
}

// DeclareHopOwners returns what each Vpc's status is to record, so that a router's address waits for it while it restarts.
func (t *Tenancy) DeclareHopOwners() *derive.Table[string, map[netip.Addr]string] {
	holders := derive.NewCollector[VpcAddress, string](t.engine, "next hop's Pod")
	derive.Each(t.allocations, "next hop's Pod", func(r *derive.Run, key objects.Key, h endpoint.Allocation) {
		l, isInForce := t.subnets.Layouts.Get(r, h.Subnet)
		for _, ip := range h.IPs {
			if isInForce && h.IsCertain() && key.Namespace != "" && t.nextHops.isNextHop(r, l.Vpc, ip) {
				holders.Emit(r, VpcAddress{l.Vpc, ip}, key.Namespace)
			}
		}
	})
	held := derive.Merge(holders, func(_ VpcAddress, all []string) (string, error) { return all[0], nil })
	return derive.Map(t.vpcs, "Vpc's next hops to record", func(r *derive.Run, name string, _ *objects.Vpc) (map[netip.Addr]string, bool) {
		owners := map[netip.Addr]string{}
		for hop := range t.nextHops.hopsIn.All(r, name) {
			now := held.OrZero(r, hop)
			before := t.nextHops.hopOwners.OrZero(r, hop)
			if owner := cmp.Or(now, before); owner != "" {
				owners[hop.ip] = owner
			} else if subnet := t.offerOf(r, hop); subnet != "" {
				const format = "any tenant may ask for its next hop %v, and would then forward: start the Pod, " +
					"or bind the Subnet %s or an IPPool"
				r.Notice(format, hop.ip, subnet)
			}
		}
		return owners, len(owners) > 0
	})
}

// offerOf returns the Subnet in which any namespace could have an address, if there is one.
func (t *Tenancy) offerOf(r *derive.Run, hop VpcAddress) string {
	use, _ := t.subnets.Networks.Find(r, hop.vpc, hop.ip)
	subnet := use.Owner.Name
	l, isInForce := t.subnets.Layouts.Get(r, subnet)
	if !isInForce || use.Owner.Kind != objects.KindSubnet || subnet == objects.JoinSubnet || l.Vlan != "" {
		return ""
	}
	b, _ := l.Block(hop.ip)
	pool := t.pools.Reservations.OrZero(r, t.pools.poolOf(r, subnet, hop.ip).name)
	isBound := t.exclusiveSubnets.Has(r, subnet) || t.exclusiveVpcs.Has(r, hop.vpc) || len(pool.namespaces) > 0
	if isBound || b.Gateway == hop.ip || t.pools.holders.Has(r, subnetAddress{subnet: subnet, ip: hop.ip}) {
		return ""
	}
	return subnet
}
