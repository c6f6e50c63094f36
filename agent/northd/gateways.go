package northd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

type gatewayTables struct {
	// gatewayPorts finds a router's distributed gateway ports, and gatewaysOf sums them up.
	gatewayPorts *derive.Index[ovsdb.UUID, ovsdb.UUID, routerPort]
	gatewaysOf   *derive.Table[ovsdb.UUID, gateways]

	haGroups *rows.Owned[string]
	// groupOfPort holds the HA group of each gateway port and external port.
	groupOfPort *derive.Table[ovsdb.UUID, haGroup]

	chassis                      *derive.Table[ovsdb.UUID, sb.Chassis]
	chassisByName, chassisByHost *derive.Index[string, ovsdb.UUID, sb.Chassis]

	networks        *derive.Index[routerNetwork, attachment, struct{}]
	prefixLengths   *derive.Table[ovsdb.UUID, []int]
	routerAddresses *derive.Table[routerAddress, struct{}]
	// routeTables holds the names of those that a router's ports use.
	routeTables *derive.Table[ovsdb.UUID, []string]
}

// gateways has the name of a router's gateway port, unless it has several.
type gateways struct{ only string }

type haGroup struct {
	name    string
	members int
}

// instanceOf names the port that stands for a distributed one on its gateway.
func instanceOf(port string) string { return "cr-" + port }

func atGatewayOf(port string) lflow.Match { return lflow.IsChassisResident(instanceOf(port)) }

// here is true on the chassis that speak for the port.
func (p routerPort) here() lflow.Match {
	if p.isGateway {
		return atGatewayOf(p.name)
	}
	return lflow.True
}

func (n *northd) declareGateways() {
	n.claimOptions("Logical_Router", "chassis")
	n.claimColumns("Logical_Router_Port", "gateway_chassis ha_chassis_group")
	n.claimOptions("Logical_Router_Port", "reside-on-redirect-chassis redirect-type")
	n.gatewayPorts = derive.NewIndex(n.routerPorts, func(_ ovsdb.UUID, p routerPort) (ovsdb.UUID, bool) { return p.router, p.isGateway })
	n.gatewaysOf = derive.Map(n.routers, "gateways", func(r *derive.Run, id ovsdb.UUID, _ routerOptions) (gateways, bool) {
		if count := n.gatewayPorts.Count(r, id); count != 1 {
			return gateways{}, count > 0
		}
		_, p, _ := n.gatewayPorts.First(r, id)
		return gateways{p.name}, true
	})
	n.declareHAGroups()
}

// isTunnelled reports whether a gateway port's switch, having no physical network,
// sends the router's packets to the gateway by a tunnel. Its link then has an instance too.
func (n *northd) isTunnelled(r *derive.Run, p routerPort) bool {
	if !p.isGateway {
		return false
	}
	_, link, isLinked := n.linksByPeer.First(r, p.name)
	g := n.gatewaysOf.OrZero(r, p.router)
	return isLinked && g.only != "" && n.localnets.Count(r, link.onSwitch) == 0
}

// physicalGateway names the gateway port on whose chassis alone a physical network reaches a port.
func (n *northd) physicalGateway(r *derive.Run, p routerPort) string {
	if !p.isGateway && !p.followsGateway {
		return ""
	}
	if _, link, _ := n.linksByPeer.First(r, p.name); n.localnets.Count(r, link.onSwitch) == 0 {
		return ""
	} else if p.isGateway {
		return p.name
	}
	g := n.gatewaysOf.OrZero(r, p.router)
	return g.only
}

func (n *northd) facesNetwork(r *derive.Run, p routerPort) lflow.Match {
	if gateway := n.physicalGateway(r, p); gateway != "" {
		return atGatewayOf(gateway)
	}
	return lflow.True
}

// declareHAGroups also makes a group of a port's Gateway_Chassis rows, named after the port.
func (n *northd) declareHAGroups() {
	n.claimColumns("Logical_Switch_Port", "ha_chassis_group")
	n.claimColumns("Gateway_Chassis", "name chassis_name priority")
	n.claimColumns("HA_Chassis_Group", "name ha_chassis")
	n.claimColumns("HA_Chassis", "chassis_name priority")
	groupRows := rows.Read(n.nb, nb.HAChassisGroupTable.Table)
	memberRows := rows.Read(n.nb, nb.HAChassisTable.Table)
	gatewayRows := rows.Read(n.nb, nb.GatewayChassisTable.Table)
	n.haGroups = rows.Own(n.toSB, sb.HAChassisGroupTable.Table, func(g sb.HAChassisGroup) (string, bool) { return g.Name(), true })
	members := rows.OwnByID(n.toSB, sb.HAChassisTable.Table)
	want := func(r *derive.Run, name string, priorities map[string]int64) haGroup {
		var ids []ovsdb.UUID
		for chassis, priority := range n.rankDrainedLast(r, priorities) {
			id := ovsdb.DeriveUUID(fmt.Appendf(nil, "%q %q %d", name, chassis, priority))
			table := sb.HAChassisTable
			row, _, _ := n.chassisByName.First(r, chassis)
			members.Want(r, id, table.Chassis.IsOrUnset(row), table.Priority.Is(priority),
				table.ExternalIDs.Is(map[string]string{"chassis-name": chassis}))
			ids = append(ids, id)
		}
		n.haGroups.Want(r, name, sb.HAChassisGroupTable.Name.Is(name), sb.HAChassisGroupTable.HAChassis.Is(ids...))
		return haGroup{name, len(ids)}
	}
	wantGroup := func(r *derive.Run, id ovsdb.UUID) haGroup {
		group := groupRows.OrZero(r, id)
		priorities := map[string]int64{}
		for id := range group.HAChassis().All() {
			member := memberRows.OrZero(r, id)
			priorities[member.ChassisName()] = max(member.Priority(), priorities[member.ChassisName()])
		}
		return want(r, group.Name(), priorities)
	}
	groups := derive.NewCollector[ovsdb.UUID, haGroup](n.engine, "HA group")
	derive.Each(n.routerPorts, "gateway's HA group", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		if !p.isGateway {
			return
		}
		row := n.routerPortRows.OrZero(r, id)
		if group, ok := row.HAChassisGroup(); ok {
			groups.Emit(r, id, wantGroup(r, group))
			return
		}
		priorities := map[string]int64{}
		for id := range row.GatewayChassis().All() {
			member := gatewayRows.OrZero(r, id)
			priorities[member.ChassisName()] = max(member.Priority(), priorities[member.ChassisName()])
		}
		groups.Emit(r, id, want(r, p.name, priorities))
	})
	derive.Each(n.switchPortRows, "external port's HA group", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalSwitchPort) {
		if group, ok := row.HAChassisGroup(); ok && portKind(row.Type()) == externalPort && n.switchPorts.Has(r, id) {
			groups.Emit(r, id, wantGroup(r, group))
		}
	})
	n.groupOfPort = derive.Unique(groups)
}

// rankDrainedLast keeps the order among the others. A drained chassis stays in its
// groups, so that it takes over again if all of those fail.
func (n *northd) rankDrainedLast(r *derive.Run, priorities map[string]int64) map[string]int64 {
	var drained, others []string
	for _, name := range slices.SortedFunc(maps.Keys(priorities), func(a, b string) int {
		return cmp.Or(cmp.Compare(priorities[a], priorities[b]), cmp.Compare(a, b))
	}) {
		if _, row, _ := n.chassisByName.First(r, name); chassis.DrainOf(row) != chassis.NotDrained {
			drained = append(drained, name)
		} else {
			others = append(others, name)
		}
	}
	if len(drained) == 0 {
		return priorities
	}
	ranks := map[string]int64{}
	for rank, name := range append(drained, others...) {
		ranks[name] = int64(rank + 1)
	}
	return ranks
}

// declareSenders lists in each HA group the chassis that may send to it, which
// must watch its gateways: those with a port on a switch at most three routers away.
func (n *northd) declareSenders() {
	const routersAway = 3
	type reach struct {
		group    string
		datapath ovsdb.UUID
	}
	edges := derive.NewSet[link](n.engine, "way to a gateway")
	reached := derive.NewSet[reach](n.engine, "near a gateway")
	derive.Each(n.routerPorts, "way to a gateway", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		_, l, isLinked := n.linksByPeer.First(r, p.name)
		if group := n.groupOfPort.OrZero(r, id); group.members > 1 {
			reached.Add(r, reach{group: group.name, datapath: p.router})
			if n.isTunnelled(r, p) {
				reached.Add(r, reach{group: group.name, datapath: l.onSwitch})
			}
		}
		if _, peer, ok := n.routerPortsByName.First(r, p.peer); ok {
			edges.Add(r, link{Left: p.router, Right: peer.router})
		} else if isLinked && !p.isGateway && p.chassis == "" {
			edges.Add(r, link{Left: p.router, Right: l.onSwitch})
			edges.Add(r, link{Left: l.onSwitch, Right: p.router})
		}
	})
	derive.Each(n.switchLinks, "way to a gateway", func(r *derive.Run, _ ovsdb.UUID, between link) { edges.Add(r, between) })
	from := derive.ByLeft(derive.Distinct(edges))
	byDatapath := func(t *derive.Table[reach, struct{}]) *derive.Index[ovsdb.UUID, reach, struct{}] {
		return derive.NewIndex(t, func(key reach, _ struct{}) (ovsdb.UUID, bool) { return key.datapath, true })
	}
	near := derive.Distinct(reached)
	for range 2*routersAway - 1 {
		further := derive.NewSet[reach](n.engine, "near a gateway")
		derive.Each(near, "near a gateway", func(r *derive.Run, key reach, _ struct{}) { further.Add(r, key) })
		derive.EachPair(byDatapath(near), from, "step", func(r *derive.Run, at reach, edge link) {
			further.Add(r, reach{group: at.group, datapath: edge.Right})
		})
		near = derive.Distinct(further)
	}
	hosts := derive.NewSet[link](n.engine, "chassis on a switch")
	derive.Each(n.switchPorts, "chassis on a switch", func(r *derive.Run, _ ovsdb.UUID, p switchPort) {
		holder, row := n.holderOf(r, p.name)
		for _, chassis := range append(row.AdditionalChassis().Slice(), holder) {
			if (p.kind == vifPort || p.kind == l2Gateway) && !chassis.IsZero() {
				hosts.Add(r, link{Left: p.onSwitch, Right: chassis})
			}
		}
	})
	senders := rows.OwnMembers(n.toSB, sb.HAChassisGroupTable.Table, sb.HAChassisGroupTable.RefChassis, everyMember[sb.HAChassisGroup])
	derive.EachPair(byDatapath(near), derive.ByLeft(derive.Distinct(hosts)), "sender", func(r *derive.Run, at reach, chassisOn link) {
		senders.Add(r, n.haGroups.Ref(r, at.group), chassisOn.Right)
	})
}
