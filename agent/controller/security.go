package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// A vpcAddress is an address in a Vpc.
type vpcAddress struct {
	vpc string
	ip  netip.Addr
}

type securityTables struct {
	// unsecured holds the Subnets on which an operator has lifted port security.
	unsecured *derive.Table[string, struct{}]
	// nextHops holds the addresses that an operator's routes lead to.
	nextHops *derive.Table[vpcAddress, struct{}]
	hopsIn   *derive.Index[string, vpcAddress, struct{}]
	// hopOwners holds the namespace whose Pod last had such an address, as the Vpc's status records it.
	hopOwners *derive.Table[vpcAddress, string]
}

func (c *controller) declareNextHops() {
	c.unsecured = where(c.subnets, "unsecured Subnet", func(s *objects.Subnet) bool {
		return s.Annotations[objects.AnnotationPortSecurity] == "false"
	})
	hops := derive.NewSet[vpcAddress](c.engine, "next hop")
	derive.Each(c.vpcs, "Vpc's next hops", func(r *derive.Run, name string, v *objects.Vpc) {
		for _, route := range v.Routes() {
			hops.Add(r, vpcAddress{name, route.Via})
		}
		for _, policy := range v.Spec.PolicyRoutes {
			ips, _ := policy.NextHops("")
			for _, ip := range ips {
				hops.Add(r, vpcAddress{name, ip})
			}
		}
	})
	routes := feed.Read[*objects.ExternalRoute](c.feed, objects.KindExternalRoute)
	derive.Each(routes, "external next hops", func(r *derive.Run, _ objects.Key, route *objects.ExternalRoute) {
		for _, hop := range route.Status.Result.NextHops {
			hops.Add(r, vpcAddress{objects.DefaultVpc, hop.IP})
		}
	})
	c.nextHops = derive.Distinct(hops)
	c.hopsIn = derive.NewIndex(c.nextHops, func(hop vpcAddress, _ struct{}) (string, bool) { return hop.vpc, true })
	owners := derive.NewCollector[vpcAddress, string](c.engine, "next hop's namespace")
	derive.Each(c.vpcs, "next hops' namespaces", func(r *derive.Run, name string, v *objects.Vpc) {
		for ip, namespace := range v.Status.NextHops {
			if hop := (vpcAddress{name, ip}); c.nextHops.Has(r, hop) {
				owners.Emit(r, hop, namespace)
			}
		}
	})
	c.hopOwners = derive.Unique(owners)
}

// declareHopOwners returns what each Vpc's status is to record, so that a router's address waits for it while it restarts.
func (c *controller) declareHopOwners() *derive.Table[string, map[netip.Addr]string] {
	holders := derive.NewCollector[vpcAddress, string](c.engine, "next hop's Pod")
	derive.Each(c.holdings, "next hop's Pod", func(r *derive.Run, key objects.Key, h holding) {
		l, isInForce := c.layouts.Get(r, h.subnet)
		for _, ip := range h.ips {
			if isInForce && h.isCertain() && key.Namespace != "" && c.isNextHop(r, l.Vpc, ip) {
				holders.Emit(r, vpcAddress{l.Vpc, ip}, key.Namespace)
			}
		}
	})
	held := derive.Merge(holders, func(_ vpcAddress, all []string) (string, error) { return all[0], nil })
	return derive.Map(c.vpcs, "Vpc's next hops to record", func(r *derive.Run, name string, _ *objects.Vpc) (map[netip.Addr]string, bool) {
		owners := map[netip.Addr]string{}
		for hop := range c.hopsIn.All(r, name) {
			now, _ := held.Get(r, hop)
			before, _ := c.hopOwners.Get(r, hop)
			if owner := cmp.Or(now, before); owner != "" {
				owners[hop.ip] = owner
			} else if subnet := c.offerOf(r, hop); subnet != "" {
				const format = "any tenant may ask for its next hop %v, and would then forward: start the Pod, or bind the Subnet %s or an IPPool"
				r.Notice(format, hop.ip, subnet)
			}
		}
		return owners, len(owners) > 0
	})
}

// offerOf returns the Subnet in which any namespace could have an address, if there is one.
func (c *controller) offerOf(r *derive.Run, hop vpcAddress) string {
	use, _ := c.networks.Find(r, hop.vpc, hop.ip)
	subnet := use.Owner.Name
	l, isInForce := c.layouts.Get(r, subnet)
	if !isInForce || use.Owner.Kind != objects.KindSubnet || subnet == objects.JoinSubnet || l.Vlan != "" {
		return ""
	}
	b, _ := l.Block(hop.ip)
	pool, _ := c.reservations.Get(r, c.poolOf(r, subnet, hop.ip).name)
	isBound := c.exclusiveSubnets.Has(r, subnet) || c.exclusiveVpcs.Has(r, hop.vpc) || len(pool.namespaces) > 0
	if isBound || b.Gateway == hop.ip || c.holders.Has(r, derive.Pair[string, netip.Addr]{Left: subnet, Right: hop.ip}) {
		return ""
	}
	return subnet
}

// checkNextHop refuses an address that a route leads to, and that a Pod of another namespace has had.
func (c *controller) checkNextHop(r *derive.Run, namespace string, hop vpcAddress) refusal {
	owner, isOwned := c.hopOwners.Get(r, hop)
	if !isOwned || owner == namespace || c.trusted.Has(r, namespace) {
		return refusal{}
	}
	const format = "%v is a next hop of the Vpc %s, and is kept for the namespace %s until no route leads to it"
	return refuse(objects.ReasonNotAllowed, format, hop.ip, hop.vpc, owner)
}

func (c *controller) isNextHop(r *derive.Run, vpc string, ips ...netip.Addr) bool {
	return slices.ContainsFunc(ips, func(ip netip.Addr) bool { return c.nextHops.Has(r, vpcAddress{vpc, ip}) })
}

// secure returns the port_security of a workload's port, and adds the ACLs that go with it.
func (c *controller) secure(r *derive.Run, pod *objects.Pod, a assignment, vpc string) []string {
	if pod.Annotations[objects.AnnotationSecurityGroups] != "" {
		const why = "security groups are not implemented"
		c.guard(r, pod, a, nb.ACLDirectionFromLport, why, lflow.And(lflow.Inport.Is(pod.PortName()), lflow.IsIP))
		c.guard(r, pod, a, nb.ACLDirectionToLport, why, lflow.And(lflow.Outport.Is(pod.PortName()), lflow.IsIP))
	}
	wish := pod.Annotations[objects.AnnotationPortSecurity]
	insists := wish != "" && wish != "false"
	if c.unsecured.Has(r, a.port.Subnet) && !insists {
		return nil
	}
	if c.isNextHop(r, vpc, a.ips()...) && !insists {
		// It sends the packets of others, and still may not claim their addresses.
		own := append(inFamily(a.ips(), lflow.IPv4), netip.IPv4Unspecified())
		claimsAnother := lflow.And(lflow.Inport.Is(pod.PortName()), lflow.IsARP, lflow.Not(lflow.ARPSPA.Is(own...)))
		c.guard(r, pod, a, nb.ACLDirectionFromLport, "port security", claimsAnother)
		return []string{a.port.MAC.String()}
	}
	if wish == "false" {
		r.Notice(`%s is without effect: only its Subnet can have it "false"`, objects.AnnotationPortSecurity)
	}
	c.checkGateways(r, pod, a, vpc)
	return []string{a.station().String()}
}

func (c *controller) guard(r *derive.Run, pod *objects.Pod, a assignment, direction, rule string, match lflow.Match) {
	c.addSwitchACL(r, a.port.Subnet, pod.Key(), acl{
		direction: direction, action: nb.ACLActionDrop, tier: objects.GuardTier, priority: guardClosed, rule: rule, match: match,
	})
}

// checkGateways names a Pod whose own routes lead to another that may not forward.
func (c *controller) checkGateways(r *derive.Run, pod *objects.Pod, a assignment, vpc string) {
	routes, _ := pod.Routes()
	for _, route := range routes {
		isPod := route.Via.IsValid() && c.holders.Has(r, derive.Pair[string, netip.Addr]{Left: a.port.Subnet, Right: route.Via})
		if isPod && !c.isNextHop(r, vpc, route.Via) {
			r.Notice("its route by %v leads to a Pod that port security keeps from forwarding, as no route of the Vpc %s names it", route.Via, vpc)
		}
	}
}
