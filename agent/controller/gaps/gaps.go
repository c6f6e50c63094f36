// Package gaps keeps the controller from taking a kind that cannot be listed for one without objects.
package gaps

import (
	"maps"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Gaps say what the controller must not conclude from the kinds that its store cannot list.
type Gaps struct {
	// InDoubt holds the kinds of which there may be objects that it does not see, and whether the Northbound has rows of any.
	InDoubt *derive.Input[objects.Kind, bool]
	// Frozen holds the kinds whose rows cannot be worked out without one of those, and so stay as they are.
	Frozen *derive.Input[objects.Kind, struct{}]
	// checked is the gaps from which InDoubt was last made.
	checked map[objects.Kind]objects.Gap
	// evidence has one row of each absent kind that is in doubt. While those stay, no round searches the Northbound.
	evidence []*ovsdb.Row
	// PodsWait holds why no new Pod may start.
	PodsWait *derive.Table[rows.Only, status.Refusal]

	engine        *derive.Engine
	feed          *feed.Feed
	vpcs          *derive.Table[string, *objects.Vpc]
	subnetObjects *derive.Table[string, *objects.Subnet]
}

// New follows the gaps of a feed. Pull must come before each round.
func New(engine *derive.Engine, feed *feed.Feed, vpcs *derive.Table[string, *objects.Vpc],
	subnetObjects *derive.Table[string, *objects.Subnet],
) *Gaps {
	g := &Gaps{engine: engine, feed: feed, vpcs: vpcs, subnetObjects: subnetObjects}
	g.declareGaps()
	return g
}

func (g *Gaps) declareGaps() {
	g.InDoubt = derive.NewInput[objects.Kind, bool](g.engine, "kind in doubt")
	g.Frozen = derive.NewInput[objects.Kind, struct{}](g.engine, "frozen kind")
	g.InDoubt.Describe(func(kind objects.Kind) string { return "the kind " + string(kind) })
	derive.Each(g.InDoubt.Table, "kind in doubt", func(r *derive.Run, kind objects.Kind, _ bool) {
		if gap := g.feed.Gaps.OrZero(r, kind); gap.Extent == objects.Absent {
			r.Problem("what its objects made stays until it can be listed, but %s", gap.Cause)
		}
	})
	g.PodsWait = derive.Map(rows.Once(g.engine), "new Pods wait", func(r *derive.Run, _ rows.Only, _ struct{}) (status.Refusal, bool) {
		for _, kind := range objects.Kinds() {
			gap := g.feed.Gaps.OrZero(r, kind)
			hasRows, isInDoubt := g.InDoubt.Get(r, kind)
			// Policies select a Pod by the labels of its namespace, which may be new too.
			if isInDoubt && governsNewPods(kind, hasRows) || kind == objects.KindNamespace && gap.Extent == objects.Stale {
				return status.Refuse(objects.ReasonKindUnknown, "it could start unprotected, as no %s can be read: %s", kind,
					gap.Cause), true
			}
		}
		return status.Refusal{}, false
	})
	derive.Each(g.feed.Flawed.Table, "flawed object", func(r *derive.Run, _ objects.Key, flaw feed.Flaw) {
		if flaw.IsKept() {
			r.Problem("%s; its last whole version stays in force", flaw.Cause)
		} else {
			r.Problem("%s; that part is left out", flaw.Cause)
		}
	})
}

// governsNewPods holds for the kinds that restrict or bind, and for some that are known to be in use.
func governsNewPods(kind objects.Kind, hasRows bool) bool {
	return kind.Restricts() || hasRows && (slices.Contains(waysOut, kind) || slices.Contains(protecting, kind))
}

var (
	// translating are the kinds of which rules cannot be worked out without the others.
	translating = []objects.Kind{
		objects.KindOvnEip, objects.KindOvnFip, objects.KindOvnSnatRule, objects.KindOvnDnatRule, objects.KindNATGateway,
		objects.KindIptablesEIP, objects.KindIptablesFIPRule, objects.KindIptablesSnatRule, objects.KindIptablesDnatRule,
		objects.KindRouterLBRule,
	}
	// protecting are the kinds that close ports, or hold addresses which a new Pod must not get.
	protecting = []objects.Kind{objects.KindSecurityGroup, objects.KindVip, objects.KindMachine}
	waysOut    = append([]objects.Kind{objects.KindEgressIP, objects.KindEgressGateway, objects.KindExternalRoute}, translating...)
)

// Pull takes a kind that the server does not serve for empty only if the Northbound, which may be nil, agrees.
func (g *Gaps) Pull(north *ovsdb.Snapshot, gaps map[objects.Kind]objects.Gap) {
	isGone := func(row *ovsdb.Row) bool { return north == nil || north.Row(row.Table().Name, row.UUID()) != row }
	if maps.Equal(gaps, g.checked) && !slices.ContainsFunc(g.evidence, isGone) {
		return
	}
	doubts := map[objects.Kind]bool{}
	owners := ownerKinds(north)
	g.checked = gaps
	g.evidence = nil
	for kind, gap := range gaps {
		row, hasRows := owners[kind]
		switch {
		case gap.Extent == objects.Unknown:
			doubts[kind] = hasRows
		case gap.Extent == objects.Absent && hasRows:
			doubts[kind] = true
			g.evidence = append(g.evidence, row)
		}
	}
	g.InDoubt.Replace(doubts)
	g.Frozen.Replace(frozenBy(doubts, gaps))
}

// ranked are the kinds that share their tiers' priorities, so that none can be placed without the others.
var ranked = []objects.Kind{objects.KindAdminPolicy, objects.KindBaselinePolicy, objects.KindClusterPolicy}

func frozenBy(doubts map[objects.Kind]bool, gaps map[objects.Kind]objects.Gap) map[objects.Kind]struct{} {
	frozen := map[objects.Kind]struct{}{}
	for kind, hasRows := range doubts {
		switch {
		case gaps[kind].WasListed:
		case kind == objects.KindEndpointSlice:
			frozen[objects.KindService] = struct{}{}
			frozen[objects.KindVpcDNS] = struct{}{}
		case kind == objects.KindService || kind == objects.KindConfigMap:
			frozen[objects.KindVpcDNS] = struct{}{}
		case hasRows && slices.Contains(ranked, kind):
			for _, other := range ranked {
				frozen[other] = struct{}{}
			}
		}
	}
	return frozen
}

func (g *Gaps) isFrozen(kind objects.Kind) bool {
	_, isFrozen := g.Frozen.Peek(kind)
	return isFrozen
}

// MayBeOwed reports whether a row of an object that exists may be unwanted only because a kind cannot be listed.
func (g *Gaps) MayBeOwed(row *ovsdb.Row, owner objects.Key) bool {
	switch {
	case g.InDoubt.Len() == 0:
		return false
	case g.isFrozen(owner.Kind):
		return true
	case row.Table().Name == nb.ACLTable.Table.Name:
		return owner.Kind == objects.KindVpc // those serve all policies
	}
	return g.DoubtsAny(waysOut...) || g.DoubtsAny(objects.KindVlan, objects.KindProviderNetwork, objects.KindIP)
}

// ownerKinds returns one row of each kind that has any in the Northbound.
func ownerKinds(north *ovsdb.Snapshot) map[objects.Kind]*ovsdb.Row {
	kinds := map[objects.Kind]*ovsdb.Row{}
	if north == nil {
		return kinds
	}
	for _, table := range north.Schema().Tables {
		if table.Column(string(owned.ExternalIDs)) == nil {
			continue
		}
		for row := range north.Rows(table.Name) {
			kinds[owned.OwnerOf(row).Kind] = row
		}
	}
	return kinds
}

func (g *Gaps) DoubtsAny(kinds ...objects.Kind) bool {
	return slices.ContainsFunc(kinds, func(kind objects.Kind) bool {
		_, isInDoubt := g.InDoubt.Peek(kind)
		return isInDoubt
	})
}

// Trim leaves out what a patch may say only because a kind cannot be listed, and reports whether it may go at all.
func (g *Gaps) Trim(p objects.Patch) (objects.Patch, bool) {
	if g.InDoubt.Len() == 0 {
		return p, true
	}
	lacksUnderlay := g.DoubtsAny(objects.KindVlan, objects.KindProviderNetwork)
	switch p.Key.Kind {
	case objects.KindIP:
		// Hosts follow these: they record ways out, and what Services may have.
		isNew := p.Put != nil && p.UID == ""
		isRecordInDoubt := lacksUnderlay || g.DoubtsAny(waysOut...) || g.DoubtsAny(objects.KindService, objects.KindEndpointSlice)
		return p, !g.DoubtsAny(objects.KindIP) && (isNew || !isRecordInDoubt)
	case objects.KindNode:
		p.Annotations = maps.Clone(p.Annotations)
		maps.DeleteFunc(p.Annotations, func(_, value string) bool { return value == "" })
		return p, len(p.Annotations) > 0 || p.Status != nil
	case objects.KindSubnet:
		subnet, _ := g.subnetObjects.Peek(p.Key.Name)
		isOnVlan := subnet != nil && subnet.Spec.Vlan != ""
		return p, !isOnVlan || !lacksUnderlay
	case objects.KindVpc:
		vpc, _ := g.vpcs.Peek(p.Key.Name)
		isExternal := vpc != nil && vpc.Spec.EnableExternal
		return p, !isExternal || !lacksUnderlay
	case objects.KindVlan, objects.KindProviderNetwork, objects.KindEgressGateway:
		return p, !lacksUnderlay && !g.DoubtsAny(p.Key.Kind)
	}
	if slices.Contains(translating, p.Key.Kind) {
		return p, !lacksUnderlay && !g.DoubtsAny(translating...) && !g.DoubtsAny(objects.KindIP)
	}
	return p, !g.DoubtsAny(p.Key.Kind) && !g.isFrozen(p.Key.Kind)
}
