package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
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
	// relayPorts lead to multicast routers, and staticPorts get every stream.
	relayPorts  = multicastGroup{"_MC_mrouter_flood", 32770}
	staticPorts = multicastGroup{"_MC_static", 32771}
	// hostPorts leaves out routers, of which a switch may have very many.
	hostPorts = multicastGroup{"_MC_flood_l2", 32772}
)

const firstIPGroup = 32773

// groupKey is a Datapath_Binding and the name of a group.
type groupKey = derive.Pair[ovsdb.UUID, string]

// A groupJoiner puts a port in a group on the port's datapath.
type groupJoiner func(r *derive.Run, port string, g multicastGroup)

func (n *northd) declareMulticast() {
	n.claimOptions("Logical_Switch", "mcast_snoop mcast_querier mcast_flood_unregistered mcast_table_size mcast_idle_timeout")
	n.claimOptions("Logical_Switch", "mcast_query_interval mcast_query_max_response mcast_eth_src mcast_ip4_src mcast_ip6_src")
	n.claimOptions("Logical_Switch_Port", "mcast_flood mcast_flood_reports")
	n.claimOptions("Logical_Router", "mcast_relay")
	n.claimOptions("Logical_Router_Port", "mcast_flood")
	table := sb.MulticastGroupTable
	groups := rows.Own(n.toSB, table.Table, func(g sb.MulticastGroup) (groupKey, bool) {
		return groupKey{Left: g.Datapath(), Right: g.Name()}, true
	})
	members := rows.OwnMembers(n.toSB, table.Table, table.Ports, everyMember[sb.MulticastGroup])
	enroll := func(r *derive.Run, name string, g multicastGroup) {
		port, ok := n.boundPorts.Get(r, name)
		if !ok {
			return
		}
		datapath := n.bound.OrZero(r, port.datapath)
		key := groupKey{Left: datapath.binding, Right: g.name}
		groups.Want(r, key, table.Datapath.Is(datapath.binding), table.Name.Is(g.name), table.TunnelKey.Is(g.key))
		members.Add(r, groups.Ref(r, key), port.binding)
	}
	n.onEvery(switchKind, "flooding", func(f flowSet) { f.add(pipeline.SwitchInL2Lookup, 60, lflow.EthMcast, outputTo(everyPort.name)...) })
	n.onSome(derive.Where(n.switches, "switch that spares routers", func(s switchOptions) bool {
		return s.sparesRouters
	}), "spared routers", func(f flowSet) {
		f.add(pipeline.SwitchInL2Lookup, 72, lflow.And(lflow.EthMcast, isSolicitation), outputTo(hostPorts.name)...)
	})
	derive.Each(n.switchPorts, "multicast membership", func(r *derive.Run, _ ovsdb.UUID, p switchPort) {
		for g, isMember := range map[multicastGroup]bool{
			everyPort: true, hostPorts: p.kind != routerLink, unknownPorts: p.unknown, staticPorts: p.floodsStreams,
			relayPorts: p.floodsReports || n.leadsToRelay(r, p),
		} {
			if isMember && p.enabled {
				enroll(r, n.deliveredAs(r, p), g)
			}
		}
	})
	derive.Each(n.routerPorts, "router's multicast membership", func(r *derive.Run, _ ovsdb.UUID, p routerPort) {
		if p.floodsStreams && p.enabled {
			enroll(r, p.deliveredAs(), staticPorts)
		}
	})
	n.declareSnooping(enroll)
}

// deliveredAs names the port by which a group's packets reach this one.
func (n *northd) deliveredAs(r *derive.Run, p switchPort) string {
	if p.peer == "" {
		return p.name
	}
	if _, peer, _ := n.routerPortsByName.First(r, p.peer); n.isTunnelled(r, peer) {
		return instanceOf(p.name)
	}
	return p.name
}

func (p routerPort) deliveredAs() string {
	if p.isGateway {
		return instanceOf(p.name)
	}
	return p.name
}

func (n *northd) leadsToRelay(r *derive.Run, p switchPort) bool {
	if p.peer == "" {
		return false
	}
	_, peer, _ := n.routerPortsByName.First(r, p.peer)
	router := n.routers.OrZero(r, peer.router)
	return router.relaysStreams
}
