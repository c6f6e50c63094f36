package nat

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/egress"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// checkWayOut names what keeps a rule that is in force from carrying packets.
func (t *Translations) checkWayOut(r *derive.Run, u rule) (fault status.Refusal) {
	for _, network := range u.given.Inner {
		fault = cmp.Or(fault, t.checkTarget(r, u, network))
		if u.given.Gateway == "" {
			fault = cmp.Or(fault, t.checkRivals(r, u, network))
		}
	}
	return fault
}

// checkTarget follows the routes to an inner network, and back.
func (t *Translations) checkTarget(r *derive.Run, u rule, network netip.Prefix) status.Refusal {
	vpc := u.given.Vpc
	routes := t.Routes.ByVpc.OrZero(r, vpc).Routes
	use, isInside := t.Subnets.Networks.Find(r, vpc, network.Addr())
	l, isInForce := t.Subnets.Layouts.Get(r, use.Owner.Name)
	if !isInside || !isInForce || use.Owner.Kind != objects.KindSubnet {
		leadsThere := func(route objects.Route) bool {
			return !route.BySource && route.To.Bits() > 0 && route.To.Overlaps(network)
		}
		if t.coversASubnet(r, vpc, network) || slices.ContainsFunc(routes, leadsThere) || t.hasOwnRoute(r, u, network) {
			return status.Refusal{}
		}
		return status.Refuse(objects.ReasonNeverApplies, "no Subnet or route of the Vpc %s leads to %v", vpc, network)
	}
	subnet := use.Owner.Name
	spec := t.Subnets.Specs.OrZero(r, subnet)
	if b, _ := l.Block(network.Addr()); network.IsSingleIP() && b.Gateway == network.Addr() {
		return status.Refuse(objects.ReasonNeverApplies, "%v is the gateway of the Subnet %s", b.Gateway, subnet)
	}
	if vip, isVip := t.Addresses.Vips.At(r, subnet, network.Addr()); isVip && vip.Spec.Type == objects.ForBalancer && network.IsSingleIP() {
		return status.Refuse(objects.ReasonNeverApplies,
			"the %v is a balancer's, which a router does not reach: use a RouterLBRule", vip.Key)
	}
	if spec.Private && len(spec.AllowSubnets)+len(spec.ACLs) == 0 && (!spec.NATOutgoing || u.Type != objects.SourceOnly) {
		return status.Refuse(objects.ReasonNeverApplies,
			"the Subnet %s is private: it needs natOutgoing to dial out, and allowSubnets to be reached", subnet)
	}
	if u.given.Gateway != "" || vpc == objects.DefaultVpc || t.isRoutedOut(r, u, network, spec, routes) {
		return status.Refusal{}
	}
	return status.Refuse(objects.ReasonNeverApplies, "the Vpc routes nothing from %v out by the Subnet %s: add a policySrc route",
		network, u.at.Subnet)
}

func (t *Translations) coversASubnet(r *derive.Run, vpc string, network netip.Prefix) bool {
	for _, l := range t.Subnets.InVpc.All(r, vpc) {
		if slices.ContainsFunc(l.Networks(), network.Overlaps) {
			return true
		}
	}
	return false
}

func (t *Translations) hasOwnRoute(r *derive.Run, u rule, network netip.Prefix) bool {
	g := t.gateways.Specs.OrZero(r, objects.KindNATGateway.Named(u.given.Gateway))
	return slices.ContainsFunc(g.Spec.OwnRoutes(), func(route objects.Route) bool { return route.To.Overlaps(network) })
}

// isRoutedOut gives the benefit of the doubt to any route or policy of the operator's that leads to the external Subnet.
func (t *Translations) isRoutedOut(r *derive.Run, u rule, network netip.Prefix, spec objects.SubnetSpec, routes []objects.Route) bool {
	v := t.Vpcs.Must(r, u.given.Vpc)
	outside := t.Subnets.Layouts.Must(r, u.at.Subnet).Networks()
	everywhere := netip.PrefixFrom(network.Addr(), 0).Masked()
	hasOwnDefault := false
	for _, route := range routes {
		if route.Table == spec.RouteTable && ipam.IsWithin(route.Via, outside) {
			return true
		}
		hasOwnDefault = hasOwnDefault || route.Table == spec.RouteTable && route.To == everywhere
	}
	// The operator's own default route may lead to a firewall that passes the packets on.
	isFirst := slices.Index(v.Externals(), u.at.Subnet) == 0
	return hasOwnDefault || len(v.Spec.PolicyRoutes) > 0 || isFirst && (spec.RouteTable == "" || spec.NATOutgoing)
}

// checkRivals names an object that takes the senders of a rule away from their Vpc's own port.
func (t *Translations) checkRivals(r *derive.Run, u rule, network netip.Prefix) status.Refusal {
	rival, isTaken := t.Exits.GatewayOf(r, u.given.Vpc, network)
	if won, isClaimed := t.claims.Get(r, egress.Sender{Pod: u.pod, Family: lflow.FamilyOf(network.Addr())}); isClaimed {
		rival, isTaken = won.Key, true
	}
	for key, g := range t.leading.All(r, u.given.Vpc) {
		if slices.ContainsFunc(g.senders, network.Overlaps) {
			rival, isTaken = key, true
		}
	}
	if isTaken {
		return status.Refuse(objects.ReasonConflict, "the %v leads %v out, past this rule", rival, network)
	}
	return status.Refusal{}
}
