package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A multicastGroup has the name and key that every chassis expects.
type multicastGroup struct {
	name string
	key  int64
}

var (
	everyPort    = multicastGroup{"_MC_flood", 32768}
	unknownPorts = multicastGroup{"_MC_unknown", 32769}
	// hostPorts leaves out routers, of which a switch may have very many.
	hostPorts = multicastGroup{"_MC_flood_l2", 32772}
)

func (n *northd) declareFlooding() {
	n.declareGroups()
	n.onEvery(switchKind, "flooding", func(f flowSet) {
		f.add(switchForward, 70, lflow.EthMcast, outputTo(everyPort.name)...)
	})
	n.eachSwitchPort("flooding near a router", func(f flowSet, p switchPort) {
		if p.unknown && p.enabled {
			n.flowsOn(f.run, p.onSwitch, p.onSwitch).add(switchUnknown, 50, lflow.Outport.Is(noPort), outputTo(unknownPorts.name)...)
		}
		if p.peer == "" || !p.enabled {
			return
		}
		for _, ip := range p.gateway.IPs {
			f.add(switchForward, 80, lflow.And(lflow.EthMcast, asksFor(ip.Addr())),
				append(lflow.Actions{lflow.Clone(outputTo(p.name)...)}, outputTo(hostPorts.name)...)...)
		}
		solicits := lflow.Or(lflow.ARPOp.Is(arpRequest), lflow.IsNDNS)
		f.add(switchForward, 75, lflow.And(lflow.EthMcast, lflow.EthSrc.Is(p.gateway.MAC), solicits), outputTo(hostPorts.name)...)
	})

	// A chassis expects these settings for each switch, even with snooping off.
	table := sb.IPMulticastTable
	settings := rows.Own(n.toSB, table.Table, func(row sb.IPMulticast) (ovsdb.UUID, bool) { return row.Datapath(), true })
	derive.Each(n.bound, "multicast settings", func(r *derive.Run, _ ovsdb.UUID, d boundDatapath) {
		if d.kind == switchKind {
			settings.Want(r, d.binding, table.Datapath.Is(d.binding), table.Enabled.Is(false), table.Querier.Is(true),
				table.TableSize.Is(2048), table.IdleTimeout.Is(300), table.QueryInterval.Is(150), table.QueryMaxResp.Is(1))
		}
	})
}

func (n *northd) declareGroups() {
	type groupKey = derive.Pair[ovsdb.UUID, string]
	table := sb.MulticastGroupTable
	groups := rows.Own(n.toSB, table.Table, func(g sb.MulticastGroup) (groupKey, bool) {
		return groupKey{Left: g.Datapath(), Right: g.Name()}, true
	})
	members := rows.OwnMembers(n.toSB, table.Table, table.Ports, everyMember[sb.MulticastGroup])
	derive.Each(n.switchPorts, "multicast membership", func(r *derive.Run, _ ovsdb.UUID, p switchPort) {
		port, ok := n.boundPorts.Get(r, p.name)
		if !ok || !p.enabled {
			return
		}
		datapath, _ := n.bound.Get(r, p.onSwitch)
		join := func(g multicastGroup) {
			key := groupKey{Left: datapath.binding, Right: g.name}
			groups.Want(r, key, table.Datapath.Is(datapath.binding), table.Name.Is(g.name), table.TunnelKey.Is(g.key))
			members.Add(r, groups.Ref(r, key), port.binding)
		}
		if join(everyPort); !p.toRouter {
			join(hostPorts)
		}
		if p.unknown {
			join(unknownPorts)
		}
	})
}
