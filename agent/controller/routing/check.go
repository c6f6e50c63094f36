package routing

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/controller/transit"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A Routing is those of a Vpc's routes that can work, and the first fault among the rest.
type Routing struct {
	Routes    []objects.Route
	equalHops map[destination][]netip.Addr
	policies  []PolicyRoute
	// rerouting holds an address of the router for each next hop of those.
	rerouting []netip.Addr
	// tables starts with the main one, and has those that Subnets use.
	tables []RouteTable
	watch  watch
	status.Refusal
}

// A destination is what equal routes share.
type destination struct {
	table    string
	prefix   netip.Prefix
	bySource bool
}

func destinationOf(route objects.Route) destination {
	return destination{table: route.Table, prefix: route.To, bySource: route.BySource}
}

type PolicyRoute struct {
	field, action string
	priority      int64
	match         lflow.Match
	hops          []netip.Addr
}

type RouteTable struct {
	Name     string
	subnets  []string
	networks []netip.Prefix
	HasNAT   bool
}

func (g Routing) hasDefault(table string, everywhere netip.Prefix) bool {
	return len(g.equalHops[destination{table: table, prefix: everywhere}]) > 0
}

func (g *Routing) addUse(subnet string, use tableUse) {
	at := slices.IndexFunc(g.tables, func(t RouteTable) bool { return t.Name == use.Table })
	if at < 0 {
		at = len(g.tables)
		g.tables = append(g.tables, RouteTable{Name: use.Table})
	}
	t := &g.tables[at]
	t.subnets = append(t.subnets, subnet)
	t.networks = append(t.networks, use.networks...)
	t.HasNAT = t.HasNAT || use.hasNAT
}

// takeRoutes leaves out each static route that cannot work, and returns the first cause.
func (g *Routing) takeRoutes(v *objects.Vpc, neighbors neighborhoods) (first status.Refusal) {
	var looping []objects.Route
	for i, written := range v.Spec.StaticRoutes {
		route, isValid := written.Parse()
		if !isValid {
			continue
		}
		fault := cmp.Or(neighbors.check(route.Via), neighbors.checkDestination(route))
		isOwn := neighbors.isRouter(route.Via)
		isDefault := route.To.Bits() == 0 && !route.BySource
		switch {
		case isOwn && isDefault && neighbors.find(route.Via).subnet == objects.JoinSubnet:
			fault = status.Refusal{} // Kube-OVN writes the built-in route into the spec
		case isOwn:
			looping = append(looping, route)
			// Kube-OVN's users write one so that packets get as far as the policies.
			if len(g.rerouting) > 0 {
				fault = status.Refusal{}
			}
		case !fault.IsRefused():
			g.add(route)
		case fault.Reason == objects.ReasonBadNextHop && !route.BySource && !isDefault:
			// What was meant for that hop must not take the way out.
			route.Via = neighbors.anyRouter(route.Via.Is4())
			if route.Via.IsValid() {
				looping = append(looping, route)
			}
		}
		if !slices.ContainsFunc(g.tables, func(t RouteTable) bool { return t.Name == route.Table }) {
			fault = cmp.Or(fault, status.Refuse(objects.ReasonNeverApplies, "no Subnet of the Vpc has the routeTable %q", route.Table))
		}
		first = cmp.Or(first, fault.At(fmt.Sprintf("spec.staticRoutes[%d]", i)))
	}
	// A route to the router itself drops, which may be meant. It must not take a share from an equal one.
	for _, route := range looping {
		if len(g.equalHops[destinationOf(route)]) == 0 {
			g.add(route)
		}
	}
	return first
}

func (g *Routing) add(route objects.Route) {
	g.Routes = append(g.Routes, route)
	g.equalHops[destinationOf(route)] = append(g.equalHops[destinationOf(route)], route.Via)
}

// takePolicies is takeRoutes for policyRoutes. One that drops or allows is always taken.
func (g *Routing) takePolicies(v *objects.Vpc, neighbors neighborhoods) (first status.Refusal) {
	for i, written := range v.Spec.PolicyRoutes {
		hops, errs := written.NextHops("")
		if len(errs) > 0 {
			continue
		}
		p := PolicyRoute{field: fmt.Sprintf("spec.policyRoutes[%d]", i), action: written.Action, priority: written.Priority}
		p.match, _ = lflow.ParseMatch(written.Match)
		for _, hop := range hops {
			fault := neighbors.check(hop)
			first = cmp.Or(first, fault.At(p.field))
			if !fault.IsRefused() {
				p.hops = append(p.hops, hop)
				g.rerouting = append(g.rerouting, neighbors.routerToward(hop))
			}
		}
		if len(p.hops) == 0 {
			// These drop, as they lead to no one.
			p.hops = slices.DeleteFunc(slices.Clone(hops), func(hop netip.Addr) bool { return neighbors.find(hop) == nil })
		}
		if len(p.hops) > 0 || len(hops) == 0 {
			g.policies = append(g.policies, p)
		}
	}
	return first
}

// A neighborhood is a network on which a router has a port.
type neighborhood struct {
	// router is its address there, with the network's length.
	router netip.Prefix
	// subnet or peering names what the network is, if the controller knows.
	subnet, peering string
	peers           []netip.Prefix
	// gatewayPort is the router's port, on an external Subnet.
	gatewayPort string
	// isDoubtful means that it may be another router's.
	isDoubtful bool
}

type neighborhoods []neighborhood

// find returns the narrowest that has an address, or nil.
func (list neighborhoods) find(ip netip.Addr) (found *neighborhood) {
	for i, n := range list {
		if n.router.Contains(ip) && (found == nil || !n.isDoubtful && n.router.Bits() > found.router.Bits()) {
			found = &list[i]
		}
	}
	return found
}

func (list neighborhoods) isRouter(ip netip.Addr) bool {
	n := list.find(ip)
	return n != nil && !n.isDoubtful && n.router.Addr() == ip
}

func (list neighborhoods) anyRouter(is4 bool) netip.Addr {
	for _, n := range list {
		if n.subnet != "" && n.router.Addr().Is4() == is4 {
			return n.router.Addr()
		}
	}
	return netip.Addr{}
}

// routerToward takes a next hop that has passed check.
func (list neighborhoods) routerToward(hop netip.Addr) netip.Addr {
	return list.find(hop).router.Addr()
}

func (list neighborhoods) check(hop netip.Addr) status.Refusal {
	n := list.find(hop)
	switch {
	case n == nil:
		return status.Refuse(objects.ReasonBadNextHop, "the next hop %v is on no Subnet or peering of the Vpc's router", hop)
	case list.isRouter(hop):
		return status.Refuse(objects.ReasonBadNextHop, "the next hop %v is the Vpc's router itself, which drops what is led there", hop)
	case n.subnet != "" && !(objects.Block{CIDR: n.router.Masked()}).Hosts().Contains(hop):
		return status.Refuse(objects.ReasonBadNextHop, "the next hop %v is the network or broadcast address of the Subnet %s", hop,
			n.subnet)
	case n.peering != "" && !slices.ContainsFunc(n.peers, func(peer netip.Prefix) bool { return peer.Addr() == hop }):
		const format = "the next hop %v is not the localConnectIP of the Vpc %s, which is %s"
		return status.Refuse(objects.ReasonBadNextHop, format, hop, n.peering, objects.JoinNetworks(n.peers))
	}
	return status.Refusal{}
}

func (list neighborhoods) checkDestination(route objects.Route) status.Refusal {
	for _, n := range list {
		if !route.BySource && n.subnet != "" && n.router.Masked() == route.To {
			return status.Refuse(objects.ReasonNeverApplies, "%v is the network of the Subnet %s, which goes first", route.To, n.subnet)
		}
	}
	return status.Refusal{}
}

func (rs *Routes) declareRoutings() {
	uses := derive.Map(rs.subnets.Layouts, "Subnet's route table", rs.tableUseOf)
	usesIn := derive.NewIndex(uses, func(_ string, u tableUse) (string, bool) { return u.Vpc, true })
	filled := derive.NewSet[owned.RouteTable](rs.engine, "table with routes")
	foreign := rs.findForeignNetworks()
	rs.ByVpc = derive.Map(rs.vpcs, "routing", func(r *derive.Run, name string, v *objects.Vpc) (Routing, bool) {
		g := Routing{equalHops: map[destination][]netip.Addr{}, tables: []RouteTable{{}}}
		for _, subnet := range usesIn.Keys(r, name) {
			use := uses.OrZero(r, subnet)
			g.addUse(subnet, use)
		}
		for _, table := range v.RouteTables() {
			filled.Add(r, owned.RouteTable{Vpc: name, Table: table})
		}
		var neighbors neighborhoods
		if len(v.Spec.StaticRoutes)+len(v.Spec.PolicyRoutes) > 0 {
			neighbors = rs.neighborhoodsOf(r, v)
			for _, address := range foreign.Keys(r, rows.Only{}) {
				neighbors = append(neighbors, neighborhood{router: address, isDoubtful: true})
			}
			policyFault := g.takePolicies(v, neighbors)
			g.Refusal = cmp.Or(g.takeRoutes(v, neighbors), policyFault)
		}
		watchFault := rs.takeWatch(r, &g, v, neighbors)
		g.Refusal = cmp.Or(g.Refusal, watchFault)
		return g, true
	})
	rs.filledTables = derive.Distinct(filled)
}

type tableUse struct {
	owned.RouteTable
	networks []netip.Prefix
	hasNAT   bool
}

func (rs *Routes) tableUseOf(r *derive.Run, subnet string, l *objects.Layout) (tableUse, bool) {
	spec := rs.subnets.Specs.OrZero(r, subnet)
	return tableUse{
		RouteTable: owned.RouteTable{Vpc: l.Vpc, Table: spec.RouteTable}, networks: l.Networks(), hasNAT: spec.NATOutgoing,
	}, l.IsRouted()
}

// CheckRouteTable finds a Subnet that has left the main table's routes for none.
func (rs *Routes) CheckRouteTable(r *derive.Run, vpc, table string) status.Refusal {
	if table == "" || rs.filledTables.Has(r, owned.RouteTable{Vpc: vpc, Table: table}) {
		return status.Refusal{}
	}
	const format = "spec.routeTable: the Vpc %s has no route in the table %q, so none of its staticRoutes applies"
	return status.Refuse(objects.ReasonNeverApplies, format, vpc, table)
}

func (rs *Routes) neighborhoodsOf(r *derive.Run, v *objects.Vpc) (list neighborhoods) {
	for _, subnet := range rs.subnets.InVpc.Keys(r, v.Name) {
		l := rs.subnets.Layouts.Must(r, subnet)
		for _, b := range l.Blocks {
			if l.IsRouted() {
				list = append(list, neighborhood{router: netip.PrefixFrom(b.Gateway, b.CIDR.Bits()), subnet: subnet})
			}
		}
	}
	peers := rs.peerings.OrZero(r, v.Name)
	for _, l := range peers.Links {
		for _, address := range l.Own {
			list = append(list, neighborhood{router: address, peering: l.Remote, peers: l.Far})
		}
	}
	for _, subnet := range v.Externals() {
		port := endpoint.ExternalPortOf(v.Name, subnet)
		a := rs.assignments.OfGateway(r, port)
		for _, address := range a.Port.Addresses {
			if !a.IsRefused() {
				list = append(list, neighborhood{router: address.IP, subnet: subnet, gatewayPort: port.RouterPortOn(v.Name)})
			}
		}
	}
	for _, id := range rs.interconnectLinksOf(v.Name) {
		for _, network := range transit.LinkNetworks {
			list = append(list, neighborhood{router: ipam.Plus(network, 4*int64(id)), isDoubtful: true})
		}
	}
	return list
}

func (rs *Routes) interconnectLinksOf(vpc string) (ids []int) {
	for _, peer := range rs.clusters.Peers {
		for _, l := range peer.Links {
			if l.Vpc == vpc {
				ids = append(ids, l.ID)
			}
		}
	}
	return ids
}

// findForeignNetworks returns those of router ports that the objects do not account for: another client's, or
// what is kept of a Subnet that cannot be read. northd judges a next hop on those.
func (rs *Routes) findForeignNetworks() *derive.Index[rows.Only, netip.Prefix, struct{}] {
	networks := derive.NewSet[netip.Prefix](rs.engine, "foreign network")
	ports := rows.Read(rs.north, nb.LogicalRouterPortTable.Table)
	derive.Each(ports, "foreign router port", func(r *derive.Run, _ ovsdb.UUID, row nb.LogicalRouterPort) {
		kind, name, _ := strings.Cut(row.ExternalIDs().Get(owned.OwnerKey), "/")
		if kind != "" && (objects.Kind(kind) != objects.KindSubnet || rs.subnets.Layouts.Has(r, name)) {
			return
		}
		for text := range row.Networks().All() {
			if network, err := netip.ParsePrefix(text); err == nil {
				networks.Add(r, network)
			}
		}
	})
	return derive.NewIndex(derive.Distinct(networks), func(netip.Prefix, struct{}) (rows.Only, bool) { return rows.Only{}, true })
}
