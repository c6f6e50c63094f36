package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// A Sender is a Pod in one IP family.
type Sender struct {
	Pod    objects.Key
	Family lflow.Family
}

// A Claim is an object's claim on a sender. With a node, it leads to that host.
type Claim struct {
	status.Seniority
	priority int64
	node     string
	ip       netip.Addr
}

// A senderGroup is the senders that share a router's policy.
type senderGroup struct {
	owner  objects.Key
	node   string
	family lflow.Family
}

func (g senderGroup) set() string {
	const spelling = "controller.crowd{owner:objects.Key{Kind:%q, Namespace:%q, Name:%q}, node:%q, family:%#x}"
	return owned.HashName("kiln_exit_", fmt.Sprintf(spelling, g.owner.Kind, g.owner.Namespace, g.owner.Name, g.node, uint8(g.family)))
}

func (g senderGroup) match() lflow.Match {
	match, _ := g.family.Src().InSet(g.set())
	return match
}

// podClaims takes the Pods that objects want to lead out.
type podClaims struct {
	bySender *derive.Collector[Sender, Claim]

	engine *derive.Engine
	site   site.Site
	ports  *address.Ports
}

func newPodClaims(engine *derive.Engine, site site.Site, ports *address.Ports) *podClaims {
	c := &podClaims{engine: engine, site: site, ports: ports}
	c.bySender = derive.NewCollector[Sender, Claim](c.engine, "claim on a Pod")
	return c
}

// claim takes the addresses of a Pod in a Vpc, in the IP families that an object serves.
// A Pod that the site does not cover counts only if the way out is here.
func (c *podClaims) claim(r *derive.Run, pod objects.Key, vpc string, e Claim, isHere bool, serves func(lflow.Family) bool) {
	m, hasPort := c.ports.FirstMemberOf(r, pod)
	if !hasPort || m.Vpc != vpc || !m.IsRouted || !isHere && !c.site.Covers(m.Node) {
		return
	}
	for _, ip := range m.IPs {
		if family := lflow.FamilyOf(ip); serves(family) {
			e.ip = ip
			c.bySender.Emit(r, Sender{Pod: pod, Family: family}, e)
		}
	}
}

// Exits is the claim that has won each Pod.
type Exits struct {
	// BySender holds the claim that has won each sender, and groupsOf finds those that have senders.
	BySender     *derive.Table[Sender, Claim]
	senderGroups *derive.Table[senderGroup, struct{}]
	groupsOf     *derive.Index[objects.Key, senderGroup, struct{}]

	engine *derive.Engine
	groups *owned.Groups
	claims *podClaims
}

// newExits gives each sender to one object, in the transaction that makes its port.
func newExits(engine *derive.Engine, groups *owned.Groups, claims *podClaims) *Exits {
	x := &Exits{engine: engine, groups: groups, claims: claims}
	x.BySender = derive.Merge(x.claims.bySender, func(_ Sender, all []Claim) (Claim, error) {
		return slices.MinFunc(all, func(a, b Claim) int {
			return cmp.Or(cmp.Compare(b.priority, a.priority), a.CompareAge(b.Seniority))
		}), nil
	})
	crowds := derive.NewSet[senderGroup](x.engine, "crowd")
	derive.Each(x.BySender, "crowd", func(r *derive.Run, s Sender, e Claim) {
		g := senderGroup{owner: e.Key, node: e.node, family: s.Family}
		crowds.Add(r, g)
		x.groups.AddAddresses(r, g.set(), e.Key, e.ip.String())
	})
	x.senderGroups = derive.Distinct(crowds)
	x.groupsOf = derive.NewIndex(x.senderGroups, func(g senderGroup, _ struct{}) (objects.Key, bool) { return g.owner, true })
	return x
}
