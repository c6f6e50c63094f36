package flows

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

const ZoneLimitKey = "ct-zone-limit"

// The default limits, in percent of the conntrack table. A connection is in up to four zones,
// so one port or tenant cannot fill the table. Nor can it fill a zone that it shares, such as a router's,
// and a router's two zones leave room for the rest.
const (
	PortShare   = 20
	sharedShare = 40
)

// A ZoneLimit is a zone's ct-zone-limit, in which zero means none, or else its share of the table.
type ZoneLimit struct {
	isExplicit bool
	limit      uint32
	share      uint32
	// Owner is the subject of its problems.
	Owner string
	// Tenant is whose ports share a part of the table, or empty.
	Tenant string
}

// limitOf takes the first setting that is a number. northd reports the others.
func limitOf(owner string, share uint32, settings ...string) ZoneLimit {
	for _, text := range settings {
		limit, err := strconv.ParseUint(text, 10, 32)
		if err == nil {
			return ZoneLimit{isExplicit: true, limit: uint32(limit), Owner: owner}
		}
	}
	return ZoneLimit{share: share, Owner: owner}
}

func (n *Rules) declareZoneLimits() {
	limits := derive.NewCollector[uint16, ZoneLimit](n.Engine, "zone limit")
	want := func(r *derive.Run, user string, limit ZoneLimit) {
		grant, ok := n.Zones.Get(r, user)
		if ok && grant.Refusal == derive.Granted && (limit.isExplicit || limit.share > 0) {
			limits.Emit(r, grant.ID, limit)
		}
	}
	ofPort := func(r *derive.Run, id ovsdb.UUID, isShared bool) {
		row := n.BindingRows.OrZero(r, id)
		owner := fmt.Sprintf("Port_Binding %q", row.LogicalPort())
		own := row.Options().Get(ZoneLimitKey)
		if isShared {
			want(r, row.LogicalPort(), limitOf(owner, sharedShare, own))
			return
		}
		d := n.datapaths.OrZero(r, row.Datapath())
		limit := limitOf(owner, PortShare, own, d.zoneLimit)
		if !limit.isExplicit {
			limit.Tenant = tenantOf(row.ExternalIDs())
		}
		want(r, row.LogicalPort(), limit)
	}
	derive.Each(n.Plugged, "port's zone limit", func(r *derive.Run, id ovsdb.UUID, _ plug) {
		s := n.Settings.OrZero(r, rows.Only{})
		p := n.Ports.OrZero(r, id)
		ofPort(r, id, p.Name == s.HostPort)
	})
	derive.Each(n.localnets, "localnet's zone limit", func(r *derive.Run, id ovsdb.UUID, _ localnet) { ofPort(r, id, true) })
	derive.Each(n.datapaths, "datapath's zone limits", func(r *derive.Run, _ ovsdb.UUID, d datapath) {
		// A switch's own zones hold only hairpins, each of which counts for its port too.
		limit := limitOf(fmt.Sprintf("Logical_Switch %q", d.name), 0, d.zoneLimit)
		if d.isRouter {
			limit = limitOf(fmt.Sprintf("Logical_Router %q", d.name), sharedShare, d.zoneLimit)
		}
		want(r, d.name+"_dnat", limit)
		want(r, d.name+"_snat", limit)
	})
	n.ZoneLimits = derive.Merge(limits, func(_ uint16, all []ZoneLimit) (ZoneLimit, error) { return all[len(all)-1], nil })

	derive.Each(rows.Once(n.Engine), "confirmed commits", func(r *derive.Run, _ rows.Only, _ struct{}) {
		for match, actions := range lflow.CommitChecks {
			n.flowsOf(r, ovsdb.UUID{}).add(lflow.TableCommitted, 100, match, actions)
		}
	})
}

// In returns the limit for a table of a size. An operator's default for all zones takes the place of a port's share.
func (l ZoneLimit) In(size, operatorsDefault uint32) uint32 {
	// The userspace datapath takes a limit of zero literally.
	const unlimited = math.MaxInt32
	share := cmp.Or(uint32(uint64(size)*uint64(l.share)/100), unlimited)
	switch {
	case l.isExplicit:
		return cmp.Or(l.limit, unlimited)
	case l.share == PortShare:
		return cmp.Or(operatorsDefault, share)
	}
	return max(operatorsDefault, share)
}
