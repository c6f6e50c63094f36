package controller

import (
	"crypto/sha256"
	"maps"
	"net/netip"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

const switchTable, routerTable = "Logical_Switch", "Logical_Router"

type topologyTables struct {
	verdicts *derive.Table[string, verdict]
	// layouts holds the Subnets that are in force.
	layouts   *derive.Table[string, *objects.Layout]
	subnetsIn *derive.Index[string, string, *objects.Layout]
	// segments holds their networks and gateways. Which addresses of those a zone may give is in taken.
	segments *derive.Table[string, []objects.Block]
	// portOwners has the owner of each name that an operator's object gives a port.
	portOwners *derive.Table[string, objects.Key]
	// specs holds the spec in force of each Subnet, or else the one that it asks for.
	specs  *derive.Table[string, objects.SubnetSpec]
	leases dhcpTables
	// formerNetworks holds those whose masks a Subnet's Pods may still have.
	formerNetworks *derive.Table[string, []netip.Prefix]
	peerings       *derive.Table[string, peerings]

	routers, routerPorts, switches, switchPorts *rows.Owned[string]
	switchOptions, routerOptions                *rows.Keys[string, string]
	qos                                         nameless
	interfacesOf, portsOf, qosOf                *rows.Members[ovsdb.UUID]
}

// macOf returns a locally administered address that follows from a name.
func macOf(name string) ether.MAC {
	sum := sha256.Sum256([]byte(name))
	sum[0] = sum[0]&^1 | 2
	if balance.IsCarrier(ether.MAC(sum[:6])) {
		sum[1]++
	}
	return ether.MAC(sum[:6])
}

func gatewayMAC(subnet string) ether.MAC { return macOf("gateway of " + subnet) }

// overlay puts an operator's list of key=value over some defaults.
func overlay(defaults map[string]string, text string) map[string]string {
	maps.Copy(defaults, objects.ParseOptions(text))
	return defaults
}

// declareTopology makes a router of each Vpc and a switch of each Subnet, with the names that Kube-OVN gives them.
func (c *controller) declareTopology() {
	routerPort, lsp := nb.LogicalRouterPortTable, nb.LogicalSwitchPortTable
	c.routers, c.routerPorts, c.switches, c.switchPorts = c.ownByName(routerTable), c.ownByName(routerPort.Table.Name), c.ownByName(switchTable), c.ownByName(lsp.Table.Name)
	c.interfacesOf = c.ownMembers(routerTable, nb.LogicalRouterTable.Ports, routerPort.Table.Name)
	c.portsOf = c.ownMembers(switchTable, nb.LogicalSwitchTable.Ports, lsp.Table.Name)
	c.switchOptions = rows.OwnKeys(c.sink, plainTable(switchTable), nb.LogicalSwitchTable.OtherConfig, isAmong("mcast_snoop", "mcast_querier", "mcast_eth_src", "mcast_ip4_src", "mcast_ip6_src",
		balance.ReturnKey, balance.HostsKey))
	c.routerOptions = rows.OwnKeys(c.sink, plainTable(routerTable), nb.LogicalRouterTable.Options, isAmong("mcast_relay"))
	derive.Each(c.vpcs, "router", func(r *derive.Run, name string, v *objects.Vpc) {
		c.routers.Want(r, name, nb.LogicalRouterTable.Name.Is(name), externalIDs.Is(ownedBy(v.Key())))
	})
	c.declarePeerings()

	c.acls = c.ownByContent(nb.ACLTable.Table.Name)
	c.aclsOf = c.ownMembers(switchTable, nb.LogicalSwitchTable.ACLs, nb.ACLTable.Table.Name)
	c.segments = derive.Map(c.layouts, "segment", func(_ *derive.Run, _ string, l *objects.Layout) ([]objects.Block, bool) { return l.Blocks, true })
	derive.Each(c.segments, "switch", func(r *derive.Run, name string, blocks []objects.Block) {
		layout, _ := c.layouts.Get(r, name)
		spec, _ := c.specs.Get(r, name)
		owner := externalIDs.Is(ownedBy(objects.KindSubnet.Named(name)))
		if c.switches.Want(r, name, nb.LogicalSwitchTable.Name.Is(name), owner); !layout.IsRouted() {
			return
		}
		var networks []netip.Prefix
		var options, advertised map[string]string
		for _, b := range blocks {
			if networks = append(networks, netip.PrefixFrom(b.Gateway, b.CIDR.Bits())); b.Gateway.Is6() && spec.EnableIPv6RA {
				advertised = overlay(map[string]string{"address_mode": "dhcpv6_stateful", "send_periodic": "true", "min_interval": "5", "max_interval": "30"}, spec.IPv6RAConfigs)
			}
		}
		if spec.RouteTable != "" {
			options = map[string]string{"route_table": spec.RouteTable}
		}
		gateway := c.addInterface(r, layout.Vpc, name, gatewayMAC(name), networks, routerPort.Peer.Unset(), routerPort.Options.Is(options), routerPort.IPv6RAConfigs.Is(advertised), owner)
		link := map[string]string{"router-port": gateway}
		if proxied := c.proxiedIn(r, name, layout); len(proxied) > 0 {
			link["arp_proxy"] = strings.Join(textsOf(proxied), " ")
		}
		c.addSwitchPort(r, name, name+"-"+layout.Vpc, lsp.Type.Is("router"), lsp.Addresses.Is("router"), lsp.PortSecurity.Is(), lsp.Options.Is(link), owner)
	})
	c.declareDHCP()
}

func (c *controller) addInterface(r *derive.Run, vpc, toward string, mac ether.MAC, networks []netip.Prefix, columns ...ovsdb.Field) (name string) {
	name, table := vpc+"-"+toward, nb.LogicalRouterPortTable
	c.routerPorts.Want(r, name, append(columns, table.Name.Is(name), table.MAC.Is(mac.String()), table.Networks.Is(textsOf(networks)...))...)
	c.interfacesOf.Add(r, c.routers.Ref(r, vpc), c.routerPorts.Ref(r, name))
	return name
}

func (c *controller) addSwitchPort(r *derive.Run, subnet, name string, columns ...ovsdb.Field) {
	c.switchPorts.Want(r, name, append(columns, nb.LogicalSwitchPortTable.Name.Is(name))...)
	c.portsOf.Add(r, c.switches.Ref(r, subnet), c.switchPorts.Ref(r, name))
}
