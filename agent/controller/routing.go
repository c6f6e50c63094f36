package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A routing is those of a Vpc's routes that can work, and the first fault among the rest.
type routing struct {
	routes    []objects.Route
	equalHops map[destination][]netip.Addr
	policies  []policyRoute
	// rerouting holds an address of the router for each next hop of those.
	rerouting []netip.Addr
	// tables starts with the main one, and has those that Subnets use.
	tables []routeTable
	refusal
}

// A destination is what equal routes share.
type destination struct {
	table    string
	prefix   netip.Prefix
	bySource bool
}

func destinationOf(route objects.Route) destination {
	return destination{route.Table, route.To, route.BySource}
}

type policyRoute struct {
	field, action string
	priority      int64
	match         lflow.Match
	hops          []netip.Addr
}

type routeTable struct {
	name     string
	subnets  []string
	networks []netip.Prefix
	hasNAT   bool
}

// A vpcTable names a route table. The main one has no name.
type vpcTable struct{ vpc, table string }

func (g routing) hasDefault(table string, everywhere netip.Prefix) bool {
	return len(g.equalHops[destination{table: table, prefix: everywhere}]) > 0
}

// tablesOf returns the tables that a Vpc's routes name.
func tablesOf(v *objects.Vpc) (names []string) {
	for _, route := range v.Routes() {
		if route.Table != "" && !slices.Contains(names, route.Table) {
			names = append(names, route.Table)
		}
	}
	return names
}

func (c *controller) declareRoutings() {
	uses := derive.Map(c.layouts, "Subnet's route table", c.tableUseOf)
	usesIn := derive.NewIndex(uses, func(_ string, u tableUse) (string, bool) { return u.vpc, true })
	filled, foreign := derive.NewSet[vpcTable](c.engine, "table with routes"), c.findForeignNetworks()
	c.routings = derive.Map(c.vpcs, "routing", func(r *derive.Run, name string, v *objects.Vpc) (routing, bool) {
		g := routing{equalHops: map[destination][]netip.Addr{}, tables: []routeTable{{}}}
		for _, subnet := range usesIn.Keys(r, name) {
			use, _ := uses.Get(r, subnet)
			g.addUse(subnet, use)
		}
		for _, table := range tablesOf(v) {
			filled.Add(r, vpcTable{name, table})
		}
		if len(v.Spec.StaticRoutes)+len(v.Spec.PolicyRoutes) > 0 {
			neighbors := c.neighborhoodsOf(r, v)
			for _, address := range foreign.Keys(r, all{}) {
				neighbors = append(neighbors, neighborhood{router: address, isDoubtful: true})
			}
			policyFault := g.takePolicies(v, neighbors)
			g.refusal = cmp.Or(g.takeRoutes(v, neighbors), policyFault)
		}
		return g, true
	})
	c.filledTables = derive.Distinct(filled)
}

type tableUse struct {
	vpcTable
	networks []netip.Prefix
	hasNAT   bool
}

func (c *controller) tableUseOf(r *derive.Run, subnet string, l *objects.Layout) (tableUse, bool) {
	spec, _ := c.specs.Get(r, subnet)
	return tableUse{vpcTable{l.Vpc, spec.RouteTable}, l.Networks(), spec.NATOutgoing}, l.IsRouted()
}

func (g *routing) addUse(subnet string, use tableUse) {
	at := slices.IndexFunc(g.tables, func(t routeTable) bool { return t.name == use.table })
	if at < 0 {
		at = len(g.tables)
		g.tables = append(g.tables, routeTable{name: use.table})
	}
	t := &g.tables[at]
	t.subnets = append(t.subnets, subnet)
	t.networks = append(t.networks, use.networks...)
	t.hasNAT = t.hasNAT || use.hasNAT
}

// checkRouteTable finds a Subnet that has left the main table's routes for none.
func (c *controller) checkRouteTable(r *derive.Run, vpc, table string) refusal {
	if table == "" || c.filledTables.Has(r, vpcTable{vpc, table}) {
		return refusal{}
	}
	const format = "spec.routeTable: the Vpc %s has no route in the table %q, so none of its staticRoutes applies"
	return refuse(objects.ReasonNeverApplies, format, vpc, table)
}

// takeRoutes leaves out each static route that cannot work, and returns the first cause.
func (g *routing) takeRoutes(v *objects.Vpc, neighbors neighborhoods) (first refusal) {
	var looping []objects.Route
	for i, written := range v.Spec.StaticRoutes {
		route, isValid := written.Parse()
		if !isValid {
			continue
		}
		fault := cmp.Or(neighbors.check(route.Via), neighbors.checkDestination(route))
		isOwn, isDefault := neighbors.isRouter(route.Via), route.To.Bits() == 0 && !route.BySource
		switch {
		case isOwn && isDefault && neighbors.find(route.Via).subnet == objects.JoinSubnet:
			fault = refusal{} // Kube-OVN writes the built-in route into the spec
		case isOwn:
			looping = append(looping, route)
			// Kube-OVN's users write one so that packets get as far as the policies.
			if len(g.rerouting) > 0 {
				fault = refusal{}
			}
		case fault.reason == "":
			g.add(route)
		case fault.reason == objects.ReasonBadNextHop && !route.BySource && !isDefault:
			// What was meant for that hop must not take the way out.
			route.Via = neighbors.anyRouter(route.Via.Is4())
			if route.Via.IsValid() {
				looping = append(looping, route)
			}
		}
		if !slices.ContainsFunc(g.tables, func(t routeTable) bool { return t.name == route.Table }) {
			fault = cmp.Or(fault, refuse(objects.ReasonNeverApplies, "no Subnet of the Vpc has the routeTable %q", route.Table))
		}
		first = cmp.Or(first, fault.at(fmt.Sprintf("spec.staticRoutes[%d]", i)))
	}
	// A route to the router itself drops, which may be meant. It must not take a share from an equal one.
	for _, route := range looping {
		if len(g.equalHops[destinationOf(route)]) == 0 {
			g.add(route)
		}
	}
	return first
}

func (g *routing) add(route objects.Route) {
	g.routes = append(g.routes, route)
	g.equalHops[destinationOf(route)] = append(g.equalHops[destinationOf(route)], route.Via)
}

// takePolicies is takeRoutes for policyRoutes. One that drops or allows is always taken.
func (g *routing) takePolicies(v *objects.Vpc, neighbors neighborhoods) (first refusal) {
	for i, written := range v.Spec.PolicyRoutes {
		hops, errs := written.NextHops("")
		if len(errs) > 0 {
			continue
		}
		p := policyRoute{field: fmt.Sprintf("spec.policyRoutes[%d]", i), action: written.Action, priority: written.Priority}
		p.match, _ = lflow.ParseMatch(written.Match)
		for _, hop := range hops {
			fault := neighbors.check(hop)
			first = cmp.Or(first, fault.at(p.field))
			if fault.reason == "" {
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
	// isDoubtful means that it may be another router's.
	isDoubtful bool
}

type neighborhoods []neighborhood

func (c *controller) neighborhoodsOf(r *derive.Run, v *objects.Vpc) (list neighborhoods) {
	for _, subnet := range c.subnetsIn.Keys(r, v.Name) {
		l, _ := c.layouts.Get(r, subnet)
		for _, b := range l.Blocks {
			if l.IsRouted() {
				list = append(list, neighborhood{router: netip.PrefixFrom(b.Gateway, b.CIDR.Bits()), subnet: subnet})
			}
		}
	}
	peers, _ := c.peerings.Get(r, v.Name)
	for _, l := range peers.links {
		for _, address := range l.own {
			list = append(list, neighborhood{router: address, peering: l.remote, peers: l.far})
		}
	}
	for _, subnet := range v.Externals() {
		a := c.assignmentOf(r, externalEnd(v.Name, subnet))
		for _, address := range a.port.Addresses {
			if a.reason == "" {
				list = append(list, neighborhood{router: address.IP, subnet: subnet})
			}
		}
	}
	for _, id := range c.interconnectLinksOf(v.Name) {
		for _, network := range linkNetworks {
			list = append(list, neighborhood{router: plus(network, 4*int64(id)), isDoubtful: true})
		}
	}
	return list
}

func (c *controller) interconnectLinksOf(vpc string) (ids []int) {
	for _, peer := range c.Interconnect.Peers {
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
func (c *controller) findForeignNetworks() *derive.Index[all, netip.Prefix, struct{}] {
	networks := derive.NewSet[netip.Prefix](c.engine, "foreign network")
	ports := rows.Read(c.nb, nb.LogicalRouterPortTable.Table)
	derive.Each(ports, "foreign router port", func(r *derive.Run, _ ovsdb.UUID, row nb.LogicalRouterPort) {
		kind, name, _ := strings.Cut(row.ExternalIDs().Get(ownerKey), "/")
		if kind != "" && (objects.Kind(kind) != objects.KindSubnet || c.layouts.Has(r, name)) {
			return
		}
		for text := range row.Networks().All() {
			if network, err := netip.ParsePrefix(text); err == nil {
				networks.Add(r, network)
			}
		}
	})
	return derive.NewIndex(derive.Distinct(networks), func(netip.Prefix, struct{}) (all, bool) { return all{}, true })
}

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

func (list neighborhoods) check(hop netip.Addr) refusal {
	n := list.find(hop)
	switch {
	case n == nil:
		return refuse(objects.ReasonBadNextHop, "the next hop %v is on no Subnet or peering of the Vpc's router", hop)
	case list.isRouter(hop):
		return refuse(objects.ReasonBadNextHop, "the next hop %v is the Vpc's router itself, which drops what is led there", hop)
	case n.subnet != "" && !(objects.Block{CIDR: n.router.Masked()}).Hosts().Contains(hop):
		return refuse(objects.ReasonBadNextHop, "the next hop %v is the network or broadcast address of the Subnet %s", hop, n.subnet)
	case n.peering != "" && !slices.ContainsFunc(n.peers, func(peer netip.Prefix) bool { return peer.Addr() == hop }):
		const format = "the next hop %v is not the localConnectIP of the Vpc %s, which is %s"
		return refuse(objects.ReasonBadNextHop, format, hop, n.peering, objects.JoinNetworks(n.peers))
	}
	return refusal{}
}

func (list neighborhoods) checkDestination(route objects.Route) refusal {
	for _, n := range list {
		if !route.BySource && n.subnet != "" && n.router.Masked() == route.To {
			return refuse(objects.ReasonNeverApplies, "%v is the network of the Subnet %s, which goes first", route.To, n.subnet)
		}
	}
	return refusal{}
}
