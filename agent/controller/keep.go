package controller

import (
	"maps"
	"net/netip"
	"time"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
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
	feed.FindLost(c.feed, c.objects.vpcs)
	feed.FindLost(c.feed, c.objects.subnets)
	feed.FindLost(c.feed, c.objects.services)
	feed.FindLost(c.feed, c.objects.policies)
	derive.Each(c.feed.Flawed.Table, "lost client", func(r *derive.Run, key objects.Key, flaw feed.Flaw) {
		if key.Kind == objects.KindPod && !flaw.IsKept() {
			c.feed.Lost.Add(r, key)
		}
	})
	c.keeper = keeper{c, derive.Distinct(c.feed.Lost)}
	c.sink.Keep(c.keeper)
}

// IsInDoubt implements rows.Keeper.
func (k keeper) IsInDoubt() bool {
	return k.lost.Len()+k.feed.Unreadable.Len()+k.gaps.InDoubt.Len() > 0
}

func (k keeper) isLost(key objects.Key) bool {
	_, isUndecodable := k.lost.Peek(key)
	_, isUnreadable := k.feed.Unreadable.Peek(key)
	return isUndecodable || isUnreadable
}

// Keeps implements rows.Keeper.
func (k keeper) Keeps(row *ovsdb.Row) bool {
	ids := owned.ExternalIDs.Of(row)
	owner := owned.OwnerOf(row)
	switch {
	case owner == owned.KubeOVN:
		// Any of them may stand for an object that cannot be read.
		return true
	case k.isLost(owner), k.gaps.DoubtsAny(owner.Kind):
		return true
	case owner.Kind.New() != nil && k.snapshot.Get(owner) == nil:
		return false
	}
	// Groups and sets are shared, and do nothing unless a row that stays names them.
	isShared := row.Table().Name == nb.PortGroupTable.Table.Name || row.Table().Name == nb.AddressSetTable.Table.Name
	isOnLostSubnet := k.isLost(objects.KindSubnet.Named(ids.Get(endpoint.SubnetKey)))
	return isShared || isOnLostSubnet || k.gaps.MayBeOwed(row, owner) || k.leadsToLostBlock(owner, row) || k.engine.HasPanicked()
}

// leadsToLostBlock reports whether a row is a zone's route to another's part of such a Subnet.
func (k keeper) leadsToLostBlock(owner objects.Key, row *ovsdb.Row) bool {
	z, _ := k.zones.Peek(owner.Name)
	to, err := netip.ParsePrefix(nb.LogicalRouterStaticRouteTable.IPPrefix.Of(row))
	for subnet, blocks := range z.Blocks {
		if err == nil && k.isLost(objects.KindSubnet.Named(subnet)) && ipam.IsWithin(to.Addr(), blocks) {
			return true
		}
	}
	return false
}

// takePanics runs one more round if the objects at which rules panic are not those that the conditions name.
func (c *controller) takePanics() {
	known, _ := c.panics.Peek(rows.Only{})
	if now := c.engine.Panics(); !maps.Equal(known, now) {
		c.panics.Set(rows.Only{}, now)
		c.engine.Settle(time.Now())
	}
}
