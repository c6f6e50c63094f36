package routing

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/transit"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// A VpcFamily is one IP family of a Vpc.
type VpcFamily struct {
	Vpc    string
	Family lflow.Family
}

// This is the order of precedence for a packet at a Vpc's router: the first that applies decides.
// The numbers are priorities of the router's policies, beside which a Vpc's policyRoutes stand.
// An EgressFirewall and the policies come before all of it, as they judge the packet on its switch.
const (
	closedRouter     = 32767
	FromOtherCluster = 31100

	ToEntrance = 31050
	ToSubnet   = 31000
	ToNode     = 30000
	ToHybrid   = 29700
	ToRouted   = 29600
	ToUnderlay = 29550
	fromHost   = 29500

	ViaEgressIP      = 29300
	ViaNorthGateway  = 29250 // of a Pod
	ViaExternalRoute = 29200
	ViaSelector      = 29150 // of a VpcEgressGateway
	ViaBlock         = 29100 // likewise
	ViaPublicAddress = 29060 // in the default Vpc
	ViaNATGateway    = 29050
	ViaGateway       = 29001 // of the Subnet
	ViaLocalHost     = 29000
	nowhere          = 0
)

// A Way is one object's way out of a Vpc.
type Way struct {
	Vpc      string
	Owner    objects.Key
	Priority int64
	// words follow "leaves by" in a trace.
	Words string
}

// OutsideSets names a pair of address sets.
func OutsideSets(vpc string) string { return owned.NameFor("kiln_outside_", vpc) }

func outsideOf(vpc string, family lflow.Family) lflow.Match {
	match, _ := family.Dst().InSet(OutsideSets(vpc) + lflow.Pick(family, "_ip4", "_ip6"))
	return match
}

// LeadToPolicies gives a custom Vpc default routes to its own router, as a packet meets the policies only if it has a route.
func (rs *Routes) LeadToPolicies(r *derive.Run, key VpcFamily, router netip.Addr, hasExternal bool) {
	vpc, family := key.Vpc, key.Family
	g, exists := rs.ByVpc.Get(r, vpc)
	if !exists {
		return
	}
	everywhere := netip.PrefixFrom(router, 0).Masked()
	rs.AddDefaultRoutes(r, vpc, router, func(t RouteTable) bool { return !hasExternal || t.Name != "" && !t.HasNAT })
	// What no policy takes is lost at the router anyway. A drop only names the cause, so it must be in nobody's way.
	hasOtherWay := func(route objects.Route) bool { return route.BySource || route.To == everywhere }
	isAsLow := func(p PolicyRoute) bool { return p.priority == nowhere }
	if !hasExternal && !slices.ContainsFunc(g.Routes, hasOtherWay) && !slices.ContainsFunc(g.policies, isAsLow) {
		rs.AddWay(r, Way{Vpc: vpc, Owner: objects.KindVpc.Named(vpc), Priority: nowhere}, outsideOf(vpc, family))
	}
}

// LeadTo sends what is for one address to a next hop, by every route table and ahead of all ways out.
func (rs *Routes) LeadTo(r *derive.Run, vpc string, owner objects.Key, to, hop netip.Addr) {
	for _, table := range rs.ByVpc.OrZero(r, vpc).tables {
		rs.AddRouteOn(r, vpc, owner, objects.Route{To: netip.PrefixFrom(to, to.BitLen()), Via: hop, Table: table.Name})
	}
	rs.AddPolicy(r, vpc, owner, ToRouted, lflow.FamilyOf(to).Dst().Is(to), "allow")
}

// LeadOut sends to next hops what some senders have for the outside, or without any drops it.
// The address is one that the Vpc's router has in their IP family.
func (rs *Routes) LeadOut(r *derive.Run, w Way, router netip.Addr, senders lflow.Match, hops ...netip.Addr) {
	if family := lflow.FamilyOf(router); w.Vpc != objects.DefaultVpc {
		rs.Leading.Emit(r, VpcFamily{Vpc: w.Vpc, Family: family}, router)
		senders = lflow.And(senders, outsideOf(w.Vpc, family))
	}
	rs.AddWay(r, w, senders, hops...)
}

func (rs *Routes) AddWay(r *derive.Run, w Way, senders lflow.Match, hops ...netip.Addr) {
	action, words := "reroute", objects.LeadsOut+w.Words
	if len(hops) == 0 {
		action, words = "drop", "it has no way out"
	}
	rs.AddPolicyFor(r, w.Vpc, w.Owner, words, w.Priority, senders, action, hops...)
	// What another zone has sent here must not be shared out again.
	if own := slices.DeleteFunc(slices.Clone(hops), func(hop netip.Addr) bool {
		return rs.paths.Toward(r, w.Vpc, hop) != hop
	}); len(own) > 0 && len(own) < len(hops) {
		rs.AddPolicyFor(r, w.Vpc, w.Owner, words, w.Priority+2, lflow.And(transit.FromTransit(w.Vpc), senders), action, own...)
	}
}
