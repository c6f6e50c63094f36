package controller

import (
	"maps"
	"net/netip"
	"strings"
	"time"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A keeper leaves in the Northbound what an earlier controller made of objects that this one cannot read.
type keeper struct {
	*controller
	// lost holds the objects that cannot be decoded, and of which no valid spec is known.
	lost *derive.Table[objects.Key, struct{}]
}

func (c *controller) declareKeeper() {
	lost := derive.NewSet[objects.Key](c.engine, "lost object")
	findLost(lost, c.vpcs)
	findLost(lost, c.subnets)
	findLost(lost, c.services)
	findLost(lost, c.policyObjects)
	derive.Each(c.feed.Flawed.Table, "lost client", func(r *derive.Run, key objects.Key, flaw feed.Flaw) {
		if key.Kind == objects.KindPod && !flaw.IsKept() {
			lost.Add(r, key)
		}
	})
	c.sink.Keep(keeper{c, derive.Distinct(lost)})
}

func findLost[K comparable, T objects.Object](lost derive.Set[objects.Key], table *derive.Table[K, T]) {
	derive.Each(table, "lost object", func(r *derive.Run, _ K, o T) {
		if len(o.Metadata().Flaws) > 0 {
			lost.Add(r, o.Key())
		}
	})
}

// IsInDoubt implements rows.Keeper.
func (k keeper) IsInDoubt() bool { return k.lost.Len()+k.feed.Unreadable.Len()+k.doubts.Len() > 0 }

func (k keeper) isLost(key objects.Key) bool {
	_, isUndecodable := k.lost.Peek(key)
	_, isUnreadable := k.feed.Unreadable.Peek(key)
	return isUndecodable || isUnreadable
}

// Keeps implements rows.Keeper.
func (k keeper) Keeps(row *ovsdb.Row) bool {
	ids := externalIDs.Of(row)
	kind, path, _ := strings.Cut(ids.Get(ownerKey), "/")
	owner := objects.Kind(kind).At(path)
	switch {
	case k.isLost(owner), k.doubtsAny(owner.Kind):
		return true
	case owner.Kind.New() != nil && k.snapshot.Get(owner) == nil:
		return false
	}
	// Groups and sets are shared, and do nothing unless a row that stays names them.
	isShared := row.Table().Name == nb.PortGroupTable.Table.Name || row.Table().Name == nb.AddressSetTable.Table.Name
	isOnLostSubnet := k.isLost(objects.KindSubnet.Named(ids.Get(subnetKey)))
	return isShared || isOnLostSubnet || k.mayBeOwed(row, owner) || k.leadsToLostBlock(owner, row) || k.engine.HasPanicked()
}

// leadsToLostBlock reports whether a row is a zone's route to another's part of such a Subnet.
func (k keeper) leadsToLostBlock(owner objects.Key, row *ovsdb.Row) bool {
	z, _ := k.zones.Peek(owner.Name)
	to, err := netip.ParsePrefix(nb.LogicalRouterStaticRouteTable.IPPrefix.Of(row))
	for subnet, blocks := range z.Blocks {
		if err == nil && k.isLost(objects.KindSubnet.Named(subnet)) && isWithin(to.Addr(), blocks) {
			return true
		}
	}
	return false
}

// takePanics runs one more round if the objects at which rules panic are not those that the conditions name.
func (c *controller) takePanics() {
	known, _ := c.panics.Peek(all{})
	if now := c.engine.Panics(); !maps.Equal(known, now) {
		c.panics.Set(all{}, now)
		c.engine.Settle(time.Now())
	}
}

// withPanic keeps an object from being Ready while what is in force of it may be an older spec.
func (c *controller) withPanic(r *derive.Run, object objects.Object, conditions objects.Conditions) objects.Conditions {
	panics, _ := c.panics.Get(r, all{})
	if len(panics) == 0 {
		return conditions
	}
	message := panics[object.Key().String()]
	for i, condition := range conditions {
		if message != "" && condition.Type == objects.ConditionReady {
			conditions[i] = refuse(objects.ReasonNotEnforced, "%s", message).condition(objects.ConditionReady)
		}
	}
	return conditions
}
