package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

type gatewaySpec = status.Accepted[objects.EgressGatewaySpec]

// A replica of a VpcEgressGateway is a router on one chassis, with an end on each side.
// When that chassis fails it moves, with its addresses.
type replica struct {
	router       string
	inner, outer endpoint.GatewayPort
}

// A gatewayPath is what a VpcEgressGateway joins, and the Nodes that could hold it.
type gatewayPath struct {
	vpc          string
	inner, outer []objects.Block
	blocks       []senderNetwork
	nodes        []string
	status.Refusal
}

// A senderNetwork is senders that a policy chooses by address.
type senderNetwork struct {
	network    netip.Prefix
	translates bool
}

func (p gatewayPath) serves(f lflow.Family) bool {
	return ipam.BlockOf(p.inner, f).Gateway.IsValid() && ipam.BlockOf(p.outer, f).Gateway.IsValid()
}

func (gs *GatewaySpecs) internalSubnet(r *derive.Run, s objects.EgressGatewaySpec) string {
	usual := gs.defaultSubnets.OrZero(r, cmp.Or(s.Vpc, objects.DefaultVpc))
	return cmp.Or(s.InternalSubnet, usual)
}

// askForGatewayPorts comes before addresses are given out.
func (gs *GatewaySpecs) askForGatewayPorts() {
	gs.kind = status.Read[objects.EgressGatewaySpec, objects.EgressGatewayResult](gs.feed, objects.KindEgressGateway)
	derive.Each(gs.kind.Specs, "gateway's ends", func(r *derive.Run, _ objects.Key, a gatewaySpec) {
		for i, each := range replicasOf(a) {
			node := nth(gs.kind.LastResult(r, a.Key).Workload.Nodes, i)
			if inner := gs.internalSubnet(r, a.Spec); inner != "" {
				gs.portRequests.Add(r, each.inner, endpoint.Request{
					OwnerUID: a.UID, Router: each.router, Node: node,
					Subnet: inner, Addresses: nth(a.Spec.InternalIPs, i), Pool: a.Spec.InternalIPPool,
				})
				gs.portRequests.Add(r, each.outer, endpoint.Request{
					OwnerUID: a.UID, Router: each.router, Node: node,
					Subnet: a.Spec.ExternalSubnet, Addresses: nth(a.Spec.ExternalIPs, i), Pool: a.Spec.ExternalIPPool,
				})
			}
		}
	})
}

// nth returns nothing beyond the end of a list.
func nth(list []string, i int) string {
	if i < len(list) {
		return list[i]
	}
	return ""
}

// gatewayRequests is what each VpcEgressGateway joins.
type gatewayRequests struct {
	selected podset.Selection
	paths    *derive.Table[objects.Key, gatewayPath]
	// inVpc finds those that are in force, and choose senders by address.
	inVpc *derive.Index[string, objects.Key, gatewayPath]

	gatewaySpecs *GatewaySpecs
	layouts      *derive.Table[string, *objects.Layout]
	assignments  *address.Assignments
	podRequests  *podset.Requests
	watchlist    *hosts.Watchlist
	uplinks      *Uplinks
}

// newGatewayRequests refuses a gateway whose policies take senders that an older one's do.
func newGatewayRequests(gatewaySpecs *GatewaySpecs, layouts *derive.Table[string, *objects.Layout], assignments *address.Assignments,
	podRequests *podset.Requests, watchlist *hosts.Watchlist, uplinks *Uplinks,
) *gatewayRequests {
	e := &gatewayRequests{
		gatewaySpecs: gatewaySpecs, layouts: layouts, assignments: assignments, podRequests: podRequests, watchlist: watchlist,
		uplinks: uplinks,
	}
	e.selected = podset.SelectPods(e.podRequests, e.gatewaySpecs.kind.Specs, func(s objects.EgressGatewaySpec) (sets []objects.PodSet) {
		for _, selector := range s.Selectors {
			sets = append(sets, objects.PodSet(selector))
		}
		return sets
	})
	asked := derive.Map(e.gatewaySpecs.kind.Specs, "passage", func(r *derive.Run, key objects.Key, a gatewaySpec) (gatewayPath, bool) {
		return e.pathOf(r, key, a), true
	})
	siblings := derive.NewIndex(asked, func(_ objects.Key, p gatewayPath) (string, bool) { return p.vpc, len(p.blocks) > 0 })
	e.paths = derive.Map(asked, "passage in force", func(r *derive.Run, key objects.Key, p gatewayPath) (gatewayPath, bool) {
		own := e.gatewaySpecs.kind.Specs.OrZero(r, key)
		for _, rival := range siblings.Keys(r, p.vpc) {
			a := e.gatewaySpecs.kind.Specs.OrZero(r, rival)
			other := asked.OrZero(r, rival)
			for _, b := range other.blocks {
				if a.CompareAge(own.Seniority) < 0 && slices.ContainsFunc(p.blocks, func(mine senderNetwork) bool {
					return mine.network.Overlaps(b.network)
				}) {
					return gatewayPath{Refusal: status.Refuse(objects.ReasonConflict, "%v leads %v out already", rival, b.network)}, true
				}
			}
		}
		for _, each := range replicasOf(own) {
			p.Refusal = cmp.Or(p.Refusal, e.assignments.OfGateway(r, each.inner).Refusal, e.assignments.OfGateway(r, each.outer).Refusal)
			if p.IsRefused() {
				return gatewayPath{Refusal: p.Refusal}, true
			}
		}
		for _, node := range p.nodes {
			e.watchlist.Watch(r, hosts.Target{Node: node})
		}
		return p, true
	})
	e.inVpc = derive.NewIndex(e.paths, func(_ objects.Key, p gatewayPath) (string, bool) { return p.vpc, len(p.blocks) > 0 })
	return e
}

// GatewayOf returns a VpcEgressGateway whose policies take some of a network's senders.
func (q *Requests) GatewayOf(r *derive.Run, vpc string, network netip.Prefix) (objects.Key, bool) {
	for key, p := range q.gateways.inVpc.All(r, vpc) {
		if slices.ContainsFunc(p.blocks, func(b senderNetwork) bool { return b.network.Overlaps(network) }) {
			return key, true
		}
	}
	return objects.Key{}, false
}

func replicasOf(a gatewaySpec) (list []replica) {
	for i := range a.Spec.Count() {
		on := func(side string) endpoint.GatewayPort {
			return endpoint.GatewayPort{Namespace: a.Key.Namespace, Name: a.Key.Name, Side: fmt.Sprintf("egress%d-%s", i, side)}
		}
		list = append(list, replica{router: fmt.Sprintf("%s/egress%d", a.Key.Path(), i), inner: on("in"), outer: on("out")})
	}
	return list
}

func (e *gatewayRequests) pathOf(r *derive.Run, key objects.Key, a gatewaySpec) (p gatewayPath) {
	p.vpc = cmp.Or(a.Spec.Vpc, objects.DefaultVpc)
	inner, ok := e.layouts.Get(r, e.gatewaySpecs.internalSubnet(r, a.Spec))
	if !ok || inner.Vpc != p.vpc || !inner.IsRouted() {
		return gatewayPath{
			Refusal: status.Refuse(objects.ReasonSubnetNotFound,
				"its internalSubnet, or the default one, is not on the router of the Vpc %s", p.vpc),
		}
	}
	const spare = 3
	outer, nodes, refused := e.uplinks.Find(r, a.Spec.ExternalSubnet, key.Path(),
		a.Spec.Count()+spare, func(name string, h hosts.Host) bool { return a.Spec.Suits(name, h.Labels) })
	if outer == nil {
		return gatewayPath{Refusal: refused}
	}
	p.inner, p.outer, p.nodes = inner.Blocks, outer.Blocks, nodes
	for _, policy := range a.Spec.Policies {
		networks := policy.Blocks()
		for _, name := range policy.Subnets {
			l, ok := e.layouts.Get(r, name)
			if !ok || l.Vpc != p.vpc {
				return gatewayPath{Refusal: status.Refuse(objects.ReasonSubnetNotFound, "the Vpc %s has no Subnet %s", p.vpc, name)}
			}
			networks = append(networks, l.Networks()...)
		}
		for _, network := range networks {
			if !slices.ContainsFunc(p.blocks, func(b senderNetwork) bool {
				return b.network == network
			}) && p.serves(lflow.FamilyOf(network.Addr())) {
				p.blocks = append(p.blocks, senderNetwork{network, policy.SNAT})
			}
		}
	}
	return p
}
