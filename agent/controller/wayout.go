package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// This is the order of precedence for a packet at a Vpc's router: the first that applies decides.
// The numbers are priorities of the router's policies, beside which a Vpc's policyRoutes stand.
// An EgressFirewall and the policies come before all of it, as they judge the packet on its switch.
const (
	closedRouter     = 32767
	fromOtherCluster = 31100

	toEntrance = 31050
	toSubnet   = 31000
	toNode     = 30000
	toHybrid   = 29700
	toRouted   = 29600
	toUnderlay = 29550
	fromHost   = 29500

	viaEgressIP      = 29300
	viaExternalRoute = 29200
	viaSelector      = 29150 // of a VpcEgressGateway
	viaBlock         = 29100 // likewise
	viaGateway       = 29001 // of the Subnet
	viaLocalHost     = 29000
	nowhere          = 0
)

// A way is one object's way out of a Vpc.
type way struct {
	vpc      string
	owner    objects.Key
	priority int64
	// words follow "leaves by" in a trace.
	words string
}

// A sender is a Pod in one IP family.
type sender struct {
	pod    objects.Key
	family lflow.Family
}

// An exit is an object's claim on a sender. With a node, it leads to that host.
type exit struct {
	identity
	priority int64
	node     string
	ip       netip.Addr
}

// A crowd is the senders that share a router's policy.
type crowd struct {
	owner  objects.Key
	node   string
	family lflow.Family
}

func (g crowd) set() string {
	const spelling = "controller.crowd{owner:objects.Key{Kind:%q, Namespace:%q, Name:%q}, node:%q, family:%#x}"
	return hashName("kiln_exit_", fmt.Sprintf(spelling, g.owner.Kind, g.owner.Namespace, g.owner.Name, g.node, uint8(g.family)))
}

func (g crowd) match() lflow.Match {
	match, _ := g.family.Src().InSet(g.set())
	return match
}

type wayOutTables struct {
	claims *derive.Collector[sender, exit]
	// exits holds the claim that has won each sender, and crowds finds those that have senders.
	exits   *derive.Table[sender, exit]
	crowded *derive.Table[crowd, struct{}]
	crowds  *derive.Index[objects.Key, crowd, struct{}]
	// leading takes, for each custom Vpc and IP family that has a way out, addresses of its router.
	leading *derive.Collector[derive.Pair[string, lflow.Family], netip.Addr]
}

// claim takes the addresses of a Pod in a Vpc, in the IP families that an object serves.
// A zone needs another's Pod only if the way out is here.
func (c *controller) claim(r *derive.Run, pod objects.Key, vpc string, e exit, isHere bool, serves func(lflow.Family) bool) {
	for _, m := range first(c.membersOf(r, pod)) {
		for _, e.ip = range m.ips {
			if family := lflow.FamilyOf(e.ip); m.vpc == vpc && m.isRouted && (isHere || c.covers(m.node)) && serves(family) {
				c.claims.Emit(r, sender{pod, family}, e)
			}
		}
	}
}

func first[T any](list []T) []T { return list[:min(1, len(list))] }

// declareExits gives each sender to one object, in the transaction that makes its port.
func (c *controller) declareExits() {
	c.exits = derive.Merge(c.claims, func(_ sender, all []exit) (exit, error) {
		return slices.MinFunc(all, func(a, b exit) int { return cmp.Or(cmp.Compare(b.priority, a.priority), a.compare(b.identity)) }), nil
	})
	crowds := derive.NewSet[crowd](c.engine, "crowd")
	derive.Each(c.exits, "crowd", func(r *derive.Run, s sender, e exit) {
		g := crowd{e.key, e.node, s.family}
		crowds.Add(r, g)
		c.addAddresses(r, g.set(), e.key, e.ip.String())
	})
	c.crowded = derive.Distinct(crowds)
	c.crowds = derive.NewIndex(c.crowded, func(g crowd, _ struct{}) (objects.Key, bool) { return g.owner, true })
}

// leadOut sends to next hops what some senders have for the outside, or without any drops it.
// The address is one that the Vpc's router has in their IP family.
func (c *controller) leadOut(r *derive.Run, w way, router netip.Addr, senders lflow.Match, hops ...netip.Addr) {
	if family := lflow.FamilyOf(router); w.vpc != objects.DefaultVpc {
		c.leading.Emit(r, derive.Pair[string, lflow.Family]{Left: w.vpc, Right: family}, router)
		senders = lflow.And(senders, outsideOf(w.vpc, family))
	}
	c.addWay(r, w, senders, hops...)
}

func (c *controller) addWay(r *derive.Run, w way, senders lflow.Match, hops ...netip.Addr) {
	action, words := "reroute", objects.LeadsOut+w.words
	if len(hops) == 0 {
		action, words = "drop", "it has no way out"
	}
	c.addPolicyFor(r, w.vpc, w.owner, words, w.priority, senders, action, hops...)
	// What another zone has sent here must not be shared out again.
	if own := slices.DeleteFunc(slices.Clone(hops), func(hop netip.Addr) bool { return c.toward(r, w.vpc, hop) != hop }); len(own) > 0 && len(own) < len(hops) {
		c.addPolicyFor(r, w.vpc, w.owner, words, w.priority+2, lflow.And(fromTransit(w.vpc), senders), action, own...)
	}
}

func textsOf[T interface{ String() string }](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.String())
	}
	return texts
}
