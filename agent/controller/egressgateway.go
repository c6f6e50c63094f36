package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

type gatewaySpec = accepted[objects.EgressGatewaySpec]

// A replica of a VpcEgressGateway is a router on one chassis, with an end on each side.
// When that chassis fails it moves, with its addresses.
type replica struct {
	router       string
	inner, outer end
}

func replicasOf(a gatewaySpec) (list []replica) {
	for i := range a.spec.Count() {
		on := func(side string) end { return end{a.key.Namespace, a.key.Name, fmt.Sprintf("egress%d-%s", i, side)} }
		list = append(list, replica{fmt.Sprintf("%s/egress%d", a.key.Path(), i), on("in"), on("out")})
	}
	return list
}

// A passage is what a VpcEgressGateway joins, and the Nodes that could hold it.
type passage struct {
	vpc          string
	inner, outer []objects.Block
	blocks       []block
	nodes        []string
	refusal
}

// A block is senders that a policy chooses by address.
type block struct {
	network    netip.Prefix
	translates bool
}

func (p passage) serves(f lflow.Family) bool {
	return blockOf(p.inner, f).Gateway.IsValid() && blockOf(p.outer, f).Gateway.IsValid()
}

func blockOf(blocks []objects.Block, f lflow.Family) objects.Block {
	if at := slices.IndexFunc(blocks, func(b objects.Block) bool { return lflow.FamilyOf(b.Gateway) == f }); at >= 0 {
		return blocks[at]
	}
	return objects.Block{}
}

type egressGateways struct {
	*controller
	custom[objects.EgressGatewaySpec, objects.EgressGatewayResult]
	selected selection
	passages *derive.Table[objects.Key, passage]
}

func (c *controller) internalSubnet(r *derive.Run, s objects.EgressGatewaySpec) string {
	usual, _ := c.defaultSubnets.Get(r, cmp.Or(s.Vpc, objects.DefaultVpc))
	return cmp.Or(s.InternalSubnet, usual)
}

// askForGatewayEnds comes before addresses are given out.
func (c *controller) askForGatewayEnds() *egressGateways {
	e := &egressGateways{controller: c, custom: readCustom[objects.EgressGatewaySpec, objects.EgressGatewayResult](c.feed, objects.KindEgressGateway)}
	derive.Each(e.specs, "gateway's ends", func(r *derive.Run, _ objects.Key, a gatewaySpec) {
		for i, each := range replicasOf(a) {
			nth := func(list []string) string { return append(slices.Clone(list), "")[min(i, len(list))] }
			node := nth(e.last(r, a.key).Workload.Nodes)
			if inner := c.internalSubnet(r, a.spec); inner != "" {
				c.addEnd(r, each.inner, a.uid, each.router, node, request{inner, nth(a.spec.InternalIPs), a.spec.InternalIPPool})
				c.addEnd(r, each.outer, a.uid, each.router, node, request{a.spec.ExternalSubnet, nth(a.spec.ExternalIPs), a.spec.ExternalIPPool})
			}
		}
	})
	return e
}

// physical returns the layout of a Subnet that is to be on a physical network, and up to so many Nodes that are on that.
// Which those are follows from the seed, so that gateways spread.
func (c *controller) physical(r *derive.Run, subnet, seed string, most int, suits func(string, host) bool) (l *objects.Layout, nodes []string, _ refusal) {
	l, ok := c.layouts.Get(r, subnet)
	if !ok {
		return nil, nil, refuse(objects.ReasonSubnetNotFound, "no Subnet %s is in force", subnet)
	}
	wire, ok := c.wireOf(r, l)
	if !ok {
		return nil, nil, refuse(objects.ReasonSubnetInvalid, "the Subnet %s is on no physical network: it needs a vlan", subnet)
	}
	c.borrowed.Add(r, subnet)
	for _, name := range c.everyHost.Keys(r, all{}) {
		if h, _ := c.hosts.Get(r, name); h.reaches(wire.Network) && h.chassis != "" && suits(name, h) {
			nodes = append(nodes, name)
		}
	}
	if len(nodes) == 0 {
		return l, nil, refuse(objects.ReasonNoGateway, "no Node that it may use is on the ProviderNetwork %s", wire.Network)
	}
	slices.SortFunc(nodes, func(a, b string) int { return cmp.Compare(macOf(seed+a).Uint64(), macOf(seed+b).Uint64()) })
	return l, nodes[:min(most, len(nodes))], refusal{}
}

func (e *egressGateways) passageOf(r *derive.Run, key objects.Key, a gatewaySpec) (p passage) {
	p.vpc = cmp.Or(a.spec.Vpc, objects.DefaultVpc)
	inner, ok := e.layouts.Get(r, e.internalSubnet(r, a.spec))
	if !ok || inner.Vpc != p.vpc || !inner.IsRouted() {
		return passage{refusal: refuse(objects.ReasonSubnetNotFound, "its internalSubnet, or the default one, is not on the router of the Vpc %s", p.vpc)}
	}
	const spare = 3
	outer, nodes, refused := e.physical(r, a.spec.ExternalSubnet, key.Path(), a.spec.Count()+spare, func(name string, h host) bool { return a.spec.Suits(name, h.labels) })
	if outer == nil {
		return passage{refusal: refused}
	}
	p.inner, p.outer, p.nodes = inner.Blocks, outer.Blocks, nodes
	for _, policy := range a.spec.Policies {
		networks := policy.Blocks()
		for _, name := range policy.Subnets {
			l, ok := e.layouts.Get(r, name)
			if !ok || l.Vpc != p.vpc {
				return passage{refusal: refuse(objects.ReasonSubnetNotFound, "the Vpc %s has no Subnet %s", p.vpc, name)}
			}
			networks = append(networks, l.Networks()...)
		}
		for _, network := range networks {
			if !slices.ContainsFunc(p.blocks, func(b block) bool { return b.network == network }) && p.serves(lflow.FamilyOf(network.Addr())) {
				p.blocks = append(p.blocks, block{network, policy.SNAT})
			}
		}
	}
	return p
}

// open refuses a gateway whose policies take senders that an older one's do.
func (e *egressGateways) open() {
	e.selected = selectPods(e.controller, e.specs, func(s objects.EgressGatewaySpec) (sets []objects.PodSet) {
		for _, selector := range s.Selectors {
			sets = append(sets, objects.PodSet(selector))
		}
		return sets
	})
	asked := derive.Map(e.specs, "passage", func(r *derive.Run, key objects.Key, a gatewaySpec) (passage, bool) {
		return e.passageOf(r, key, a), true
	})
	siblings := derive.NewIndex(asked, func(_ objects.Key, p passage) (string, bool) { return p.vpc, len(p.blocks) > 0 })
	e.passages = derive.Map(asked, "passage in force", func(r *derive.Run, key objects.Key, p passage) (passage, bool) {
		own, _ := e.specs.Get(r, key)
		for _, rival := range siblings.Keys(r, p.vpc) {
			a, _ := e.specs.Get(r, rival)
			other, _ := asked.Get(r, rival)
			for _, b := range other.blocks {
				if a.compare(own.identity) < 0 && slices.ContainsFunc(p.blocks, func(mine block) bool { return mine.network.Overlaps(b.network) }) {
					return passage{refusal: refuse(objects.ReasonConflict, "%v leads %v out already", rival, b.network)}, true
				}
			}
		}
		for _, each := range replicasOf(own) {
			if p.refusal = cmp.Or(p.refusal, e.assignmentOf(r, each.inner).refusal, e.assignmentOf(r, each.outer).refusal); p.reason != "" {
				return passage{refusal: p.refusal}, true
			}
		}
		for _, node := range p.nodes {
			e.targets.Emit(r, all{}, target{node: node})
		}
		return p, true
	})
}

// claimPods returns what is left to declare once each Pod has its exit.
func (e *egressGateways) claimPods() (finish func()) {
	// here holds the routers of each gateway that this controller makes.
	here := derive.Map(e.specs, "replicas here", func(r *derive.Run, key objects.Key, a gatewaySpec) (list []replica, _ bool) {
		for i, each := range replicasOf(a) {
			if nodes := e.last(r, key).Workload.Nodes; !e.isZone() || i < len(nodes) && e.covers(nodes[i]) {
				list = append(list, each)
			}
		}
		return list, len(list) > 0
	})
	eachMatch(e.selected, e.podMatches, "gateway's Pod", func(r *derive.Run, s selector, pod objects.Key) {
		a, _ := e.specs.Get(r, s.owner)
		p, _ := e.passages.Get(r, s.owner)
		e.claim(r, pod, p.vpc, exit{identity: a.identity, priority: viaSelector}, here.Has(r, s.owner), p.serves)
	})
	return func() {
		derive.Each(e.exits, "selected Pod's NAT", func(r *derive.Run, _ sender, x exit) {
			if x.priority != viaSelector {
				return
			}
			replicas, _ := here.Get(r, x.key)
			for _, each := range replicas {
				e.addSNAT(r, x.key, each.router, netip.PrefixFrom(x.ip, x.ip.BitLen()), e.assignmentOf(r, each.outer))
			}
		})
		e.custom.declareStatus(e.controller, func(r *derive.Run, p *report[objects.EgressGatewaySpec, objects.EgressGatewayResult]) {
			if a, ok := e.specs.Get(r, p.key); ok {
				p.Result, p.state = e.build(r, a)
			}
		})
	}
}

// place leaves a replica where it is for as long as no other Node is sounder.
func (e *egressGateways) place(r *derive.Run, a gatewaySpec, candidates []string) []string {
	if e.isZone() {
		return e.last(r, a.key).Workload.Nodes
	}
	sound, nodes, load := e.soundest(r, candidates, false), make([]string, a.spec.Count()), map[string]int{}
	if len(sound) == 0 {
		return nil
	}
	copy(nodes, e.last(r, a.key).Workload.Nodes)
	for _, node := range nodes {
		load[node]++
	}
	for i, node := range nodes {
		// Replicas that share a Node spread again once they can.
		if least := slices.MinFunc(sound, func(x, y string) int { return load[x] - load[y] }); !slices.Contains(sound, node) || load[node] > load[least]+1 {
			nodes[i], load[node], load[least] = least, load[node]-1, load[least]+1
		}
	}
	return nodes
}

func (e *egressGateways) build(r *derive.Run, a gatewaySpec) (result objects.EgressGatewayResult, state refusal) {
	p, _ := e.passages.Get(r, a.key)
	nodes := e.place(r, a, p.nodes)
	if state = p.refusal; len(nodes) == 0 {
		state = cmp.Or(state, refuse(objects.ReasonNoGateway, "it has no replica, or no Node that it may use is on the physical network of %s, so what it leads out is dropped", a.spec.ExternalSubnet))
	}
	result.Ready, result.Replicas, result.Workload.Nodes = state.reason == "", len(nodes), nodes
	result.Phase = map[bool]string{true: "Completed", false: "Pending"}[result.Ready]
	hops := map[string][]netip.Addr{}
	for i, each := range replicasOf(a) {
		node := append(slices.Clone(nodes), "")[min(i, len(nodes))]
		if e.covers(node) {
			e.routers.Want(r, each.router, nb.LogicalRouterTable.Name.Is(each.router), externalIDs.Is(ownedBy(a.key)))
		}
		if node != "" {
			h, _ := e.hosts.Get(r, node)
			inner, outer := e.assignmentOf(r, each.inner), e.assignmentOf(r, each.outer)
			result.InternalIPs, result.ExternalIPs = append(result.InternalIPs, objects.JoinAddrs(inner.ips())), append(result.ExternalIPs, objects.JoinAddrs(outer.ips()))
			if hops[""] = append(hops[""], inner.ips()...); e.covers(node) {
				hops[h.port] = append(hops[h.port], inner.ips()...)
				e.routerOptions.Set(r, e.routers.Ref(r, each.router), "chassis", h.chassis)
				e.addReplicaRoutes(r, a.key, each.router, p, outer)
			}
		}
	}
	lead := func(priority int64, family lflow.Family, senders lflow.Match) {
		w, router := way{p.vpc, a.key, priority, "a replica"}, blockOf(p.inner, family).Gateway
		e.leadOut(r, w, router, senders, inFamily(hops[""], family)...)
		for port, own := range hops {
			if w.priority = priority + 1; port != "" && a.spec.TrafficPolicy == "Local" {
				e.leadOut(r, w, router, lflow.And(senders, lflow.IsChassisResident(port)), inFamily(own, family)...)
			}
		}
	}
	for _, g := range e.crowds.Keys(r, a.key) {
		lead(viaSelector, g.family, g.match())
	}
	for _, b := range p.blocks {
		lead(viaBlock, lflow.FamilyOf(b.network.Addr()), inNetworks(lflow.Family.Src, b.network))
	}
	return result, state
}

// addReplicaRoutes sends all that comes from outside to the Vpc's router, and the rest to the physical one.
func (e *egressGateways) addReplicaRoutes(r *derive.Run, owner objects.Key, router string, p passage, outer assignment) {
	for _, b := range p.blocks {
		if b.translates {
			e.addSNAT(r, owner, router, b.network, outer)
		}
	}
	back := func(network netip.Prefix) {
		if family := lflow.FamilyOf(network.Addr()); p.serves(family) && network.Bits() > 0 {
			e.addRouteOn(r, router, owner, objects.Route{To: network, Via: blockOf(p.inner, family).Gateway})
		}
	}
	for _, l := range e.subnetsIn.All(r, p.vpc) {
		for _, network := range l.Networks() {
			if l.IsRouted() {
				back(network)
			}
		}
	}
	for _, b := range p.blocks {
		back(b.network)
	}
	// Pods of other zones are no neighbours, so each half of their network gets a route that beats the whole.
	for _, b := range p.inner {
		if e.isZone() {
			back(netip.PrefixFrom(b.CIDR.Addr(), b.CIDR.Bits()+1))
			back(netip.PrefixFrom(netipx.PrefixLastIP(b.CIDR), b.CIDR.Bits()+1).Masked())
		}
	}
	for _, b := range p.outer {
		e.addRouteOn(r, router, owner, objects.Route{To: netip.PrefixFrom(b.Gateway, 0).Masked(), Via: b.Outer()})
	}
}
