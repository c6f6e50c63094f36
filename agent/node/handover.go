package node

import (
	"fmt"
	"net/netip"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/flows"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// follow returns a function that passes on what has changed in a table since its last call.
func follow[K comparable, V any](table *derive.Table[K, V], put func(key K, value V, exists bool)) func() {
	changed := map[K]struct{}{}
	table.Watch(func(c derive.Change[K, V]) { changed[c.Key] = struct{}{} })
	return func() {
		for key := range changed {
			value, exists := table.Peek(key)
			put(key, value, exists)
		}
		if len(changed) > 0 {
			changed = map[K]struct{}{} // a cleared map would still cost its old size to walk
		}
	}
}

// handover takes the rules' results to the bridge and, once that has them, to the services.
type handover struct {
	toBridge, toServices []func()
	// The connections to forget: zones before they get flows, and redirections after they lose theirs.
	freshZones    []uint16
	abandoned     []of.Redirection
	secondFlushes []flush
	// freshVIPs have come since the last flush. isSwept means that nothing has been missed before those.
	freshVIPs []netip.AddrPort
	isSwept   bool
	forgetAt  time.Time
}

func (n *node) followRules() {
	tables, s := n.bridge.tables, n.services
	tables.Describe = n.OriginOf
	n.toBridge = []func(){
		n.followEndpoints(),
		func() {
			n.PassFlows(func(key of.FlowKey, flow flows.FlowPart, exists bool) {
				if exists {
					tables.SetFlow(key, flow.Flow())
				} else {
					tables.DeleteFlow(key)
				}
			})
		},
		follow(n.Groups, func(id of.GroupID, g of.Group, _ bool) { tables.SetGroup(id, g) }),
		follow(n.Meters, func(id of.MeterID, m of.Meter, _ bool) { tables.SetMeter(id, m) }),
		// A port must not inherit connections that another was allowed.
		follow(n.Zones, func(user string, grant derive.Grant[uint16], _ bool) {
			if record, _ := n.Misrecorded.Peek(flows.ZonePrefix + user); record != "" {
				n.freshZones = append(n.freshZones, grant.ID)
			}
		}),
		follow(n.Redirections, func(r of.Redirection, _ struct{}, exists bool) {
			if !exists {
				n.abandoned = append(n.abandoned, r)
			}
		}),
		follow(n.UDPVIPs, func(vip netip.AddrPort, _ struct{}, exists bool) {
			if exists && n.isSwept {
				n.freshVIPs = append(n.freshVIPs, vip)
			}
		}),
		follow(n.Self, func(_ rows.Only, self ovsdb.UUID, exists bool) { s.Self.Put(struct{}{}, self, exists) }),
		follow(n.Bindings, s.Bindings.Put), follow(n.Records, s.Records.Put), follow(n.Snooping, s.Snooping.Put),
	}
	n.toServices = []func(){
		follow(n.ZoneLimits, n.limiter.put),
		follow(n.VRFs, n.exchanger.PutVRF), follow(n.Announced, n.exchanger.PutRoute), n.exchanger.Commit,
		follow(n.Neighbors, s.Neighbors.Put), follow(n.Announcements, s.Announcements.Put), follow(n.Advertisements, s.Advertisements.Put),
		follow(n.Queriers, s.Queriers.Put), follow(n.HealthChecks, s.HealthChecks.Put), follow(n.BfdSessions, s.BFDSessions.Put),
	}
}

func (n *node) takeFindings() {
	n.exchanger.Drain(n.Heard, n.ReadTables)
	n.services.Members.Drain(n.Members.Set, n.Members.Delete)
	n.services.HealthStatus.Drain(n.HealthStatus.Set, n.HealthStatus.Delete)
	n.services.BFDStatus.Drain(n.BfdStatus.Set, n.BfdStatus.Delete)
}

func (n *node) install() error {
	hasChanges := n.ChangedFlows.Len() > 0
	for _, pass := range n.toBridge {
		pass()
	}
	if err := n.bridge.conn.FlushZones(n.freshZones); err != nil {
		return fmt.Errorf("flush conntrack zones: %w", err)
	}
	n.bridge.filled = true
	if err := n.bridge.syncUnless(n.veto); err != nil {
		return err
	}
	n.freshZones = nil
	if hasChanges {
		n.latency.Observe(n.Health.Busy().Seconds())
	}
	for _, pass := range n.toServices {
		pass()
	}
	return n.flushAbandoned()
}
