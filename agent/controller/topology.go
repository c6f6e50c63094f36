package controller

import (
	"crypto/sha256"
	"fmt"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

type topologyTables struct {
	verdicts *derive.Table[string, verdict]
	// layouts holds the Subnets that are in force.
	layouts *derive.Table[string, *objects.Layout]
	// segments holds what this zone owns of each: with one zone, all of it.
	segments *derive.Table[string, []objects.Block]

	switches    *rows.Owned[string]
	switchPorts *rows.Owned[string]
	portsOf     *rows.Members[ovsdb.UUID]
}

// macOf returns a locally administered address that follows from a name.
func macOf(name string) ether.MAC {
	sum := sha256.Sum256([]byte(name))
	sum[0] = sum[0]&^1 | 2
	return ether.MAC(sum[:6])
}

func gatewayMAC(subnet string) ether.MAC { return macOf("gateway of " + subnet) }

func ownByName[R any](c *controller, table ovsdb.Table[R]) *rows.Owned[string] {
	plain := ovsdb.Table[*ovsdb.Row]{Name: table.Name, View: func(row *ovsdb.Row) *ovsdb.Row { return row }}
	return rows.Own(c.sink, plain, func(row *ovsdb.Row) (string, bool) { return ovsdb.Column[string]("name").Of(row), isOurs(row) })
}

// declareTopology makes a router of each Vpc and a switch of each Subnet, with
// the names that Kube-OVN gives them.
func (c *controller) declareTopology() {
	router, routerPort, ls := nb.LogicalRouterTable, nb.LogicalRouterPortTable, nb.LogicalSwitchTable
	routers, routerPorts := ownByName(c, router.Table), ownByName(c, routerPort.Table)
	interfacesOf := rows.OwnMembers(c.sink, router.Table, router.Ports, ourMembers[nb.LogicalRouter](routerPort.Table.Name))
	c.switches, c.switchPorts = ownByName(c, ls.Table), ownByName(c, nb.LogicalSwitchPortTable.Table)
	c.portsOf = rows.OwnMembers(c.sink, ls.Table, ls.Ports, ourMembers[nb.LogicalSwitch](nb.LogicalSwitchPortTable.Table.Name))

	derive.Each(c.vpcs.Table, "router", func(r *derive.Run, name string, v *objects.Vpc) {
		routers.Want(r, name, router.Name.Is(name), externalIDs.Is(ownedBy(v.Key())))
	})
	c.declareRoutes(routers)

	c.segments = derive.Map(c.layouts, "segment", func(_ *derive.Run, _ string, l *objects.Layout) ([]objects.Block, bool) { return l.Blocks, true })
	derive.Each(c.segments, "switch", func(r *derive.Run, name string, blocks []objects.Block) {
		layout, _ := c.layouts.Get(r, name)
		owner := externalIDs.Is(ownedBy(objects.KindSubnet.Named(name)))
		c.switches.Want(r, name, ls.Name.Is(name), owner)

		var networks []string
		for _, b := range blocks {
			networks = append(networks, netip.PrefixFrom(b.Gateway, b.CIDR.Bits()).String())
		}
		gateway, lsp := layout.Vpc+"-"+name, nb.LogicalSwitchPortTable
		routerPorts.Want(r, gateway, routerPort.Name.Is(gateway), routerPort.MAC.Is(gatewayMAC(name).String()), routerPort.Networks.Is(networks...), owner)
		interfacesOf.Add(r, routers.Ref(r, layout.Vpc), routerPorts.Ref(r, gateway))
		c.addSwitchPort(r, name, name+"-"+layout.Vpc,
			lsp.Type.Is("router"), lsp.Addresses.Is("router"), lsp.PortSecurity.Is(), lsp.Options.Is(map[string]string{"router-port": gateway}), owner)
	})
}

func (c *controller) addSwitchPort(r *derive.Run, subnet, name string, columns ...ovsdb.Field) {
	c.switchPorts.Want(r, name, append(columns, nb.LogicalSwitchPortTable.Name.Is(name))...)
	c.portsOf.Add(r, c.switches.Ref(r, subnet), c.switchPorts.Ref(r, name))
}

func (c *controller) declareRoutes(routers *rows.Owned[string]) {
	table := nb.LogicalRouterStaticRouteTable
	keyOf := func(owner, to, via string) string { return fmt.Sprintf("%s via %s of %s", to, via, owner) }
	routes := rows.Own(c.sink, table.Table, func(row nb.LogicalRouterStaticRoute) (string, bool) {
		return keyOf(row.ExternalIDs().Get(ownerKey), row.IPPrefix(), row.Nexthop()), isOurs(row.Row)
	})
	routesOf := rows.OwnMembers(c.sink, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.StaticRoutes, ourMembers[nb.LogicalRouter](table.Name))
	derive.Each(c.vpcs.Table, "static routes", func(r *derive.Run, name string, v *objects.Vpc) {
		for _, route := range v.Routes() {
			owner, to, via := ownedBy(v.Key()), route.To.String(), route.Via.String()
			key := keyOf(owner[ownerKey], to, via)
			routes.Want(r, key, table.IPPrefix.Is(to), table.Nexthop.Is(via), externalIDs.Is(owner))
			routesOf.Add(r, routers.Ref(r, name), routes.Ref(r, key))
		}
	})
}
