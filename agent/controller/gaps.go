package controller

import (
	"maps"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// gapTables say what the controller must not conclude from the kinds that its store cannot list.
type gapTables struct {
	// doubts holds the kinds of which there may be objects that it does not see, and whether the Northbound has rows of any.
	doubts *derive.Input[objects.Kind, bool]
	// frozen holds the kinds whose rows cannot be worked out without one of those, and so stay as they are.
	frozen *derive.Input[objects.Kind, struct{}]
	// checked is the gaps from which doubts was last made, and hasRows whether that depends on the Northbound.
	checked map[objects.Kind]objects.Gap
	hasRows bool
	// podsWait holds why no new Pod may start.
	podsWait *derive.Table[all, refusal]
}

func (c *controller) declareGaps() {
	c.doubts = derive.NewInput[objects.Kind, bool](c.engine, "kind in doubt")
	c.frozen = derive.NewInput[objects.Kind, struct{}](c.engine, "frozen kind")
	c.doubts.Describe(func(kind objects.Kind) string { return "the kind " + string(kind) })
	derive.Each(c.doubts.Table, "kind in doubt", func(r *derive.Run, kind objects.Kind, _ bool) {
		if gap, _ := c.feed.Gaps.Get(r, kind); gap.Extent == objects.Absent {
			r.Problem("what its objects made stays until it can be listed, but %s", gap.Cause)
		}
	})
	c.podsWait = derive.Map(c.once, "new Pods wait", func(r *derive.Run, _ all, _ struct{}) (refusal, bool) {
		for _, kind := range objects.Kinds() {
			gap, _ := c.feed.Gaps.Get(r, kind)
			hasRows, isInDoubt := c.doubts.Get(r, kind)
			// Policies select a Pod by the labels of its namespace, which may be new too.
			if isInDoubt && governsNewPods(kind, hasRows) || kind == objects.KindNamespace && gap.Extent == objects.Stale {
				return refuse(objects.ReasonKindUnknown, "it could start unprotected, as no %s can be read: %s", kind, gap.Cause), true
			}
		}
		return refusal{}, false
	})
	derive.Each(c.feed.Flawed.Table, "flawed object", func(r *derive.Run, _ objects.Key, flaw feed.Flaw) {
		if flaw.IsKept() {
			r.Problem("%s; its last whole version stays in force", flaw.Cause)
		} else {
			r.Problem("%s; that part is left out", flaw.Cause)
		}
	})
}

// governsNewPods holds for the kinds that restrict or bind, and for the ways out that are known to be in use.
func governsNewPods(kind objects.Kind, hasRows bool) bool {
	return kind.Restricts() || hasRows && slices.Contains(waysOut, kind)
}

var waysOut = []objects.Kind{objects.KindEgressIP, objects.KindEgressGateway, objects.KindExternalRoute}

// pullDoubts takes a kind that the server does not serve for empty only if the Northbound, which may be nil, agrees.
func (c *controller) pullDoubts(north *ovsdb.Snapshot, gaps map[objects.Kind]objects.Gap) {
	if !c.hasRows && maps.Equal(gaps, c.checked) {
		return
	}
	doubts, owners := map[objects.Kind]bool{}, ownerKinds(north)
	c.checked, c.hasRows = gaps, false
	for kind, gap := range gaps {
		if gap.Extent == objects.Unknown || gap.Extent == objects.Absent && owners[kind] {
			doubts[kind] = owners[kind]
			c.hasRows = c.hasRows || gap.Extent == objects.Absent
		}
	}
	c.doubts.Replace(doubts)
	c.frozen.Replace(frozenBy(doubts, gaps))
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
		case hasRows && slices.Contains(ranked, kind):
			for _, other := range ranked {
				frozen[other] = struct{}{}
			}
		}
	}
	return frozen
}

func (c *controller) isFrozen(kind objects.Kind) bool {
	_, isFrozen := c.frozen.Peek(kind)
	return isFrozen
}

// mayBeOwed reports whether a row of an object that exists may be unwanted only because a kind cannot be listed.
func (c *controller) mayBeOwed(row *ovsdb.Row, owner objects.Key) bool {
	switch {
	case c.doubts.Len() == 0:
		return false
	case c.isFrozen(owner.Kind):
		return true
	case row.Table().Name == nb.ACLTable.Table.Name:
		return owner.Kind == objects.KindVpc // those serve all policies
	}
	return c.doubtsAny(waysOut...) || c.doubtsAny(objects.KindVlan, objects.KindProviderNetwork, objects.KindIP)
}

// ownerKinds returns the kinds that have rules or routers in the Northbound.
func ownerKinds(north *ovsdb.Snapshot) map[objects.Kind]bool {
	kinds := map[objects.Kind]bool{}
	if north == nil {
		return kinds
	}
	for _, table := range []string{
		nb.ACLTable.Table.Name, nb.QoSTable.Name, nb.LogicalRouterPolicyTable.Name, nb.LogicalRouterTable.Table.Name,
	} {
		for row := range north.Rows(table) {
			kind, _, _ := strings.Cut(externalIDs.Of(row).Get(ownerKey), "/")
			kinds[objects.Kind(kind)] = true
		}
	}
	return kinds
}

func (c *controller) doubtsAny(kinds ...objects.Kind) bool {
	return slices.ContainsFunc(kinds, func(kind objects.Kind) bool {
		_, isInDoubt := c.doubts.Peek(kind)
		return isInDoubt
	})
}

// withoutDoubt leaves out what a patch may say only because a kind cannot be listed, and reports whether it may go at all.
func (c *controller) withoutDoubt(p objects.Patch) (objects.Patch, bool) {
	if c.doubts.Len() == 0 {
		return p, true
	}
	lacksUnderlay := c.doubtsAny(objects.KindVlan, objects.KindProviderNetwork)
	switch p.Key.Kind {
	case objects.KindIP:
		// Hosts follow these: they record ways out, and what Services may have.
		isNew := p.Put != nil && p.UID == ""
		isRecordInDoubt := lacksUnderlay || c.doubtsAny(waysOut...) || c.doubtsAny(objects.KindService, objects.KindEndpointSlice)
		return p, !c.doubtsAny(objects.KindIP) && (isNew || !isRecordInDoubt)
	case objects.KindNode:
		p.Annotations = maps.Clone(p.Annotations)
		maps.DeleteFunc(p.Annotations, func(_, value string) bool { return value == "" })
		return p, len(p.Annotations) > 0 || p.Status != nil
	case objects.KindSubnet:
		subnet, _ := c.subnets.Peek(p.Key.Name)
		isOnVlan := subnet != nil && subnet.Spec.Vlan != ""
		return p, !isOnVlan || !lacksUnderlay
	case objects.KindVpc:
		vpc, _ := c.vpcs.Peek(p.Key.Name)
		isExternal := vpc != nil && vpc.Spec.EnableExternal
		return p, !isExternal || !lacksUnderlay
	case objects.KindVlan, objects.KindProviderNetwork, objects.KindEgressGateway:
		return p, !lacksUnderlay && !c.doubtsAny(p.Key.Kind)
	}
	return p, !c.doubtsAny(p.Key.Kind) && !c.isFrozen(p.Key.Kind)
}
