package network

import (
	"maps"
	"net/netip"
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/underlay"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

// overlay puts an operator's list of key=value over some defaults.
func overlay(defaults map[string]string, text string) map[string]string {
	maps.Copy(defaults, objects.ParseOptions(text))
	return defaults
}

// Topology is the routers and switches, and what joins them.
type Topology struct {
	Peerings *derive.Table[string, Peerings]
	// mtus holds each Node's objects.MTUs as a text. Most Nodes have the same.
	mtus      *derive.Table[string, string]
	mtusInUse *derive.Index[rows.Only, string, struct{}]
	dhcpRows  owned.ByContent
	// dhcp has, by Subnet, the rows for each of those texts, and under the empty one for a Node that has not told.
	dhcp *derive.Table[string, map[string]DHCPOptions]

	engine   *derive.Engine
	sink     *rows.Sink
	site     site.Site
	vpcs     *derive.Table[string, *objects.Vpc]
	nodes    *derive.Table[string, *objects.Node]
	switches *owned.Switches
	routers  *owned.Routers
	vlans    *underlay.Vlans
	subnets  *Subnets
}

// NewTopology makes a router of each Vpc and a switch of each Subnet, with the names that Kube-OVN gives them.
func NewTopology(engine *derive.Engine, sink *rows.Sink, site site.Site, vpcs *derive.Table[string, *objects.Vpc],
	nodes *derive.Table[string, *objects.Node], switches *owned.Switches, routers *owned.Routers, vlans *underlay.Vlans, subnets *Subnets,
) *Topology {
	t := &Topology{
		engine: engine, sink: sink, site: site, vpcs: vpcs, nodes: nodes, switches: switches, routers: routers, vlans: vlans,
		subnets: subnets,
	}
	routerPort, lsp := nb.LogicalRouterPortTable, nb.LogicalSwitchPortTable
	derive.Each(t.vpcs, "router", func(r *derive.Run, name string, v *objects.Vpc) {
		t.routers.Add(r, name, v.Key())
	})
	t.declarePeerings()
	t.declareMTUs()

	derive.Each(t.subnets.Blocks, "switch", func(r *derive.Run, name string, blocks []objects.Block) {
		layout := t.subnets.Layouts.Must(r, name)
		spec := t.subnets.Specs.OrZero(r, name)
		owner := owned.ExternalIDs.Is(owned.By(objects.KindSubnet.Named(name)))
		t.switches.Add(r, name, objects.KindSubnet.Named(name))
		if !layout.IsRouted() {
			return
		}
		var networks []netip.Prefix
		var options, advertised map[string]string
		for _, b := range blocks {
			networks = append(networks, netip.PrefixFrom(b.Gateway, b.CIDR.Bits()))
			if b.Gateway.Is6() {
				advertised = t.advertisementOf(r, name, spec, layout)
			}
		}
		if spec.RouteTable != "" {
			options = map[string]string{"route_table": spec.RouteTable}
		}
		gateway := t.routers.AddPort(r, layout.Vpc, name, t.subnets.GatewayMAC(r, name), networks, routerPort.Peer.Unset(),
			routerPort.Options.Is(options), routerPort.IPv6RAConfigs.Is(advertised), owner)
		link := map[string]string{"router-port": gateway}
		if proxied := t.subnets.proxiedIn(r, name, layout); len(proxied) > 0 {
			link["arp_proxy"] = strings.Join(owned.Texts(proxied), " ")
		}
		t.switches.AddPort(r, name, name+"-"+layout.Vpc, lsp.Type.Is("router"), lsp.Addresses.Is("router"), lsp.PortSecurity.Is(),
			lsp.Options.Is(link), owner)
	})
	t.declareDHCP()
	return t
}
