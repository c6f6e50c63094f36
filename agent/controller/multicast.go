package controller

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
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
			for _, g := range c.peopled.Keys(r, portName{set: idOf(podsIn(name))}) {
				c.confineStreams(r, objects.KindNamespace.Named(name), g)
			}
		})
		derive.Each(derive.Distinct(snooping), "snooping", c.addSnooping)
	}
}

func (c *controller) confineStreams(r *derive.Run, namespace objects.Key, g group) {
	const in, out, words = nb.ACLDirectionToLport, nb.ACLDirectionFromLport, "multicast stays within the namespace"
	everyone := c.wantGroup(r, group{set: idOf(objects.PodSet{}), vpc: g.vpc})
	from, to := c.inGroup(r, lflow.Family.Src, g), lflow.Outport.InGroup(g.name())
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

func (c *controller) addSnooping(r *derive.Run, subnet string, _ struct{}) {
	l, _ := c.layouts.Get(r, subnet)
	// On a physical network, the querier is that network's own.
	options := map[string]string{"mcast_snoop": "true", "mcast_querier": textOf(l.Vlan == ""), "mcast_eth_src": gatewayMAC(subnet).String()}
	for _, b := range l.Blocks {
		if b.Gateway.Is4() {
			options["mcast_ip4_src"] = b.Gateway.String()
		} else {
			options["mcast_ip6_src"] = gatewayMAC(subnet).LinkLocal().String()
		}
	}
	for key, value := range options {
		c.switchOptions.Set(r, c.switches.Ref(r, subnet), key, value)
	}
	c.routerOptions.Set(r, c.routers.Ref(r, l.Vpc), "mcast_relay", "true")
}
