package service

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// entrances leads answers back by the host that a client came by.
type entrances struct {
	switches  *owned.Switches
	groups    *owned.Groups
	layouts   *derive.Table[string, *objects.Layout]
	nodeHosts *hosts.Hosts
	routes    *routing.Routes
}

// declareEntrances lets a client that comes by a host keep its address: the answers go back to that host, whatever the Pod's way out.
func declareEntrances(switches *owned.Switches, groups *owned.Groups, subnets *network.Subnets,
	nodeHosts *hosts.Hosts, routes *routing.Routes,
) {
	e := &entrances{switches: switches, groups: groups, layouts: subnets.Layouts, nodeHosts: nodeHosts, routes: routes}
	derive.Each(e.layouts, "Subnet's way back", func(r *derive.Run, name string, l *objects.Layout) {
		if !l.LeadsOutByHosts() {
			return
		}
		if l.Vpc == objects.DefaultVpc {
			e.switches.SetOption(r, name, balance.ReturnKey, subnets.GatewayMAC(r, name).String())
			e.switches.SetOption(r, name, balance.HostsKey, hosts.NodePortSet)
			e.groups.AddNetworks(r, hosts.NodePortSet, owned.DefaultVpc)
			e.groups.AddNetworks(r, hosts.AddressSet, owned.DefaultVpc)
		}
	})
	derive.Each(e.layouts, "hairpin", func(r *derive.Run, name string, _ *objects.Layout) {
		// It has the Service's address as its source by then. Like any that a Pod sends itself, it is no policy's concern.
		if name != objects.JoinSubnet {
			e.switches.AddACL(r, name, objects.KindSubnet.Named(name), owned.ACL{
				Direction: nb.ACLDirectionToLport, Action: nb.ACLActionAllowRelated, Tier: objects.GuardTier, Priority: owned.GuardExempt,
				Match: lflow.And(lflow.FlagsLoopback, lflow.IsIP), Rule: "a Pod may reach itself",
			})
		}
	})
	derive.Each(e.nodeHosts.ByName, "entrance", func(r *derive.Run, name string, h hosts.Host) {
		for _, hop := range h.Hops {
			answers := lflow.And(lflow.FamilyOf(hop).IsIP(), lflow.PktMark.Is(balance.EntranceOf(h.Hops[0]).Outward()))
			e.routes.AddPolicy(r, objects.DefaultVpc, objects.KindNode.Named(name), routing.ToEntrance, answers, "reroute", hop)
		}
		add := func(set string, ips ...netip.Addr) {
			for _, ip := range ips {
				e.groups.AddAddresses(r, owned.SetFor(set, ip), owned.DefaultVpc, ip.String())
			}
		}
		known := e.nodeHosts.Addresses.OrZero(r, name)
		add(hosts.AddressSet, known.Own...)
		add(hosts.NodePortSet, slices.Concat(h.Hops, h.Addresses, h.External)...)
		for _, link := range h.Networks {
			add(hosts.NodePortSet, link.Addr())
		}
	})
}

// declareLastHops does the same for Pods behind a physical router, which hosts reach by the physical network.
func declareLastHops(switches *owned.Switches, subnets *network.Subnets) {
	derive.Each(subnets.Layouts, "Subnet's last hops", func(r *derive.Run, name string, l *objects.Layout) {
		if subnets.Specs.OrZero(r, name).KeepsLastHops(*l) {
			switches.SetOption(r, name, balance.LastHopKey, "true")
		}
	})
}
