package network

import (
	"cmp"
	"slices"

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

// DhcpOptionsOf returns none unless the Subnet has DHCP, or the endpoint is a machine or has options of its own.
func (t *Topology) DhcpOptionsOf(r *derive.Run, e *endpoint.Endpoint, subnet string) DHCPOptions {
	byMTUs := t.dhcp.OrZero(r, subnet)
	v4, v6 := e.Meta.Annotations[objects.AnnotationDHCPv4], e.Meta.Annotations[objects.AnnotationDHCPv6]
	hasOwn := e.Role == endpoint.Workload && v4+v6 != ""
	if e.Role == endpoint.Host || len(byMTUs) == 0 && !hasOwn && !e.IsMachine() {
		return byMTUs[""]
	}
	mtus := t.mtus.OrZero(r, e.Node)
	if len(byMTUs) > 0 && !hasOwn {
		return byMTUs[mtus]
	}
	const longestOptions = 4096
	spec := t.subnets.Specs.OrZero(r, subnet)
	if len(v4)+len(v6) > longestOptions {
		r.Problem("its DHCP options are left out, as they are longer than %d bytes", longestOptions)
	} else {
		spec.DHCPv4Options, spec.DHCPv6Options = cmp.Or(v4, spec.DHCPv4Options), cmp.Or(v6, spec.DHCPv6Options)
	}
	l := t.subnets.Layouts.Must(r, subnet)
	return t.addDHCPOptions(r, subnet, spec, l.Blocks, t.mtuOf(r, mtus, spec, l))
}

// declareMTUs finds what the Nodes give their Pods' interfaces.
func (t *Topology) declareMTUs() {
	t.mtus = derive.Map(t.nodes, "Node's MTUs", func(_ *derive.Run, name string, n *objects.Node) (string, bool) {
		return objects.ParseMTUs(n.Annotations[objects.AnnotationMTUs]).String(), t.site.Covers(name)
	})
	texts := derive.NewSet[string](t.engine, "MTUs in use")
	derive.Each(t.mtus, "MTUs in use", func(r *derive.Run, _, text string) { texts.Add(r, text) })
	t.mtusInUse = derive.NewIndex(derive.Distinct(texts), func(string, struct{}) (rows.Only, bool) { return rows.Only{}, true })
}

// mtuOf returns that of a Subnet on the Nodes that have told a text, or 0.
func (t *Topology) mtuOf(r *derive.Run, mtus string, spec objects.SubnetSpec, l *objects.Layout) int {
	network := objects.Overlay
	if l.Vlan != "" {
		wire, _ := t.vlans.WireOf(r, l)
		network = wire.Network
	}
	return objects.ParseMTUs(mtus).Of(spec, l, network)
}

// advertisementOf returns none unless the Subnet asks for them, or is on the overlay and has a machine, which needs them.
func (t *Topology) advertisementOf(r *derive.Run, subnet string, spec objects.SubnetSpec, l *objects.Layout) map[string]string {
	if !spec.EnableIPv6RA && (l.Vlan != "" || !t.subnets.endpoints.WithMachines.Has(r, subnet)) {
		return nil
	}
	settings := map[string]string{"address_mode": "dhcpv6_stateful", "send_periodic": "true", "min_interval": "5", "max_interval": "30"}
	const leastMTU = 1280
	var known []int
	for _, text := range t.mtusInUse.Keys(r, rows.Only{}) {
		if mtu := t.mtuOf(r, text, spec, l); mtu >= leastMTU {
			known = append(known, mtu)
		}
	}
	if len(known) > 0 {
		settings["mtu"] = objects.TextOf(slices.Min(known))
	}
	return overlay(settings, spec.IPv6RAConfigs)
}

// declareDHCP gives the Subnets that ask for it their options. Those have the MTU that a Pod's host gives its interface.
func (t *Topology) declareDHCP() {
	t.dhcpRows = owned.OwnByContent(t.sink, nb.DHCPOptionsTable.Name)
	t.dhcp = derive.Map(t.subnets.Layouts, "DHCP", func(r *derive.Run, name string, l *objects.Layout) (map[string]DHCPOptions, bool) {
		spec := t.subnets.Specs.OrZero(r, name)
		if !spec.EnableDHCP {
			return nil, false
		}
		leases := map[string]DHCPOptions{}
		for _, text := range append(t.mtusInUse.Keys(r, rows.Only{}), "") {
			leases[text] = t.addDHCPOptions(r, name, spec, l.Blocks, t.mtuOf(r, text, spec, l))
		}
		return leases, true
	})
}

func (t *Topology) addDHCPOptions(r *derive.Run, subnet string, spec objects.SubnetSpec, blocks []objects.Block, mtu int,
) (ids DHCPOptions) {
	table := nb.DHCPOptionsTable
	mac := t.subnets.GatewayMAC(r, subnet).String()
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
		*id = t.dhcpRows.Want(r, objects.KindSubnet.Named(subnet), table.CIDR.Is(b.CIDR.String()),
			table.Options.Is(overlay(settings, text)))
	}
	return ids
}
