package controller

import (
	"maps"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// multicastAllow lets a namespace's own streams past its NetworkPolicies, which cannot name them.
const multicastAllow = 2100

var (
	// isStream leaves out what stays on one link, such as neighbour discovery.
	isStream = lflow.Or(
		lflow.And(lflow.IP4Mcast, lflow.Not(lflow.IP4Dst.In(netip.MustParsePrefix("224.0.0.0/24")))),
		lflow.And(lflow.IP6Mcast, lflow.Not(lflow.IP6Dst.In(netip.MustParsePrefix("ff02::/16")))))
	isMembership = lflow.Or(lflow.IsIGMP, lflow.IsMLDv1, lflow.IsMLDv2)
)

// openMulticast returns what is left to declare once the groups exist.
func (c *controller) openMulticast(namespaces *derive.Table[string, *objects.Namespace]) (finish func()) {
	enabled := derive.Map(namespaces, "multicast namespace", func(r *derive.Run, name string, n *objects.Namespace) (struct{}, bool) {
		if n.Annotations[objects.AnnotationMulticast] != "true" {
			return struct{}{}, false
		}
		c.askForGroups(r, podsIn(name))
		c.askForGroups(r, objects.PodSet{})
		return struct{}{}, true
	})
	return func() {
		snooping := derive.NewSet[string](c.engine, "snooping Subnet")
		derive.Each(c.layouts, "snooping Subnet", func(r *derive.Run, name string, _ *objects.Layout) {
			if spec, _ := c.specs.Get(r, name); spec.EnableMulticast {
				snooping.Add(r, name)
			}
		})
		derive.Each(enabled, "multicast namespace's ACLs", func(r *derive.Run, name string, _ struct{}) {
			for _, place := range c.subnetsWith.Keys(r, name) {
				snooping.Add(r, place.Right)
			}
			for _, g := range c.groupsOf(r, podsIn(name)) {
				c.confineStreams(r, objects.KindNamespace.Named(name), g)
			}
		})
		c.declareSnooping(derive.Distinct(snooping))
	}
}

func (c *controller) confineStreams(r *derive.Run, namespace objects.Key, g group) {
	const in, out, words = nb.ACLDirectionToLport, nb.ACLDirectionFromLport, "multicast stays within the namespace"
	everyone := c.wantGroup(r, group{set: idOf(objects.PodSet{}), vpc: g.vpc})
	from, to := inSets(lflow.Family.Src, g.name()), lflow.Outport.InGroup(g.name())
	c.addGroupACL(r, everyone, namespace, acl{direction: in, action: nb.ACLActionDrop, priority: guardFirst, rule: words, match: lflow.And(lflow.Outport.InGroup(everyone), from, isStream)})
	for _, a := range []acl{
		{direction: in, action: nb.ACLActionDrop, priority: guardFirst, rule: words, match: lflow.And(to, isStream)},
		{direction: in, action: nb.ACLActionPass, priority: guardExempt, match: lflow.And(to, lflow.Or(lflow.And(from, isStream), isMembership))},
		{direction: in, action: nb.ACLActionAllow, tier: objects.NamespaceTier, priority: multicastAllow, rule: words, match: lflow.And(to, lflow.Or(isStream, isMembership))},
		{direction: out, action: nb.ACLActionAllow, tier: objects.NamespaceTier, priority: multicastAllow, rule: words, late: true, match: lflow.And(lflow.Inport.InGroup(g.name()), lflow.Or(isStream, isMembership))},
	} {
		c.addGroupACL(r, g.name(), namespace, a)
	}
}

// optionsOf returns a column of each switch or router by name, without the keys that are the controller's.
func (c *controller) optionsOf(table string, column ovsdb.MapColumn[string, string], own ...string) func(*derive.Run, string) map[string]string {
	type named struct {
		name    string
		options map[string]string
	}
	index := derive.NewIndex(derive.Map(rows.Read(c.nb, plainTable(table)), "operator's options", func(_ *derive.Run, _ ovsdb.UUID, row *ovsdb.Row) (named, bool) {
		options := column.Of(row).Clone()
		for _, key := range own {
			delete(options, key)
		}
		return named{ovsdb.Column[string]("name").Of(row), options}, isOurs(row) && len(options) > 0
	}), func(_ ovsdb.UUID, n named) (string, bool) { return n.name, true })
	return func(r *derive.Run, name string) map[string]string {
		_, n, _ := index.First(r, name)
		return maps.Collect(maps.All(n.options))
	}
}

// declareSnooping makes the switches and the routers, whose only options are for multicast.
func (c *controller) declareSnooping(snooping *derive.Table[string, struct{}]) {
	switches, routers, relaying := nb.LogicalSwitchTable, nb.LogicalRouterTable, derive.NewSet[string](c.engine, "relaying Vpc")
	switchOptions := c.optionsOf(switchTable, switches.OtherConfig, "mcast_snoop", "mcast_querier", "mcast_eth_src", "mcast_ip4_src", "mcast_ip6_src")
	derive.Each(c.layouts, "switch", func(r *derive.Run, name string, l *objects.Layout) {
		options := switchOptions(r, name)
		if snooping.Has(r, name) {
			relaying.Add(r, l.Vpc)
			// On a physical network, the querier is that network's own.
			options["mcast_snoop"], options["mcast_querier"], options["mcast_eth_src"] = "true", textOf(l.Vlan == ""), gatewayMAC(name).String()
			for _, b := range l.Blocks {
				if b.Gateway.Is4() {
					options["mcast_ip4_src"] = b.Gateway.String()
				} else {
					options["mcast_ip6_src"] = gatewayMAC(name).LinkLocal().String()
				}
			}
		}
		c.switches.Want(r, name, switches.Name.Is(name), switches.OtherConfig.Is(options), externalIDs.Is(ownedBy(objects.KindSubnet.Named(name))))
	})
	relays, routerOptions := derive.Distinct(relaying), c.optionsOf(routerTable, routers.Options, "mcast_relay")
	derive.Each(c.vpcs, "router", func(r *derive.Run, name string, v *objects.Vpc) {
		options := routerOptions(r, name)
		if relays.Has(r, name) {
			options["mcast_relay"] = "true"
		}
		c.routers.Want(r, name, routers.Name.Is(name), routers.Options.Is(options), externalIDs.Is(ownedBy(v.Key())))
	})
}
