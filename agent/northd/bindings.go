package northd

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/observe"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A binding is what a port wants its Port_Binding to hold.
type binding struct {
	datapath     ovsdb.UUID
	requestedKey int64
	kind         string
	addresses    []string
	security     []string
	options, ids ovsdb.Map[string, string]
	parent       string
	tag          int64
	haGroup      string
	// requested lists the chassis that may have the port.
	requested string
	mirrors   []ovsdb.UUID
	// isInOtherZone marks a router's port whose requested chassis is.
	isInOtherZone bool
}

type bindingTables struct {
	// boundPorts holds the ports that have a tunnel key, by name.
	boundPorts *derive.Table[string, boundPort]
	present    *presentBindings
	// upPorts holds the switch ports that are up.
	upPorts *derive.Table[ovsdb.UUID, struct{}]
	// switchLinks has the two switches that a port joins.
	switchLinks *derive.Table[ovsdb.UUID, link]
	// queues numbers those that have a rate.
	queues *derive.Table[ovsdb.UUID, derive.Grant[int64]]
	// mirrors has the Southbound's copy of each that works.
	mirrors *derive.Table[ovsdb.UUID, ovsdb.UUID]
}

type boundPort struct {
	binding ovsdb.UUID
	// datapath is the Northbound row of the port's switch or router.
	datapath ovsdb.UUID
	key      int64
}

type presentBindings = derive.Index[string, ovsdb.UUID, sb.PortBinding]

const redirectType = "chassisredirect"

func (n *northd) declareBindings() {
	n.claimColumns("Logical_Switch_Port", "up")
	n.claimOptions("Logical_Switch_Port", "requested-tnl-key requested-chassis activation-strategy iface-id-ver ethtype ct-zone-limit")
	n.claimColumns("Logical_Router_Port", "status")
	n.claimOptions("Logical_Router_Port", "requested-tnl-key")
	n.allocateQueues()
	n.declareMirrors()
	wanted := derive.NewCollector[string, binding](n.engine, "port")
	derive.Each(n.switchPorts, "switch port binding", func(r *derive.Run, id ovsdb.UUID, p switchPort) {
		row := n.switchPortRows.OrZero(r, id)
		b := binding{
			datapath: p.onSwitch, requestedKey: requestedKey(r, row.Options()), kind: string(p.kind), addresses: row.Addresses().Slice(),
			security: row.PortSecurity().Slice(), ids: row.ExternalIDs(), tag: p.tag, mirrors: n.mirrorsOf(r, p, row),
		}
		if alias := b.ids.Get("neutron:port_name"); alias != "" {
			b.ids = b.ids.With("name", alias)
		}
		drawn, isDrawn := row.DynamicAddresses()
		if isDrawn {
			b.ids = b.ids.With(observe.DrawnKey, drawn)
		}
		b.parent, _ = row.ParentName()
		if p.kind == switchLink {
			b.patchTo(p.farEnd, "")
		} else if p.kind != routerLink {
			group := n.groupOfPort.OrZero(r, id)
			b.options = n.optionsOf(r, p, row)
			b.haGroup = group.name
			b.requested = row.Options().Get("requested-chassis")
		} else {
			peerID, peer, _ := n.routerPortsByName.First(r, p.peer)
			b.patchTo(row.Options().Get("router-port"), peer.chassis)
			if n.isTunnelled(r, peer) {
				wanted.Emit(r, instanceOf(p.name), n.instance(r, b, p.name, peerID, peer))
			}
		}
		wanted.Emit(r, p.name, b)
	})
	derive.Each(n.routerPorts, "router port binding", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		row := n.routerPortRows.OrZero(r, id)
		_, link, _ := n.linksByPeer.First(r, p.name)
		if n.linksByPeer.Count(r, p.name) > 1 {
			r.Problem("several switch ports lead to it, and only %q works", link.name)
		}
		b := binding{
			datapath: p.router, requestedKey: requestedKey(r, row.Options()), ids: row.ExternalIDs(),
			addresses: []string{strings.Join(append([]string{row.MAC()}, row.Networks().Slice()...), " ")},
		}
		b.patchTo(cmp.Or(link.name, p.peer), p.chassis)
		for key, value := range periodicAdvertisement(p, row) {
			b.options = b.options.With(key, value)
		}
		b.options = p.exchange.forAnyPort(b.options)
		switch {
		case p.zoneChassis != "":
			b.kind, b.requested, b.isInOtherZone = string(remotePort), p.zoneChassis, true
		case p.isGateway:
			b.options = b.options.With("chassis-redirect-port", instanceOf(p.name))
			instance := n.instance(r, b, p.name, id, p)
			instance.options = p.exchange.forBoundPort(p.exchange.forAnyPort(instance.options))
			wanted.Emit(r, instanceOf(p.name), instance)
		case p.chassis != "":
			b.options = p.exchange.forBoundPort(b.options)
		}
		wanted.Emit(r, p.name, b)
	})
	n.bindPorts(derive.Unique(wanted))
	n.reportPorts()
}

func (b *binding) patchTo(peer, chassis string) {
	b.kind = "patch"
	if peer != "" {
		b.options = b.options.With("peer", peer)
	}
	if chassis != "" {
		b.kind = "l3gateway"
		b.options = b.options.With("l3gateway-chassis", chassis)
	}
}

// instance returns the binding that stands for another on the chassis of a gateway port.
func (n *northd) instance(r *derive.Run, of binding, name string, gatewayID ovsdb.UUID, gateway routerPort) binding {
	group := n.groupOfPort.OrZero(r, gatewayID)
	b := binding{datapath: of.datapath, kind: redirectType, addresses: of.addresses, ids: of.ids, haGroup: group.name}
	b.options = b.options.With("distributed-port", name)
	if gateway.redirectType != "" {
		b.options = b.options.With("redirect-type", gateway.redirectType)
	}
	if name == gateway.name && gateway.redirectType != bridged && !n.floatingRouters.Has(r, gateway.router) {
		b.options = b.options.With("always-redirect", "true")
	}
	return b
}

func (n *northd) optionsOf(r *derive.Run, p switchPort, row nb.LogicalSwitchPort) ovsdb.Map[string, string] {
	options := row.Options()
	if s := n.switches.OrZero(r, p.onSwitch); s.passesTags {
		options = options.With("vlan-passthru", "true")
	}
	options = n.withQueue(r, row.UUID(), p, options)
	// The chassis to which the port migrates writes this one.
	const activated = "additional-chassis-activated"
	if strings.Contains(options.Get("requested-chassis"), ",") {
		if _, present, _ := n.present.First(r, p.name); present.Options().Get(activated) != "" {
			options = options.With(activated, present.Options().Get(activated))
		}
	}
	if (p.kind == remotePort || p.kind == vifPort) && !n.remoteChassis(r, options.Get("requested-chassis")).IsZero() {
		options = options.With(boundByNorthd, "true")
	}
	return options
}

// boundByNorthd marks a port whose chassis, in another zone, comes from requested-chassis.
const boundByNorthd = "is-remote-nb-bound"

func (n *northd) remoteChassis(r *derive.Run, requested string) ovsdb.UUID {
	main, _ := n.requestedChassis(r, requested)
	if chassis := n.chassis.OrZero(r, main); !ovsdb.IsTrue(chassis.OtherConfig().Get("is-remote")) {
		return ovsdb.UUID{}
	}
	return main
}

// hasLeftZone reports whether a port's binding still names the chassis of another zone, which will never release it.
func (n *northd) hasLeftZone(r *derive.Run, name string, b binding) bool {
	holder, present := n.holderOf(r, name)
	wasRemote := portKind(present.Type()) == remotePort && portKind(b.kind) != remotePort || present.Options().Get(boundByNorthd) != ""
	return wasRemote && ovsdb.IsTrue(n.chassis.OrZero(r, holder).OtherConfig().Get("is-remote"))
}

func (n *northd) bindPorts(wanted *derive.Table[string, binding]) {
	claims := derive.Map(wanted, "port key claim", func(r *derive.Run, name string, b binding) (derive.Claim[ovsdb.UUID, int64], bool) {
		claim := derive.Claim[ovsdb.UUID, int64]{Pool: b.datapath, Want: b.requestedKey, Need: derive.Preferably}
		datapath := n.bound.OrZero(r, b.datapath)
		if _, row, ok := n.present.First(r, name); ok && row.Datapath() == datapath.binding {
			claim.Held = row.TunnelKey()
		}
		return claim, true
	})
	spaces := derive.Map(n.datapaths, "port keys", func(r *derive.Run, _ ovsdb.UUID, _ datapath) (derive.Range[int64], bool) {
		limits, ok := n.keyLimits.Get(r, rows.Only{})
		return limits.ports, ok
	})
	keys := derive.Allocate(claims, spaces, "port key")

	table := sb.PortBindingTable
	bindings := rows.Own(n.toSB, table.Table, func(b sb.PortBinding) (string, bool) { return b.LogicalPort(), true })
	bindings.Initially(table.Up.Is(false))
	n.boundPorts = derive.Map(wanted, "port binding", func(r *derive.Run, name string, b binding) (boundPort, bool) {
		grant := keys.OrZero(r, name)
		if !isGranted(r, grant, b.requestedKey) {
			return boundPort{}, false
		}
		datapath := n.bound.OrZero(r, b.datapath)
		main, additional := n.requestedChassis(r, b.requested)
		var group ovsdb.UUID
		if b.haGroup != "" {
			group = n.haGroups.Ref(r, b.haGroup)
		}
		columns := []ovsdb.Field{
			table.LogicalPort.Is(name), table.Datapath.Is(datapath.binding), table.TunnelKey.Is(grant.ID), table.Type.Is(b.kind),
			table.MAC.Is(b.addresses...), table.PortSecurity.Is(b.security...), table.Options.Holds(b.options),
			table.ExternalIDs.Holds(b.ids), table.MirrorRules.Is(b.mirrors...),
			table.RequestedChassis.IsOrUnset(main), table.RequestedAdditionalChassis.Is(additional...),
			table.ParentPort.IsOrUnset(b.parent), table.Tag.IsOrUnset(b.tag), table.HAChassisGroup.IsOrUnset(group),
		}
		if b.isInOtherZone || b.options.Get(boundByNorthd) != "" {
			columns = append(columns, table.Chassis.Is(n.remoteChassis(r, b.requested)))
		} else if n.hasLeftZone(r, name, b) {
			columns = append(columns, table.Chassis.Unset())
		}
		bindings.Want(r, name, columns...)
		return boundPort{bindings.Ref(r, name), b.datapath, grant.ID}, true
	})
}

// requestedChassis resolves a list of chassis, each given by its name or its host's.
func (n *northd) requestedChassis(r *derive.Run, list string) (main ovsdb.UUID, additional []ovsdb.UUID) {
	for i, name := range ether.SplitList(list) {
		switch found := slices.Concat(n.chassisByName.Keys(r, name), n.chassisByHost.Keys(r, name)); {
		case len(found) == 0:
		case i == 0:
			main = found[0]
		default:
			additional = append(additional, found[0])
		}
	}
	return main, additional
}
