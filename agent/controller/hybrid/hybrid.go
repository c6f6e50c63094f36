// Package hybrid gives networks to the Nodes that run no kiln, such as those of Windows.
package hybrid

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// Settings says which Nodes run no kiln, beside those that have a subnet already, and what they draw theirs from.
type Settings struct {
	Labels map[string]string
	CIDR   netip.Prefix
}

const hybridBits = 24

// A Node is a Node outside OVN: what it asks for or has been given, or why it has nothing.
type Node struct {
	status.Seniority
	Networks []netip.Prefix
	status.Refusal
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

// FindNodes returns the Nodes that run no kiln. Those and their Pods get no addresses.
func FindNodes(nodes *derive.Table[string, *objects.Node], settings Settings) *derive.Table[string, struct{}] {
	return derive.Map(nodes, "Node outside OVN", func(_ *derive.Run, _ string, n *objects.Node) (struct{}, bool) {
		isLabelled := len(settings.Labels) > 0 && objects.Selector{MatchLabels: settings.Labels}.Matches(n.Labels)
		return struct{}{}, isLabelled || n.Origin == objects.OriginManifest || n.Annotations[objects.AnnotationHybridSubnet] != ""
	})
}

// Networks is those of the Nodes outside OVN.
type Networks struct {
	All *derive.Index[rows.Only, string, Node]

	engine         *derive.Engine
	site           site.Site
	hybridSettings Settings
	nodes          *derive.Table[string, *objects.Node]
	isHybrid       *derive.Table[string, struct{}]
	groups         *owned.Groups
	subnets        *network.Subnets
	statuses       *status.Writer
}

// NewNetworks gives each such Node its networks, and writes its status.
func NewNetworks(engine *derive.Engine, site site.Site, hybridSettings Settings, nodes *derive.Table[string, *objects.Node],
	isHybrid *derive.Table[string, struct{}], groups *owned.Groups, subnets *network.Subnets, statuses *status.Writer,
) *Networks {
	hn := &Networks{
		engine: engine, site: site, hybridSettings: hybridSettings, nodes: nodes, isHybrid: isHybrid, groups: groups, subnets: subnets,
		statuses: statuses,
	}
	hybrids := hn.declareHybridNetworks()
	hn.All = derive.NewIndex(hybrids, func(string, Node) (rows.Only, bool) { return rows.Only{}, true })
	derive.Each(hybrids, "hybrid Node's status", func(r *derive.Run, name string, h Node) {
		hn.groups.AddNetworks(r, SetName, owned.DefaultVpc, h.Networks...)
		n := hn.nodes.Must(r, name)
		if err := n.CheckHybrid(); err != nil {
			h.Refusal = cmp.Or(h.Refusal, status.Refuse(objects.ReasonNodeNotReady, "%v", err))
		}
		report := objects.Report{Conditions: hn.statuses.ConditionsOf(r, n, h.Condition(objects.ConditionReady))}
		p := objects.Patch{Status: objects.NodeStatus{Report: report, HybridNetworks: h.Networks}}
		if n.Origin != objects.OriginManifest && n.Annotations[objects.AnnotationHybridSubnet] == "" {
			p.Annotations = map[string]string{objects.AnnotationHybridSubnet: objects.JoinNetworks(h.Networks)}
		}
		hn.statuses.Patch(r, n, n.Status, p)
	})
	return hn
}

func (hn *Networks) declareHybridNetworks() *derive.Table[string, Node] {
	spaces := derive.NewInput[rows.Only, blockSpace](hn.engine, "hybrid networks")
	spaces.Set(rows.Only{}, blockSpace{hn.hybridSettings.CIDR, max(hybridBits, hn.hybridSettings.CIDR.Bits())})
	grants := derive.Allocate(derive.Map(hn.isHybrid, "hybrid claim",
		func(r *derive.Run, name string, _ struct{}) (claim derive.Claim[rows.Only, netip.Prefix], _ bool) {
			n := hn.nodes.Must(r, name)
			given, _ := objects.ParseCIDRBlock(n.Annotations[objects.AnnotationHybridSubnet])
			if held := append(given, n.Status.HybridNetworks...); len(held) > 0 {
				claim.Held = held[0]
			}
			return claim, len(given) == 0 || hn.hybridSettings.CIDR.Overlaps(given[0])
		}), spaces.Table, "hybrid network")
	asked := derive.Map(hn.isHybrid, "hybrid networks", func(r *derive.Run, name string, _ struct{}) (h Node, _ bool) {
		n := hn.nodes.Must(r, name)
		h.Seniority = status.Seniority{Key: n.Key(), Created: n.Created}
		var err error
		if !hn.site.Decides {
			h.Networks = n.Status.HybridNetworks
		} else if text := n.Annotations[objects.AnnotationHybridSubnet]; text != "" {
			if h.Networks, err = objects.ParseCIDRBlock(text); err != nil {
				h.Refusal = status.Refuse(objects.ReasonInvalid, "%s: %v", objects.AnnotationHybridSubnet, err)
			}
		} else if grant, _ := grants.Get(r, name); grant.Refusal == derive.Granted {
			h.Networks = []netip.Prefix{grant.ID}
		} else {
			h.Refusal = status.Refuse(objects.ReasonSubnetFull, "it has no annotation %s, and hybrid-cidr has no network left",
				objects.AnnotationHybridSubnet)
		}
		return h, true
	})
	rivals := derive.NewIndex(asked, func(string, Node) (rows.Only, bool) { return rows.Only{}, true })
	return derive.Map(asked, "hybrid networks in force", func(r *derive.Run, _ string, h Node) (Node, bool) {
		overlaps := func(network netip.Prefix) bool { return slices.ContainsFunc(h.Networks, network.Overlaps) }
		for _, name := range hn.subnets.InVpc.Keys(r, objects.DefaultVpc) {
			if l := hn.subnets.Layouts.Must(r, name); slices.ContainsFunc(l.Networks(), overlaps) {
				h.Refusal = status.Refuse(objects.ReasonOverlap, "its network overlaps the Subnet %s", name)
			}
		}
		for _, name := range rivals.Keys(r, rows.Only{}) {
			if other := asked.OrZero(r, name); other.CompareAge(h.Seniority) < 0 && slices.ContainsFunc(other.Networks, overlaps) {
				h.Refusal = cmp.Or(h.Refusal, status.Refuse(objects.ReasonOverlap, "its network overlaps that of the Node %s", name))
			}
		}
		if h.IsRefused() {
			h.Networks = nil
		}
		return h, true
	})
}

// SetName names the pair of address sets that has their networks.
const SetName = "kiln_hybrid"
