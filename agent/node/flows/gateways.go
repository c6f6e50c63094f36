package flows

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type gatewayTables struct {
	// candidates holds the chassis of each HA group, the preferred one first.
	candidates *derive.Table[ovsdb.UUID, []ovsdb.UUID]
	// watched holds the chassis whose tunnels need BFD.
	watched     *derive.Table[ovsdb.UUID, struct{}]
	bfdSettings *derive.Table[rows.Only, map[string]string]
}

func (n *Rules) declareGatewayGroups() {
	groups := rows.Read(n.South, sb.HAChassisGroupTable.Table)
	members := rows.Read(n.South, sb.HAChassisTable.Table)
	n.candidates = derive.Map(groups, "gateways", func(r *derive.Run, _ ovsdb.UUID, g sb.HAChassisGroup) (list []ovsdb.UUID, _ bool) {
		priorities, names := map[ovsdb.UUID]int64{}, map[ovsdb.UUID]string{}
		for id := range g.HAChassis().All() {
			member := members.OrZero(r, id)
			chassis, _ := member.Chassis()
			if row, ok := n.ChassisRows.Get(r, chassis); ok && names[chassis] == "" {
				list = append(list, chassis)
				priorities[chassis] = member.Priority()
				names[chassis] = row.Name()
			}
		}
		// Every chassis must arrive at this order, also one that runs ovn-controller.
		slices.SortFunc(list, func(a, b ovsdb.UUID) int {
			return cmp.Or(cmp.Compare(priorities[b], priorities[a]), strings.Compare(names[b], names[a]))
		})
		return list, true
	})
	watched := derive.NewSet[ovsdb.UUID](n.Engine, "chassis watched by BFD")
	derive.Each(groups, "BFD peers", func(r *derive.Run, id ovsdb.UUID, g sb.HAChassisGroup) {
		list := n.candidates.OrZero(r, id)
		self := n.selfID(r)
		if slices.Contains(list, self) {
			n.needs.Add(r, needOf(sb.PortBindingTable.Name, sb.PortBindingTable.HAChassisGroup, id))
			list = slices.Concat(list, g.RefChassis().Slice())
		} else if !g.RefChassis().Has(self) {
			return
		}
		for _, chassis := range list {
			if g.HAChassis().Len() > 1 {
				watched.Add(r, chassis)
			}
		}
	})
	n.watched = derive.Distinct(watched)
	n.bfdSettings = derive.Map(rows.Once(n.Engine), "BFD settings",
		func(r *derive.Run, key rows.Only, _ struct{}) (map[string]string, bool) {
			global := n.Global.OrZero(r, key)
			// Without check_tnl_key, a tunnel takes a guest's BFD packets for its own.
			settings := map[string]string{"enable": "true", "check_tnl_key": "true"}
			for _, name := range []string{"min_rx", "decay_min_rx", "min_tx", "mult"} {
				if value := global.Options().Get("bfd-" + strings.ReplaceAll(name, "_", "-")); value != "" {
					settings[name] = value
				}
			}
			return settings, true
		})
}

// mayHost reports whether a port without an interface is here, or can come here.
func (n *Rules) mayHost(r *derive.Run, p port) bool {
	if p.kind == redirectPort || p.kind == externalPort {
		list := n.candidates.OrZero(r, p.group)
		return slices.Contains(list, n.selfID(r))
	}
	return (p.kind == gatewayPort || p.kind == l2Gateway) && p.pinnedTo == n.Name
}

// declareActiveGroups returns the HA groups of which this host is the best that is alive.
func (n *Rules) declareActiveGroups() *derive.Table[ovsdb.UUID, struct{}] {
	reachable := derive.NewSet[rows.Only](n.Engine, "any live tunnel")
	derive.Each(n.alive, "any live tunnel", func(r *derive.Run, _ ovsdb.UUID, _ struct{}) { reachable.Add(r, rows.Only{}) })
	hearsAnyone := derive.Distinct(reachable)
	return derive.Map(n.candidates, "active gateway", func(r *derive.Run, _ ovsdb.UUID, list []ovsdb.UUID) (struct{}, bool) {
		rank := slices.Index(list, n.selfID(r))
		// A host that hears nobody must take itself for the one that is cut off.
		if rank < 0 || n.Stale.Has(r, rows.Only{}) || len(list) > 1 && !hearsAnyone.Has(r, rows.Only{}) {
			return struct{}{}, false
		}
		return struct{}{}, !slices.ContainsFunc(list[:rank], func(better ovsdb.UUID) bool { return n.alive.Has(r, better) })
	})
}

// declareHosted finds the ports that are here without an interface.
func (n *Rules) declareHosted() {
	derive.Each(rows.Once(n.Engine), "own gateway ports", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.needs.Add(r, needOf(sb.PortBindingTable.Name, sb.PortBindingTable.Options, n.Name).amongOthers("l3gateway-chassis"))
		n.needs.Add(r, needOf(sb.PortBindingTable.Name, sb.PortBindingTable.Options, n.Name).amongOthers("l2gateway-chassis"))
	})
	active := n.declareActiveGroups()
	n.hosted = derive.Map(n.Ports, "hosted port", func(r *derive.Run, id ovsdb.UUID, p port) (struct{}, bool) {
		switch p.kind {
		case gatewayPort, l2Gateway:
			return struct{}{}, p.pinnedTo == n.Name
		case redirectPort, externalPort:
			return struct{}{}, active.Has(r, p.group)
		case virtualPort:
			row := n.BindingRows.OrZero(r, id)
			holder, _ := row.Chassis()
			name, _ := row.VirtualParent()
			parent, _, _ := n.portsByName.First(r, name)
			return struct{}{}, holder == n.selfID(r) && n.Plugged.Has(r, parent)
		}
		return struct{}{}, false
	})
}

// isResident is is_chassis_resident. Gateways and floating addresses hang on it,
// and may have moved since a stale view.
func (n *Rules) isResident(r *derive.Run, name string) bool {
	id, p, ok := n.portsByName.First(r, name)
	if !ok || p.kind == localPort || n.Stale.Has(r, rows.Only{}) {
		return false
	}
	plug, isPlugged := n.Plugged.Get(r, id)
	return isPlugged && !plug.additional || n.hosted.Has(r, id)
}
