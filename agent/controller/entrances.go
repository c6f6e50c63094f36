package controller

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// The address sets of the hosts. One has all at which they take node ports, and the other those by which they are known.
const hostPortSet, hostSet = "kiln_host_ports", "kiln_hosts"

// declareEntrances lets a client that comes by a host keep its address: the answers go back to that host, whatever the Pod's way out.
func (c *controller) declareEntrances() {
	c.declareHostAddresses()
	derive.Each(c.layouts, "Subnet's way back", func(r *derive.Run, name string, l *objects.Layout) {
		if !l.LeadsOutByHosts() {
			return
		}
		onSwitch := c.switches.Ref(r, name)
		if l.Vpc == objects.DefaultVpc {
			c.switchOptions.Set(r, onSwitch, balance.ReturnKey, gatewayMAC(name).String())
			c.switchOptions.Set(r, onSwitch, balance.HostsKey, hostPortSet)
			c.addNetworks(r, hostPortSet, defaultVpc)
			c.addNetworks(r, hostSet, defaultVpc)
		}
	})
	derive.Each(c.layouts, "hairpin", func(r *derive.Run, name string, _ *objects.Layout) {
		// It has the Service's address as its source by then. Like any that a Pod sends itself, it is no policy's concern.
		if name != objects.JoinSubnet {
			c.addSwitchACL(r, name, objects.KindSubnet.Named(name), acl{
				direction: nb.ACLDirectionToLport, action: nb.ACLActionAllowRelated, tier: objects.GuardTier, priority: guardExempt,
				match: lflow.And(lflow.FlagsLoopback, lflow.IsIP), rule: "a Pod may reach itself",
			})
		}
	})
	derive.Each(c.hosts, "entrance", func(r *derive.Run, name string, h host) {
		for _, hop := range h.hops {
			answers := lflow.And(lflow.FamilyOf(hop).IsIP(), lflow.PktMark.Is(balance.EntranceOf(h.hops[0]).Outward()))
			c.addPolicy(r, objects.DefaultVpc, objects.KindNode.Named(name), toEntrance, answers, "reroute", hop)
		}
		add := func(set string, ips ...netip.Addr) {
			for _, ip := range ips {
				c.addAddresses(r, setFor(set, ip), defaultVpc, ip.String())
			}
		}
		known, _ := c.hostAddresses.Get(r, name)
		add(hostSet, known.own...)
		add(hostPortSet, slices.Concat(h.hops, h.addresses, h.external)...)
		for _, network := range h.networks {
			add(hostPortSet, network.Addr())
		}
	})
}
