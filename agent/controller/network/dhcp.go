package network

import (
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A DHCPOptions is the rows of DHCP options that a port refers to. Either may be zero.
type DHCPOptions struct{ V4, V6 ovsdb.UUID }

// DhcpOptionsOf returns none if the Subnet has no DHCP.
func (t *Topology) DhcpOptionsOf(r *derive.Run, e *endpoint.Endpoint, subnet string) DHCPOptions {
	byMTUs := t.dhcp.OrZero(r, subnet)
	if e.Role == endpoint.Host || len(byMTUs) == 0 {
		return byMTUs[""]
	}
	mtus := t.mtus.OrZero(r, e.Node)
	return byMTUs[mtus]
}

// declareDHCP gives the Subnets that ask for it their options. Those have the MTU that a Pod's host gives its interface.
func (t *Topology) declareDHCP() {
	options := owned.OwnByContent(t.sink, nb.DHCPOptionsTable.Name)
	t.mtus = derive.Map(t.nodes, "Node's MTUs", func(_ *derive.Run, name string, n *objects.Node) (string, bool) {
		return objects.ParseMTUs(n.Annotations[objects.AnnotationMTUs]).String(), t.site.Covers(name)
	})
	texts := derive.NewSet[string](t.engine, "MTUs in use")
	derive.Each(t.mtus, "MTUs in use", func(r *derive.Run, _, text string) { texts.Add(r, text) })
	inUse := derive.NewIndex(derive.Distinct(texts), func(string, struct{}) (rows.Only, bool) { return rows.Only{}, true })
	t.dhcp = derive.Map(t.subnets.Layouts, "DHCP", func(r *derive.Run, name string, l *objects.Layout) (map[string]DHCPOptions, bool) {
		spec := t.subnets.Specs.OrZero(r, name)
		if !spec.EnableDHCP {
			return nil, false
		}
		network := objects.Overlay
		if l.Vlan != "" {
			wire, _ := t.vlans.WireOf(r, l)
			network = wire.Network
		}
		leases := map[string]DHCPOptions{}
		for _, text := range append(inUse.Keys(r, rows.Only{}), "") {
			leases[text] = addDHCPOptions(r, options, name, spec, l.Blocks, objects.ParseMTUs(text).Of(spec, l, network))
		}
		return leases, true
	})
}

func addDHCPOptions(r *derive.Run, options owned.ByContent, subnet string, spec objects.SubnetSpec, blocks []objects.Block, mtu int,
) (ids DHCPOptions) {
	table := nb.DHCPOptionsTable
	mac := owned.GatewayMAC(subnet).String()
	for _, b := range blocks {
		id := &ids.V6
		text := spec.DHCPv6Options
		settings := map[string]string{"server_id": mac}
		if gateway := b.Gateway.String(); b.Gateway.Is4() {
			id, text = &ids.V4, spec.DHCPv4Options
			settings = map[string]string{"server_id": gateway, "router": gateway, "server_mac": mac, "lease_time": "3600"}
			if mtu != 0 {
				settings["mtu"] = objects.TextOf(mtu)
			}
		}
		*id = options.Want(r, objects.KindSubnet.Named(subnet), table.CIDR.Is(b.CIDR.String()), table.Options.Is(overlay(settings, text)))
	}
	return ids
}
