package egress

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/address"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
)

// replicaPlacement is the replicas of gateways that are here.
type replicaPlacement struct {
	// localReplicas holds the routers of each gateway that the site makes.
	localReplicas *derive.Table[objects.Key, []replica]

	site         site.Site
	gatewaySpecs *GatewaySpecs
	gateways     *gatewayRequests
	podMatches   match.Answers[objects.Key]
	claims       *podClaims
}

func newReplicaPlacement(site site.Site, gatewaySpecs *GatewaySpecs, gateways *gatewayRequests, podMatches match.Answers[objects.Key],
	claims *podClaims,
) *replicaPlacement {
	e := &replicaPlacement{site: site, gatewaySpecs: gatewaySpecs, gateways: gateways, podMatches: podMatches, claims: claims}
	e.localReplicas = derive.Map(e.gatewaySpecs.kind.Specs, "replicas here",
		func(r *derive.Run, key objects.Key, a gatewaySpec) (list []replica, _ bool) {
			for i, each := range replicasOf(a) {
				if nodes := e.gatewaySpecs.kind.LastResult(r, key).Workload.Nodes; e.site.CoversAll() ||
					i < len(nodes) && e.site.Covers(nodes[i]) {
					list = append(list, each)
				}
			}
			return list, len(list) > 0
		})
	match.EachMatch(e.gateways.selected, e.podMatches, "gateway's Pod", func(r *derive.Run, s podset.Selector, pod objects.Key) {
		a := e.gatewaySpecs.kind.Specs.OrZero(r, s.Owner)
		p := e.gateways.paths.OrZero(r, s.Owner)
		e.claims.claim(r, pod, p.vpc, Claim{Seniority: a.Seniority, priority: routing.ViaSelector}, e.localReplicas.Has(r, s.Owner),
			p.serves)
	})
	return e
}

// gatewayWays makes the routers of VpcEgressGateways.
type gatewayWays struct {
	site         site.Site
	routers      *owned.Routers
	switches     *owned.Switches
	gatewaySpecs *GatewaySpecs
	subnetsIn    *derive.Index[string, string, *objects.Layout]
	assignments  *address.Assignments
	hostsByName  *derive.Table[string, hosts.Host]
	routes       *routing.Routes
	statuses     *status.Writer
	gateways     *gatewayRequests
	liveness     *hosts.Liveness
	replicas     *replicaPlacement
	exits        *Exits
	bgpConfs     status.Kind[objects.BgpConfSpec, struct{}]
}

func declareGatewayWays(site site.Site, feed *feed.Feed, north *owned.Northbound, gatewaySpecs *GatewaySpecs,
	subnetsIn *derive.Index[string, string, *objects.Layout], assignments *address.Assignments,
	hostsByName *derive.Table[string, hosts.Host], routes *routing.Routes, statuses *status.Writer, gateways *gatewayRequests,
	liveness *hosts.Liveness, replicas *replicaPlacement, exits *Exits,
) {
	e := &gatewayWays{
		site: site, routers: north.Routers, switches: north.Switches, gatewaySpecs: gatewaySpecs, subnetsIn: subnetsIn,
		assignments: assignments, hostsByName: hostsByName,
		routes: routes, statuses: statuses, gateways: gateways, liveness: liveness, replicas: replicas, exits: exits,
	}
	e.readBgpConfs(feed)
	e.declare()
}

func (e *gatewayWays) declare() {
	derive.Each(e.exits.BySender, "selected Pod's NAT", func(r *derive.Run, _ Sender, x Claim) {
		if x.priority != routing.ViaSelector {
			return
		}
		replicas := e.replicas.localReplicas.OrZero(r, x.Key)
		for _, each := range replicas {
			e.routers.AddSNAT(r, x.Key, each.router, netip.PrefixFrom(x.ip, x.ip.BitLen()), e.assignments.OfGateway(r, each.outer).IPs())
		}
	})
	e.gatewaySpecs.kind.DeclareStatus(e.statuses,
		func(r *derive.Run, p *status.Report[objects.EgressGatewaySpec, objects.EgressGatewayResult]) {
			if a, ok := e.gatewaySpecs.kind.Specs.Get(r, p.Key); ok {
				p.Result, p.State = e.build(r, a)
				p.State = cmp.Or(p.State, e.checkBgpConf(r, a.Spec.BgpConf))
			}
		})
}

// place leaves a replica where it is for as long as no other Node is sounder.
func (e *gatewayWays) place(r *derive.Run, a gatewaySpec, candidates []string) []string {
	if !e.site.Decides {
		return e.gatewaySpecs.kind.LastResult(r, a.Key).Workload.Nodes
	}
	sound := e.liveness.Healthiest(r, candidates, false)
	nodes := make([]string, a.Spec.Count())
	load := map[string]int{}
	if len(sound) == 0 {
		return nil
	}
	copy(nodes, e.gatewaySpecs.kind.LastResult(r, a.Key).Workload.Nodes)
	for _, node := range nodes {
		load[node]++
	}
	for i, node := range nodes {
		// Replicas that share a Node spread again once they can.
		if least := slices.MinFunc(sound, func(x, y string) int {
			return load[x] - load[y]
		}); !slices.Contains(sound, node) || load[node] > load[least]+1 {
			nodes[i], load[node], load[least] = least, load[node]-1, load[least]+1
		}
	}
	return nodes
}

func (e *gatewayWays) build(r *derive.Run, a gatewaySpec) (result objects.EgressGatewayResult, state status.Refusal) {
	p := e.gateways.paths.OrZero(r, a.Key)
	nodes := e.place(r, a, p.nodes)
	state = p.Refusal
	if len(nodes) == 0 {
		state = cmp.Or(state, status.Refuse(objects.ReasonNoGateway,
			"it has no replica, or no Node that it may use is on the physical network of %s, "+
				"so what it leads out is dropped", a.Spec.ExternalSubnet))
	}
	result.Ready, result.Replicas, result.Workload.Nodes = !state.IsRefused(), len(nodes), nodes
	result.Phase = "Pending"
	if result.Ready {
		result.Phase = "Completed"
	}
	hops := map[string][]netip.Addr{}
	for i, each := range replicasOf(a) {
		node := nth(nodes, i)
		if e.site.Covers(node) {
			e.routers.Add(r, each.router, a.Key)
		}
		if node != "" {
			h := e.hostsByName.OrZero(r, node)
			inner := e.assignments.OfGateway(r, each.inner)
			outer := e.assignments.OfGateway(r, each.outer)
			result.InternalIPs = append(result.InternalIPs, objects.JoinAddrs(inner.IPs()))
			result.ExternalIPs = append(result.ExternalIPs, objects.JoinAddrs(outer.IPs()))
			hops[""] = append(hops[""], inner.IPs()...)
			if a.Spec.BgpConf != "" && !p.IsRefused() {
				result.Announced = append(result.Announced, p.announcedAt(node, outer.IPs())...)
			}
			if e.site.Covers(node) {
				hops[h.Port] = append(hops[h.Port], inner.IPs()...)
				e.routers.SetOption(r, each.router, "chassis", h.Chassis)
				e.addReplicaRoutes(r, a.Key, each.router, p, outer)
				e.limitReplica(r, a, each, outer)
			}
		}
	}
	lead := func(priority int64, family lflow.Family, senders lflow.Match) {
		w := routing.Way{Vpc: p.vpc, Owner: a.Key, Priority: priority, Words: "a replica"}
		router := ipam.BlockOf(p.inner, family).Gateway
		e.routes.LeadOut(r, w, router, senders, ipam.InFamily(hops[""], family)...)
		for port, own := range hops {
			w.Priority = priority + 1
			if port != "" && a.Spec.TrafficPolicy == "Local" {
				e.routes.LeadOut(r, w, router, lflow.And(senders, lflow.IsChassisResident(port)), ipam.InFamily(own, family)...)
			}
		}
	}
	for _, g := range e.exits.groupsOf.Keys(r, a.Key) {
		lead(routing.ViaSelector, g.family, g.match())
	}
	for _, b := range p.blocks {
		lead(routing.ViaBlock, lflow.FamilyOf(b.network.Addr()), owned.InNetworks(lflow.Family.Src, b.network))
	}
	return result, state
}

func (e *gatewayWays) limitReplica(r *derive.Run, a gatewaySpec, each replica, outer address.Assignment) {
	const priority, kilobitsPerMegabit = 1000, 1000
	limits := map[objects.Direction]int64{objects.Ingress: a.Spec.Bandwidth.Ingress, objects.Egress: a.Spec.Bandwidth.Egress}
	for direction, megabits := range limits {
		if rate := megabits * kilobitsPerMegabit; rate > 0 && !outer.IsRefused() && outer.Port.Subnet != "" {
			e.switches.AddLimit(r, outer.Port.Subnet, a.Key, owned.Limit{
				Bandwidth: objects.Bandwidth{Rate: rate, Burst: objects.UsualBurst(rate)}, Port: each.outer.PortName(),
				Direction: direction, Priority: priority, Rule: "spec.bandwidth",
			})
		}
	}
}

// addReplicaRoutes sends all that comes from outside to the Vpc's router, and the rest to the physical one.
func (e *gatewayWays) addReplicaRoutes(r *derive.Run, owner objects.Key, router string, p gatewayPath, outer address.Assignment) {
	for _, b := range p.blocks {
		if b.translates {
			e.routers.AddSNAT(r, owner, router, b.network, outer.IPs())
		}
	}
	back := func(network netip.Prefix) {
		if family := lflow.FamilyOf(network.Addr()); p.serves(family) && network.Bits() > 0 {
			e.routes.AddRouteOn(r, router, owner, objects.Route{To: network, Via: ipam.BlockOf(p.inner, family).Gateway})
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
		if !e.site.CoversAll() {
			back(netip.PrefixFrom(b.CIDR.Addr(), b.CIDR.Bits()+1))
			back(netip.PrefixFrom(netipx.PrefixLastIP(b.CIDR), b.CIDR.Bits()+1).Masked())
		}
	}
	for _, b := range p.outer {
		e.routes.AddRouteOn(r, router, owner, objects.Route{To: netip.PrefixFrom(b.Gateway, 0).Masked(), Via: b.Outer()})
	}
}
