package owned

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A GatewayNode is a Node on which a router's port may be.
type GatewayNode struct{ Name, Chassis string }

// A RouteTable names a route table. The main one has no name.
type RouteTable struct{ Vpc, Table string }

// The options by which a router keeps only the neighbours that it needs.
const asksRoutersOption, alwaysLearnsOption = "dynamic_neigh_routers", "always_learn_from_arp_request"

// Routers writes logical routers, with their ports, routes, policies and NAT.
type Routers struct {
	rows           *rows.Owned[string]
	ports          *rows.Owned[string]
	portsOf        *rows.Members[ovsdb.UUID]
	options        *rows.Keys[string, string]
	routes         ByContent
	routesOf       *rows.Members[ovsdb.UUID]
	policies       ByContent
	policiesOf     *rows.Members[ovsdb.UUID]
	nat            ByContent
	natOf          *rows.Members[ovsdb.UUID]
	gatewayChassis *rows.Owned[string]
	gatewaysOf     *rows.Members[ovsdb.UUID]

	sink *rows.Sink
}

func newRouters(sink *rows.Sink) *Routers {
	w := &Routers{sink: sink}
	t, port := nb.LogicalRouterTable, nb.LogicalRouterPortTable
	routeTable, policyTable := nb.LogicalRouterStaticRouteTable.Name, nb.LogicalRouterPolicyTable.Name
	w.rows = ByName(w.sink, routerTable)
	w.ports = ByName(w.sink, port.Table.Name)
	w.portsOf = Members(w.sink, routerTable, t.Ports, port.Table.Name)
	w.options = rows.OwnKeys(w.sink, plainTable(routerTable), t.Options, isAmong("mcast_relay", asksRoutersOption, alwaysLearnsOption))
	w.routes = OwnByContent(w.sink, routeTable)
	w.routesOf = Members(w.sink, routerTable, t.StaticRoutes, routeTable)
	w.policies = OwnByContent(w.sink, policyTable)
	w.policiesOf = Members(w.sink, routerTable, t.Policies, policyTable)
	w.nat = OwnByContent(w.sink, nb.NATTable.Name)
	w.natOf = Members(w.sink, routerTable, t.NAT, nb.NATTable.Name)
	w.gatewayChassis = ByName(w.sink, nb.GatewayChassisTable.Table.Name)
	w.gatewaysOf = Members(w.sink, port.Table.Name, port.GatewayChassis, nb.GatewayChassisTable.Table.Name)
	return w
}

// AddSNAT has a router give some senders the one of its outer addresses that is of their IP family.
func (w *Routers) AddSNAT(r *derive.Run, owner objects.Key, router string, senders netip.Prefix, outer []netip.Addr) {
	t := nb.NATTable
	for _, ip := range ipam.InFamily(outer, lflow.FamilyOf(senders.Addr())) {
		w.natOf.Add(r, w.rows.Ref(r, router),
			w.nat.Want(r, owner, t.Type.Is(nb.NATTypeSNAT), t.LogicalIP.Is(senders.String()), t.ExternalIP.Is(ip.String())))
	}
}

// A Distribution has the host of a port translate for it, under a MAC of its own. The zero value leaves that to the gateway.
type Distribution struct {
	Port string
	MAC  ether.MAC
}

// AddFloating has a router translate between two addresses, both ways.
func (w *Routers) AddFloating(r *derive.Run, owner objects.Key, router string, inner, outer netip.Addr, d Distribution) {
	t := nb.NATTable
	columns := []ovsdb.Field{t.Type.Is(nb.NATTypeDNATAndSNAT), t.LogicalIP.Is(inner.String()), t.ExternalIP.Is(outer.String())}
	if d.Port != "" {
		columns = append(columns, t.LogicalPort.Is(d.Port), t.ExternalMAC.Is(d.MAC.String()))
	}
	w.natOf.Add(r, w.rows.Ref(r, router), w.nat.Want(r, owner, columns...))
}

// AddGatewayChassis makes a router's port a distributed gateway port, on the first of some Nodes that is alive.
func (w *Routers) AddGatewayChassis(r *derive.Run, port string, owner objects.Key, nodes []GatewayNode) {
	t := nb.GatewayChassisTable
	for place, node := range nodes {
		row := port + "_" + node.Name
		priority := int64(len(nodes) - place)
		w.gatewayChassis.Want(r, row, t.Name.Is(row), t.ChassisName.Is(node.Chassis), t.Priority.Is(priority), ExternalIDs.Is(By(owner)))
		w.gatewaysOf.Add(r, w.ports.Ref(r, port), w.gatewayChassis.Ref(r, row))
	}
}

func (w *Routers) AddPort(r *derive.Run, vpc, toward string, mac ether.MAC, networks []netip.Prefix, columns ...ovsdb.Field) (name string) {
	name, table := vpc+"-"+toward, nb.LogicalRouterPortTable
	w.ports.Want(r, name, append(columns, table.Name.Is(name), table.MAC.Is(mac.String()), table.Networks.Is(Texts(networks)...))...)
	w.portsOf.Add(r, w.rows.Ref(r, vpc), w.ports.Ref(r, name))
	return name
}

// Add makes one. Any but a Vpc's own is a gateway's, and so is on an external Subnet.
func (w *Routers) Add(r *derive.Run, name string, owner objects.Key) {
	w.rows.Want(r, name, nb.LogicalRouterTable.Name.Is(name), ExternalIDs.Is(By(owner)))
	// Each new Pod announces itself, which would otherwise cost a MAC binding.
	w.SetOption(r, name, alwaysLearnsOption, "false")
	if owner.Kind != objects.KindVpc {
		w.ResolveOnDemand(r, name)
	}
}

// ResolveOnDemand is for a router that shares a switch with any number of others.
// If each knew all of those, flows and MAC bindings would grow with the square of their number.
func (w *Routers) ResolveOnDemand(r *derive.Run, router string) {
	w.SetOption(r, router, asksRoutersOption, "true")
}

// SetOption sets one key of a router's options.
func (w *Routers) SetOption(r *derive.Run, router, key, value string) {
	w.options.Set(r, w.rows.Ref(r, router), key, value)
}

// AddStaticRoute gives a router one. The columns, in their order, are its identity.
func (w *Routers) AddStaticRoute(r *derive.Run, router string, owner objects.Key, columns ...ovsdb.Field) {
	w.routesOf.Add(r, w.rows.Ref(r, router), w.routes.Want(r, owner, columns...))
}

// AddPolicy gives a router one. The rule, which may be empty, says in words which part of the owner that is for.
func (w *Routers) AddPolicy(r *derive.Run, router string, owner objects.Key, rule string, columns ...ovsdb.Field) {
	w.policiesOf.Add(r, w.rows.Ref(r, router), w.policies.wantFor(r, owner, rule, columns...))
}
