package nat

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

type gatewaySpec = status.Accepted[objects.NATGatewaySpec]

// A gateway is a router with a port in its Vpc, and one on a physical network that OVN moves when its chassis fails.
type gateway struct {
	gatewaySpec
	inner, outer *objects.Layout
	lan          []netip.Addr
	nodes        []string
	// senders are those that it leads out without a route of the Vpc.
	senders []netip.Prefix
	// Refusal is why it passes nothing, and flaw what is left out of one that does.
	status.Refusal
	flaw status.Refusal
}

func routerOf(gateway string) string { return "vpc-nat-gw/" + gateway }

func portsOf(gateway string) (lan, wan endpoint.GatewayPort) {
	const namespace = "vpc-nat-gw"
	return endpoint.GatewayPort{Namespace: namespace, Name: gateway, Side: "lan"},
		endpoint.GatewayPort{Namespace: namespace, Name: gateway, Side: "wan"}
}

func (q *Requests) askForGatewayPorts(ports *endpoint.Requests) {
	q.gateways = status.Read[objects.NATGatewaySpec, objects.NATGatewayResult](q.feed, objects.KindNATGateway)
	derive.Each(q.gateways.Specs, "NAT gateway's ends", func(r *derive.Run, key objects.Key, a gatewaySpec) {
		if q.site.IsSplit() {
			return
		}
		lan, wan := portsOf(key.Name)
		router := routerOf(key.Name)
		ports.Add(r, lan, endpoint.Request{OwnerUID: a.UID, Router: router, Subnet: a.Spec.Subnet, Addresses: a.Spec.LanIP})
		ports.Add(r, wan, endpoint.Request{OwnerUID: a.UID, Router: router, Subnet: a.Spec.ExternalSubnet()})
	})
}

func (t *Translations) declareGateways(physical *egress.Uplinks) {
	gateways := derive.Map(t.gateways.Specs, "NAT gateway", func(r *derive.Run, key objects.Key, a gatewaySpec) (gateway, bool) {
		g := gateway{gatewaySpec: a}
		if t.site.IsSplit() {
			g.Refusal = notInZones
			return g, true
		}
		t.North.Routers.Add(r, routerOf(key.Name), key)
		g.Refusal = t.findSides(r, physical, &g)
		_, wan := portsOf(key.Name)
		t.guard(r, key, wan, addressSetsOf(key.Name), !g.IsRefused())
		uplink := egress.Uplink{Vpc: a.Spec.Vpc, Refusal: g.Refusal}
		t.wantedUplinks.Emit(r, egress.UplinkKey{Router: routerOf(key.Name), Subnet: a.Spec.ExternalSubnet()}, uplink)
		if !g.IsRefused() {
			t.North.Routers.AddGatewayChassis(r, wan.RouterPortOn(routerOf(key.Name)), key, t.Hosts.GatewayNodes(r, g.nodes...))
			g.flaw = t.addRoutes(r, g)
		}
		var lost status.Refusal
		g.senders, lost = t.sendersOf(r, a.Spec)
		g.flaw = cmp.Or(g.flaw, lost)
		return g, true
	})
	t.leading = derive.NewIndex(gateways, func(_ objects.Key, g gateway) (string, bool) { return g.Spec.Vpc, len(g.senders) > 0 })
	addresses := derive.NewIndex(t.asked, func(_ objects.Key, a objects.PublicAddress) (string, bool) { return a.Gateway, a.Gateway != "" })
	t.gateways.DeclareStatus(t.Statuses, func(r *derive.Run, p *status.Report[objects.NATGatewaySpec, objects.NATGatewayResult]) {
		p.InUse = new(addresses.Count(r, p.Key.Name) > 0)
		g, isValid := gateways.Get(r, p.Key)
		if !isValid {
			return
		}
		p.State = cmp.Or(g.Refusal, g.flaw, t.leadOut(r, g), t.limitGateway(r, g))
		p.Result = objects.NATGatewayResult{Ready: !g.IsRefused(), LanIP: objects.JoinAddrs(g.lan)}
		p.Result.Workload.Nodes = g.nodes
		p.Result.Policy = g.Spec.Policy
		if g.Spec.Speaker.Enabled && !g.IsRefused() {
			p.Result.Announced = t.announcedBy(r, g, addresses)
		}
	})
}

// announcedBy returns those of a gateway's addresses that are annotated for BGP.
func (t *Translations) announcedBy(r *derive.Run, g gateway, addresses *derive.Index[string, objects.Key, objects.PublicAddress],
) (routes []objects.Announced) {
	_, wan := portsOf(g.Key.Name)
	own := t.Addresses.Assignments.OfGateway(r, wan)
	for key, asked := range addresses.All(r, g.Key.Name) {
		given := t.Addresses.Assignments.ByEndpoint.OrZero(r, key)
		if !asked.IsAnnounced || given.IsRefused() || given.Port.Subnet != own.Port.Subnet {
			continue
		}
		for _, network := range singles(given.IPs()) {
			if hop := ipam.OfFamily(own.IPs(), network.Addr().Is4()); hop.IsValid() {
				routes = append(routes, objects.Announced{Network: network, NextHop: hop})
			}
		}
	}
	return routes
}

func (t *Translations) findSides(r *derive.Run, physical *egress.Uplinks, g *gateway) (refused status.Refusal) {
	const mostNodes = 5
	selector := g.Spec.Nodes()
	suits := func(_ string, h hosts.Host) bool { return selector.Matches(h.Labels) }
	g.outer, g.nodes, refused = physical.Find(r, g.Spec.ExternalSubnet(), g.Key.Name, mostNodes, suits)
	inner, exists := t.Subnets.Layouts.Get(r, g.Spec.Subnet)
	if !exists || inner.Vpc != g.Spec.Vpc || !inner.IsRouted() {
		return status.Refuse(objects.ReasonSubnetNotFound, "the router of the Vpc %s has no Subnet %s", g.Spec.Vpc, g.Spec.Subnet)
	}
	g.inner = inner
	if refused.IsRefused() {
		return refused
	}
	for _, network := range inner.Networks() {
		if slices.ContainsFunc(g.outer.Networks(), network.Overlaps) {
			return status.Refuse(objects.ReasonOverlap, "its two Subnets overlap in %v", network)
		}
	}
	lan, wan := portsOf(g.Key.Name)
	near := t.Addresses.Assignments.OfGateway(r, lan)
	if !near.IsRefused() {
		g.lan = near.IPs()
	}
	return cmp.Or(near.At("spec.lanIp"), t.Addresses.Assignments.OfGateway(r, wan).At("spec.externalSubnets"))
}

// addressSetsOf names the pair that has a gateway's public addresses.
func addressSetsOf(gateway string) string { return owned.NameFor("kiln_public_", gateway) }

// guard passes only a router's public addresses at its port, as other Vpcs share the physical network. A closed one passes nothing.
func (t *Translations) guard(r *derive.Run, owner objects.Key, wan endpoint.GatewayPort, sets string, isOpen bool) {
	far, exists := t.Addresses.Assignments.ByEndpoint.Get(r, wan.Key())
	if !exists || far.IsRefused() {
		return
	}
	t.North.Groups.AddNetworks(r, sets, owner)
	for _, ip := range far.IPs() {
		t.North.Groups.AddToSet(r, owned.SetFor(sets, ip), ip.String())
	}
	add := func(direction string, port lflow.PortField, publicEnd func(lflow.Family) lflow.IPField) {
		acl := owned.ACL{
			Direction: direction, Action: nb.ACLActionDrop, Tier: objects.GuardTier, Priority: owned.GuardFirst,
			Rule: "no rule translates it", Match: lflow.And(port.Is(wan.PortName()), lflow.IsIP),
		}
		t.North.Switches.AddACL(r, far.Port.Subnet, owner, acl)
		if isOpen {
			acl.Action, acl.Priority, acl.Rule = nb.ACLActionPass, owned.GuardExempt, ""
			acl.Match = lflow.And(acl.Match, owned.InSets(publicEnd, sets))
			t.North.Switches.AddACL(r, far.Port.Subnet, owner, acl)
		}
	}
	add(nb.ACLDirectionFromLport, lflow.Inport, lflow.Family.Src)
	add(nb.ACLDirectionToLport, lflow.Outport, lflow.Family.Dst)
}

// addRoutes sends what is for the Vpc to its router, and the rest to the physical one, unless the gateway has its own route.
func (t *Translations) addRoutes(r *derive.Run, g gateway) (flaw status.Refusal) {
	routed := map[netip.Prefix]bool{}
	add := func(route objects.Route) {
		routed[route.To] = true
		t.Routes.AddRouteOn(r, routerOf(g.Key.Name), g.Key, route)
	}
	vpcRouter := func(to netip.Prefix) netip.Addr {
		return ipam.BlockOf(g.inner.Blocks, lflow.FamilyOf(to.Addr())).Gateway
	}
	for i, route := range g.Spec.OwnRoutes() {
		route.Via = cmp.Or(route.Via, vpcRouter(route.To))
		if ipam.IsWithin(route.Via, slices.Concat(g.inner.Networks(), g.outer.Networks())) {
			add(route)
		} else {
			astray := status.Refuse(objects.ReasonBadNextHop, "it is left out, as its next hop is on neither of the gateway's Subnets")
			flaw = cmp.Or(flaw, astray.At(fmt.Sprintf("spec.routes[%d]", i)))
		}
	}
	for name, l := range t.Subnets.InVpc.All(r, g.Spec.Vpc) {
		for _, network := range l.Networks() {
			isOwn := name == g.Spec.Subnet || slices.ContainsFunc(g.outer.Networks(), network.Overlaps)
			if via := vpcRouter(network); l.IsRouted() && via.IsValid() && !isOwn && !routed[network] {
				add(objects.Route{To: network, Via: via})
			}
		}
	}
	for _, b := range g.outer.Blocks {
		if everywhere := netip.PrefixFrom(b.Gateway, 0).Masked(); !routed[everywhere] {
			add(objects.Route{To: everywhere, Via: b.Outer()})
		}
	}
	return flaw
}

func (t *Translations) sendersOf(r *derive.Run, spec objects.NATGatewaySpec) (senders []netip.Prefix, flaw status.Refusal) {
	if spec.Vpc == objects.DefaultVpc && len(spec.InternalSubnets)+len(spec.InternalCIDRs) > 0 {
		return nil, status.Refuse(objects.ReasonNotAllowed,
			"internalSubnets and internalCIDRs are left out, as the default Vpc's Pods need their hosts: use a VpcEgressGateway")
	}
	senders = spec.Senders()
	for _, name := range spec.InternalSubnets {
		if l, exists := t.Subnets.Layouts.Get(r, name); exists && l.Vpc == spec.Vpc {
			senders = append(senders, l.Networks()...)
		} else {
			flaw = status.Refuse(objects.ReasonSubnetNotFound, "the Vpc %s has no Subnet %s", spec.Vpc, name).At("spec.internalSubnets")
		}
	}
	return senders, flaw
}

// leadOut leaves out the senders that an older gateway has. While the gateway is refused, its senders have no way out.
func (t *Translations) leadOut(r *derive.Run, g gateway) (flaw status.Refusal) {
	if len(g.senders) == 0 || g.inner == nil {
		return flaw
	}
	senders := slices.Clone(g.senders)
	for key, rival := range t.leading.All(r, g.Spec.Vpc) {
		isTaken := func(own netip.Prefix) bool { return slices.ContainsFunc(rival.senders, own.Overlaps) }
		if at := slices.IndexFunc(senders, isTaken); at >= 0 && rival.CompareAge(g.Seniority) < 0 {
			flaw = status.Refuse(objects.ReasonConflict, "the %v leads %v out already", key, senders[at])
			senders = slices.DeleteFunc(senders, isTaken)
		}
	}
	way := routing.Way{Vpc: g.Spec.Vpc, Owner: g.Key, Priority: routing.ViaNATGateway, Words: "its router"}
	for _, b := range g.inner.Blocks {
		family := lflow.FamilyOf(b.Gateway)
		own := slices.DeleteFunc(slices.Clone(senders), func(p netip.Prefix) bool { return lflow.FamilyOf(p.Addr()) != family })
		if len(own) > 0 {
			t.Routes.LeadOut(r, way, b.Gateway, owned.InNetworks(lflow.Family.Src, own...), ipam.InFamily(g.lan, family)...)
		}
	}
	return flaw
}
