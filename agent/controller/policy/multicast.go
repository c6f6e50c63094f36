package policy

import (
	"net/netip"

	"kiln/agent/controller/address"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

var (
	// isStream leaves out what stays on one link, such as neighbour discovery.
	isStream = lflow.Or(
		lflow.And(lflow.IP4Mcast, lflow.Not(lflow.IP4Dst.In(netip.MustParsePrefix("224.0.0.0/24")))),
		lflow.And(lflow.IP6Mcast, lflow.Not(lflow.IP6Dst.In(netip.MustParsePrefix("ff02::/16")))))
	isMembership = lflow.Or(lflow.IsIGMP, lflow.IsMLDv1, lflow.IsMLDv2)
)

func (q *Requests) openMulticast() {
	q.multicastNamespaces = derive.Map(q.namespaceObjects, "multicast namespace",
		func(r *derive.Run, name string, n *objects.Namespace) (struct{}, bool) {
			if n.Annotations[objects.AnnotationMulticast] != "true" {
				return struct{}{}, false
			}
			q.podRequests.AskForGroups(r, podsIn(name))
			q.podRequests.AskForGroups(r, objects.PodSet{})
			return struct{}{}, true
		})
}

// multicast keeps streams within namespaces.
type multicast struct {
	engine         *derive.Engine
	switches       *owned.Switches
	routers        *owned.Routers
	groups         *owned.Groups
	subnets        *network.Subnets
	ports          *address.Ports
	policyRequests *Requests
	sets           *podset.Sets
}

func declareMulticast(engine *derive.Engine, switches *owned.Switches, routers *owned.Routers, groups *owned.Groups,
	subnets *network.Subnets, ports *address.Ports, policyRequests *Requests, sets *podset.Sets,
) {
	m := &multicast{
		engine: engine, switches: switches, routers: routers, groups: groups, subnets: subnets, ports: ports,
		policyRequests: policyRequests, sets: sets,
	}
	snooping := derive.NewSet[string](m.engine, "snooping Subnet")
	derive.Each(m.subnets.Layouts, "snooping Subnet", func(r *derive.Run, name string, _ *objects.Layout) {
		if spec := m.subnets.Specs.OrZero(r, name); spec.EnableMulticast {
			snooping.Add(r, name)
		}
	})
	derive.Each(m.policyRequests.multicastNamespaces, "multicast namespace's ACLs", func(r *derive.Run, name string, _ struct{}) {
		for _, subnet := range m.ports.SubnetsWith(r, name) {
			snooping.Add(r, subnet)
		}
		for _, g := range m.sets.Anywhere.Keys(r, podset.GroupName{Set: podset.IDOf(podsIn(name))}) {
			m.confineStreams(r, objects.KindNamespace.Named(name), g)
		}
	})
	derive.Each(derive.Distinct(snooping), "snooping", m.addSnooping)
}

func (m *multicast) confineStreams(r *derive.Run, namespace objects.Key, g podset.Group) {
	const in, out, words = nb.ACLDirectionToLport, nb.ACLDirectionFromLport, "multicast stays within the namespace"
	everyone := m.sets.WantGroup(r, podset.Group{Set: podset.IDOf(objects.PodSet{}), Vpc: g.Vpc})
	from := m.sets.InGroup(r, lflow.Family.Src, g)
	to := lflow.Outport.InGroup(g.Name())
	m.groups.AddACL(r, everyone, namespace, owned.ACL{
		Direction: in, Action: nb.ACLActionDrop, Priority: owned.GuardFirst, Rule: words,
		Match: lflow.And(lflow.Outport.InGroup(everyone), from, isStream),
	})
	for _, a := range []owned.ACL{
		{Direction: in, Action: nb.ACLActionDrop, Priority: owned.GuardFirst, Rule: words, Match: lflow.And(to, isStream)},
		{
			Direction: in, Action: nb.ACLActionPass, Priority: owned.GuardExempt,
			Match: lflow.And(to, lflow.Or(lflow.And(from, isStream), isMembership)),
		},
		{
			Direction: in, Action: nb.ACLActionAllow, Tier: objects.NamespaceTier, Priority: owned.MulticastAllow, Rule: words,
			Match: lflow.And(to, lflow.Or(isStream, isMembership)),
		},
		{
			Direction: out, Action: nb.ACLActionAllow, Tier: objects.NamespaceTier, Priority: owned.MulticastAllow, Rule: words,
			AfterBalancing: true, Match: lflow.And(lflow.Inport.InGroup(g.Name()), lflow.Or(isStream, isMembership)),
		},
	} {
		m.groups.AddACL(r, g.Name(), namespace, a)
	}
}

func (m *multicast) addSnooping(r *derive.Run, subnet string, _ struct{}) {
	l := m.subnets.Layouts.Must(r, subnet)
	mac := m.subnets.GatewayMAC(r, subnet)
	// On a physical network, the querier is that network's own.
	options := map[string]string{
		"mcast_snoop": "true", "mcast_querier": objects.TextOf(l.Vlan == ""), "mcast_eth_src": mac.String(),
	}
	for _, b := range l.Blocks {
		if b.Gateway.Is4() {
			options["mcast_ip4_src"] = b.Gateway.String()
		} else {
			options["mcast_ip6_src"] = mac.LinkLocal().String()
		}
	}
	for key, value := range options {
		m.switches.SetOption(r, subnet, key, value)
	}
	m.routers.SetOption(r, l.Vpc, "mcast_relay", "true")
}
