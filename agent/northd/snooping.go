package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A stream is an IP multicast group on a switch or a router.
type stream struct {
	datapath ovsdb.UUID
	address  netip.Addr
}

var (
	isStream     = lflow.Or(lflow.IP4Mcast, lflow.IP6Mcast)
	isMembership = lflow.Or(lflow.IsIGMP, lflow.IsMLDv1, lflow.IsMLDv2)
)

func (n *northd) declareSnooping(enroll groupJoiner) {
	n.declareSnoopingSettings()
	listeners, relayed := n.declareListeners(enroll)
	streams := derive.NewSet[stream](n.engine, "stream")
	derive.Each(listeners, "stream", func(r *derive.Run, l derive.Pair[stream, string], _ struct{}) { streams.Add(r, l.Left) })
	keys := n.numberStreams(derive.Distinct(streams))
	derive.Each(listeners, "listener", func(r *derive.Run, l derive.Pair[stream, string], _ struct{}) {
		if grant := keys.OrZero(r, l.Left); grant.Refusal == derive.Granted {
			enroll(r, l.Right, multicastGroup{l.Left.address.String(), grant.ID})
		}
	})

	// Whoever takes every stream gets a copy first.
	copies := func(r *derive.Run, onSwitch ovsdb.UUID) lflow.Actions {
		actions := lflow.Actions{lflow.Clone(outputTo(staticPorts.name)...)}
		if relayed.Has(r, onSwitch) {
			actions = append(actions, lflow.Clone(outputTo(relayPorts.name)...))
		}
		return actions
	}
	snooping := derive.Where(n.switches, "snooping switch", func(s switchOptions) bool { return s.snoops })
	n.onSome(snooping, "snooping", func(f flowSet) {
		f.limited("igmp").add(pipeline.SwitchInL2Lookup, 100, isMembership, lflow.IGMP)
		f.add(pipeline.SwitchInL2Lookup, 71, lflow.IP4Dst.In(netip.MustParsePrefix("224.0.0.0/24")), outputTo(hostPorts.name)...)
	})
	derive.Each(n.switches, "unregistered streams", func(r *derive.Run, id ovsdb.UUID, s switchOptions) {
		if f := n.flowsOn(r, id, id); s.snoops && !s.floodsUnregistered {
			f.add(pipeline.SwitchInL2Lookup, 71, lflow.IP6McastFlood, outputTo(everyPort.name)...)
			f.add(pipeline.SwitchInL2Lookup, 70, isStream, copies(r, id)...)
		}
	})
	relay := lflow.Actions{lflow.DecTTL, pipeline.JumpTo(pipeline.RouterInARPRequest)}
	derive.Each(keys, "stream flows", func(r *derive.Run, s stream, grant derive.Grant[int64]) {
		f := n.flowsOn(r, s.datapath, s.datapath)
		to := lflow.FamilyOf(s.address).Dst().Is(s.address)
		switch {
		case grant.Refusal != derive.Granted:
			r.ProblemWith(n.datapaths.Subject(s.datapath), "it has more multicast groups than tunnel keys")
		case n.switches.Has(r, s.datapath):
			f.add(pipeline.SwitchInL2Lookup, 90, lflow.And(lflow.EthMcast, to),
				then(copies(r, s.datapath), outputTo(s.address.String())...)...)
		default:
			f.add(pipeline.RouterInIPRouting, streamPriority+1, to,
				lflow.Clone(then(lflow.Actions{lflow.Set(lflow.Outport, staticPorts.name)}, relay...)...),
				lflow.Set(lflow.Outport, s.address.String()), relay[0], relay[1])
		}
	})
	n.onSome(derive.Where(n.routers, "relaying router", func(o routerOptions) bool { return o.relaysStreams }), "relay", func(f flowSet) {
		f.add(pipeline.RouterInIPInput, 83, lflow.Or(isMembership, lflow.IP6McastRsvd, lflow.And(isStream, expiring)), lflow.Drop)
		f.add(pipeline.RouterInIPInput, 82, isStream, pipeline.JumpTo(pipeline.RouterInIPRouting))
		f.add(pipeline.RouterInIPRouting, streamPriority, isStream,
			then(lflow.Actions{lflow.Set(lflow.Outport, staticPorts.name)}, relay...)...)
	})
	n.eachRouterPort("relayed stream", func(f flowSet, p routerPort) {
		if router := n.routers.OrZero(f.run, p.router); router.relaysStreams {
			f.add(pipeline.RouterOutDelivery, 50, lflow.And(lflow.Outport.Is(p.name), isStream), lflow.Set(lflow.EthSrc, p.MAC),
				lflow.Output)
		}
	})
}

// declareListeners returns each stream with the ports that want it, and the
// switches that have a multicast router.
func (n *northd) declareListeners(enroll groupJoiner) (*derive.Table[derive.Pair[stream, string], struct{}], *datapathSet) {
	type listener = derive.Pair[stream, string]
	table := sb.IGMPGroupTable
	groups := rows.Read(n.sb, table.Table)
	bindings := rows.Read(n.sb, sb.PortBindingTable.Table)
	stale := rows.Prune(n.toSB, table.Table)
	addresses := derive.Map(groups, "IGMP group", func(r *derive.Run, id ovsdb.UUID, g sb.IGMPGroup) (string, bool) {
		_, hasChassis := g.Chassis()
		if _, hasDatapath := g.Datapath(); !hasChassis || !hasDatapath {
			stale.Delete(r, id)
		}
		return g.Address(), hasChassis
	})
	onSwitches := derive.NewSet[listener](n.engine, "listener on a switch")
	relayed := derive.NewSet[ovsdb.UUID](n.engine, "switch with a multicast router")
	heard := derive.NewSet[stream](n.engine, "stream on a switch")
	derive.Each(rows.ReadMembers(n.sb, table.Table, table.Ports), "listener", func(r *derive.Run, m link, _ struct{}) {
		text := addresses.OrZero(r, m.Left)
		binding := bindings.OrZero(r, m.Right)
		_, p, _ := n.switchPortsByName.First(r, binding.LogicalPort())
		address, _ := netip.ParseAddr(text)
		switch s, _ := n.switches.Get(r, p.onSwitch); {
		case !s.snoops || !p.enabled:
		case text == "mrouters":
			relayed.Add(r, p.onSwitch)
			enroll(r, n.deliveredAs(r, p), relayPorts)
		case address.IsMulticast() && !address.IsLinkLocalMulticast():
			// A port that gets every stream would get this one twice.
			heard.Add(r, stream{p.onSwitch, address})
			if !p.floodsStreams && !n.leadsToRelay(r, p) {
				onSwitches.Add(r, listener{Left: stream{p.onSwitch, address}, Right: n.deliveredAs(r, p)})
			}
		}
	})
	relays := derive.NewIndex(derive.Map(n.switchPorts, "relay", func(r *derive.Run, _ ovsdb.UUID, p switchPort) (switchPort, bool) {
		if !n.leadsToRelay(r, p) {
			return p, false
		}
		relayed.Add(r, p.onSwitch)
		return p, true
	}), func(_ ovsdb.UUID, p switchPort) (ovsdb.UUID, bool) { return p.onSwitch, true })
	bySwitch := derive.NewIndex(derive.Distinct(heard), func(s stream, _ struct{}) (ovsdb.UUID, bool) { return s.datapath, true })
	derive.Each(derive.Join(bySwitch, relays, "relayed stream"), "relayed stream",
		func(r *derive.Run, pair derive.Pair[stream, ovsdb.UUID], _ ovsdb.UUID) {
			l := n.switchPorts.OrZero(r, pair.Right)
			if _, p, _ := n.routerPortsByName.First(r, l.peer); !p.floodsStreams {
				onSwitches.Add(r, listener{Left: stream{p.router, pair.Left.address}, Right: p.deliveredAs()})
			}
		})
	return derive.Distinct(onSwitches), derive.Distinct(relayed)
}

func (n *northd) numberStreams(streams *derive.Table[stream, struct{}]) *derive.Table[stream, derive.Grant[int64]] {
	present := derive.NewIndex(rows.Read(n.sb, sb.MulticastGroupTable.Table), func(_ ovsdb.UUID, g sb.MulticastGroup) (groupKey, bool) {
		return groupKey{Left: g.Datapath(), Right: g.Name()}, g.TunnelKey() >= firstIPGroup
	})
	claims := derive.Map(streams, "stream key claim", func(r *derive.Run, s stream, _ struct{}) (derive.Claim[ovsdb.UUID, int64], bool) {
		d := n.bound.OrZero(r, s.datapath)
		_, row, _ := present.First(r, groupKey{Left: d.binding, Right: s.address.String()})
		return derive.Claim[ovsdb.UUID, int64]{Pool: s.datapath, Held: row.TunnelKey()}, true
	})
	return derive.Allocate(claims,
		derive.Map(n.datapaths, "stream keys", func(r *derive.Run, _ ovsdb.UUID, _ datapath) (derive.Range[int64], bool) {
			limits, ok := n.keyLimits.Get(r, rows.Only{})
			return limits.groups, ok
		}), "stream key")
}

// declareSnoopingSettings writes a row for each switch: a chassis expects one even with snooping off.
func (n *northd) declareSnoopingSettings() {
	table := sb.IPMulticastTable
	settings := rows.Own(n.toSB, table.Table, func(row sb.IPMulticast) (ovsdb.UUID, bool) { return row.Datapath(), true })
	derive.Each(n.switchRows, "multicast settings", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalSwitch) {
		d, ok := n.bound.Get(r, id)
		if !ok {
			return
		}
		get := func(key string) string { return row.OtherConfig().Get("mcast_" + key) }
		idle := numberOr(get("idle_timeout"), 300, 15, 3600)
		if _, err := ether.ParseMAC(get("eth_src")); ovsdb.IsTrue(get("snoop")) && ovsdb.IsTrue(get("querier")) &&
			(err != nil || get("ip4_src")+get("ip6_src") == "") {
			r.Problem("its querier needs other_config:mcast_eth_src, and mcast_ip4_src or mcast_ip6_src")
		}
		settings.Want(r, d.binding, table.Datapath.Is(d.binding), table.Enabled.Is(ovsdb.IsTrue(get("snoop"))),
			table.Querier.Is(!ovsdb.IsFalse(get("querier"))),
			table.TableSize.Is(numberOr(get("table_size"), 2048, 1, 32766)), table.IdleTimeout.Is(idle),
			table.QueryInterval.Is(numberOr(get("query_interval"), idle/2, 1, 3600)),
			table.QueryMaxResp.Is(numberOr(get("query_max_response"), 1, 1, 10)),
			table.EthSrc.Is(get("eth_src")), table.IP4Src.Is(get("ip4_src")), table.IP6Src.Is(get("ip6_src")))
	})
}
