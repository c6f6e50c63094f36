package controller

import (
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A lease is a port's rows of options, for IPv4 and for IPv6.
type lease [2]ovsdb.UUID

type dhcpTables struct {
	// mtus holds each Node's objects.MTUs as a text. Most Nodes have the same.
	mtus *derive.Table[string, string]
	// bySubnet has a lease for each of those texts, and under the empty one for a Node that has not told.
	bySubnet *derive.Table[string, map[string]lease]
}

func (d dhcpTables) of(r *derive.Run, object client, subnet string) lease {
	leases, _ := d.bySubnet.Get(r, subnet)
	pod, isPod := object.(*objects.Pod)
	if !isPod || len(leases) == 0 {
		return leases[""]
	}
	mtus, _ := d.mtus.Get(r, pod.Spec.NodeName)
	return leases[mtus]
}

// declareDHCP gives the Subnets that ask for it their options. Those have the MTU that a Pod's host gives its interface.
func (c *controller) declareDHCP() {
	options := c.ownByContent(nb.DHCPOptionsTable.Name)
	c.leases.mtus = derive.Map(c.nodes, "Node's MTUs", func(_ *derive.Run, name string, n *objects.Node) (string, bool) {
		return objects.ParseMTUs(n.Annotations[objects.AnnotationMTUs]).String(), c.covers(name)
	})
	texts := derive.NewSet[string](c.engine, "MTUs in use")
	derive.Each(c.leases.mtus, "MTUs in use", func(r *derive.Run, _, text string) { texts.Add(r, text) })
	inUse := derive.NewIndex(derive.Distinct(texts), func(string, struct{}) (all, bool) { return all{}, true })
	c.leases.bySubnet = derive.Map(c.layouts, "DHCP", func(r *derive.Run, name string, l *objects.Layout) (map[string]lease, bool) {
		spec, _ := c.specs.Get(r, name)
		if !spec.EnableDHCP {
			return nil, false
		}
		network := objects.Overlay
		if l.Vlan != "" {
			wire, _ := c.wireOf(r, l)
			network = wire.Network
		}
		leases := map[string]lease{}
		for _, text := range append(inUse.Keys(r, all{}), "") {
			leases[text] = wantLease(r, options, name, spec, l.Blocks, objects.ParseMTUs(text).Of(spec, l, network))
		}
		return leases, true
	})
}

func wantLease(r *derive.Run, options nameless, subnet string, spec objects.SubnetSpec, blocks []objects.Block, mtu int) (ids lease) {
	table, mac := nb.DHCPOptionsTable, gatewayMAC(subnet).String()
	for _, b := range blocks {
		at, text, settings := 1, spec.DHCPv6Options, map[string]string{"server_id": mac}
		if gateway := b.Gateway.String(); b.Gateway.Is4() {
			at, text = 0, spec.DHCPv4Options
			settings = map[string]string{"server_id": gateway, "router": gateway, "server_mac": mac, "lease_time": "3600"}
			if mtu != 0 {
				settings["mtu"] = textOf(mtu)
			}
		}
		ids[at] = options.want(r, objects.KindSubnet.Named(subnet), table.CIDR.Is(b.CIDR.String()), table.Options.Is(overlay(settings, text)))
	}
	return ids
}
