package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// Hybrid says which Nodes run no kiln, beside those that have a subnet already, and what they draw theirs from.
type Hybrid struct {
	Labels map[string]string
	CIDR   netip.Prefix
}

const hybridBits = 24

// A hybrid is a Node outside OVN: what it asks for or has been given, or why it has nothing.
type hybrid struct {
	identity
	networks []netip.Prefix
	refusal
}

type hybridTables struct {
	isHybrid    *derive.Table[string, struct{}]
	everyHybrid *derive.Index[all, string, hybrid]
}

// blockSpace is the networks of one length within a larger one.
type blockSpace struct {
	within netip.Prefix
	bits   int
}

func (s blockSpace) Contains(p netip.Prefix) bool {
	return p.Bits() == s.bits && s.within.Contains(p.Addr())
}

func (s blockSpace) Next(after netip.Prefix) (netip.Prefix, bool) {
	next := s.within.Addr()
	if after.IsValid() {
		next = netipx.PrefixLastIP(after).Next()
	}
	return netip.PrefixFrom(next, s.bits), s.within.Contains(next)
}

// findHybrids comes before addresses are given out: such a Node and its Pods get none.
func (c *controller) findHybrids() {
	c.isHybrid = derive.Map(c.nodes, "Node outside OVN", func(_ *derive.Run, _ string, n *objects.Node) (struct{}, bool) {
		isLabelled := len(c.Hybrid.Labels) > 0 && objects.Selector{MatchLabels: c.Hybrid.Labels}.Matches(n.Labels)
		return struct{}{}, isLabelled || n.Origin == objects.OriginManifest || n.Annotations[objects.AnnotationHybridSubnet] != ""
	})
}

func (c *controller) declareHybridNetworks() *derive.Table[string, hybrid] {
	spaces := derive.NewInput[all, blockSpace](c.engine, "hybrid networks")
	spaces.Set(all{}, blockSpace{c.Hybrid.CIDR, max(hybridBits, c.Hybrid.CIDR.Bits())})
	grants := derive.Allocate(derive.Map(c.isHybrid, "hybrid claim", func(r *derive.Run, name string, _ struct{}) (claim derive.Claim[all, netip.Prefix], _ bool) {
		n, _ := c.nodes.Get(r, name)
		given, _ := objects.ParseCIDRBlock(n.Annotations[objects.AnnotationHybridSubnet])
		if held := append(given, n.Status.HybridNetworks...); len(held) > 0 {
			claim.Held = held[0]
		}
		return claim, len(given) == 0 || c.Hybrid.CIDR.Overlaps(given[0])
	}), spaces.Table, "hybrid network")
	asked := derive.Map(c.isHybrid, "hybrid networks", func(r *derive.Run, name string, _ struct{}) (h hybrid, _ bool) {
		n, _ := c.nodes.Get(r, name)
		h.identity = identity{n.Key(), n.Created}
		var err error
		if c.isZone() {
			h.networks = n.Status.HybridNetworks
		} else if text := n.Annotations[objects.AnnotationHybridSubnet]; text != "" {
			if h.networks, err = objects.ParseCIDRBlock(text); err != nil {
				h.refusal = refuse(objects.ReasonInvalid, "%s: %v", objects.AnnotationHybridSubnet, err)
			}
		} else if grant, _ := grants.Get(r, name); grant.Refusal == derive.Granted {
			h.networks = []netip.Prefix{grant.ID}
		} else {
			h.refusal = refuse(objects.ReasonSubnetFull, "it has no annotation %s, and hybrid-cidr has no network left", objects.AnnotationHybridSubnet)
		}
		return h, true
	})
	rivals := derive.NewIndex(asked, func(string, hybrid) (all, bool) { return all{}, true })
	return derive.Map(asked, "hybrid networks in force", func(r *derive.Run, _ string, h hybrid) (hybrid, bool) {
		overlaps := func(network netip.Prefix) bool { return slices.ContainsFunc(h.networks, network.Overlaps) }
		for _, name := range c.subnetsIn.Keys(r, objects.DefaultVpc) {
			if l, _ := c.layouts.Get(r, name); slices.ContainsFunc(l.Networks(), overlaps) {
				h.refusal = refuse(objects.ReasonOverlap, "its network overlaps the Subnet %s", name)
			}
		}
		for _, name := range rivals.Keys(r, all{}) {
			if other, _ := asked.Get(r, name); other.compare(h.identity) < 0 && slices.ContainsFunc(other.networks, overlaps) {
				h.refusal = cmp.Or(h.refusal, refuse(objects.ReasonOverlap, "its network overlaps that of the Node %s", name))
			}
		}
		if h.reason != "" {
			h.networks = nil
		}
		return h, true
	})
}

// declareHybrids leads what is for their Pods to the sender's own host, which has the tunnel.
func (c *controller) declareHybrids() {
	const set = "kiln_hybrid"
	hybrids := c.declareHybridNetworks()
	c.everyHybrid = derive.NewIndex(hybrids, func(string, hybrid) (all, bool) { return all{}, true })
	derive.Each(hybrids, "hybrid Node's status", func(r *derive.Run, name string, h hybrid) {
		c.addNetworks(r, set, defaultVpc, h.networks...)
		n, _ := c.nodes.Get(r, name)
		if err := n.CheckHybrid(); err != nil {
			h.refusal = cmp.Or(h.refusal, refuse(objects.ReasonNodeNotReady, "%v", err))
		}
		report := objects.Report{Conditions: c.conditionsOf(r, n, h.condition(objects.ConditionReady))}
		p := objects.Patch{Status: objects.NodeStatus{Report: report, HybridNetworks: h.networks}}
		if n.Origin != objects.OriginManifest && n.Annotations[objects.AnnotationHybridSubnet] == "" {
			p.Annotations = map[string]string{objects.AnnotationHybridSubnet: objects.JoinNetworks(h.networks)}
		}
		c.patch(r, n, n.Status, p)
	})
	derive.Each(c.hosts, "way to hybrid Nodes", func(r *derive.Run, name string, h host) {
		for _, hop := range h.hops {
			if to, _ := lflow.FamilyOf(hop).Dst().InSet(setFor(set, hop)); c.covers(name) && c.everyHybrid.Count(r, all{}) > 0 {
				c.addWay(r, way{objects.DefaultVpc, objects.KindNode.Named(name), toHybrid, "its tunnel to a Node outside OVN"}, lflow.And(to, lflow.IsChassisResident(h.port)), hop)
			}
		}
	})
}
