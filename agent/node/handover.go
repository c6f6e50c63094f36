package node

import (
	"fmt"
	"net/netip"
	"time"

	"kiln/agent/derive"
	of "kiln/datapath/openflow"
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
	tables.Describe = n.originOf
	n.toBridge = []func(){
		n.followEndpoints(),
		func() {
			n.passFlows(func(key of.FlowKey, flow flowPart, exists bool) {
				if exists {
					tables.SetFlow(key, flow.actions)
				} else {
					tables.DeleteFlow(key)
				}
			})
		},
		follow(n.groups, func(id of.GroupID, g of.Group, _ bool) { tables.SetGroup(id, g) }),
		follow(n.meters, func(id of.MeterID, m of.Meter, _ bool) { tables.SetMeter(id, m) }),
		// A port must not inherit connections that another was allowed.
		follow(n.zones, func(user string, grant derive.Grant[uint16], _ bool) {
			if record, _ := n.misrecorded.Peek(zonePrefix + user); record != "" {
				n.freshZones = append(n.freshZones, grant.ID)
			}
		}),
		follow(n.zoneLimits, n.limiter.put),
		follow(n.redirections, func(r of.Redirection, _ struct{}, exists bool) {
			if !exists {
				n.abandoned = append(n.abandoned, r)
			}
		}),
		follow(n.udpVIPs, func(vip netip.AddrPort, _ struct{}, exists bool) {
			if exists && n.isSwept {
				n.freshVIPs = append(n.freshVIPs, vip)
			}
		}),
		follow(n.bindings, s.Bindings.Put), follow(n.records, s.Records.Put), follow(n.snooping, s.Snooping.Put),
	}
	n.toServices = []func(){
		follow(n.neighbors, s.Neighbors.Put), follow(n.announcements, s.Announcements.Put), follow(n.advertisements, s.Advertisements.Put),
		follow(n.queriers, s.Queriers.Put), follow(n.healthChecks, s.HealthChecks.Put), follow(n.bfdSessions, s.BFDSessions.Put),
	}
}

func (n *node) takeFindings() {
	n.services.Members.Drain(n.members.Set, n.members.Delete)
	n.services.HealthStatus.Drain(n.healthStatus.Set, n.healthStatus.Delete)
	n.services.BFDStatus.Drain(n.bfdStatus.Set, n.bfdStatus.Delete)
}

func (n *node) install() error {
	hasChanges := len(n.changedFlows) > 0
	for _, pass := range n.toBridge {
		pass()
	}
	if len(n.freshZones) > 0 {
		if err := n.bridge.conn.FlushZones(n.freshZones); err != nil {
			return fmt.Errorf("flush conntrack zones: %w", err)
		}
		n.freshZones = nil
	}
	n.bridge.filled = true
	if err := n.bridge.syncUnless(n.veto); err != nil {
		return err
	}
	if hasChanges {
		n.latency.Observe(n.Health.Busy().Seconds())
	}
	for _, pass := range n.toServices {
		pass()
	}
	return n.flushAbandoned()
}
