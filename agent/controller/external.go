package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// external is how a Vpc with enableExternal fares.
type external struct {
	addresses []string
	refusal
}

type externalTables struct {
	translations               nameless
	gatewayChassis             *rows.Owned[string]
	translationsOf, gatewaysOf *rows.Members[ovsdb.UUID]
	externals                  *derive.Table[string, external]
	// externalDefaults holds the Vpcs and IP families that have a default route to an external Subnet, unless they have their own.
	externalDefaults *derive.Table[derive.Pair[string, lflow.Family], struct{}]
}

func externalEnd(vpc, subnet string) end { return end{"vpc", vpc, "on-" + subnet} }

// askForExternalEnds comes before addresses are given out. The Vpc's annotation is for its first external Subnet.
func (c *controller) askForExternalEnds() {
	derive.Each(c.vpcs, "external ends", func(r *derive.Run, name string, v *objects.Vpc) {
		addresses := v.Annotations[objects.AnnotationIPAddress]
		for i, subnet := range v.Externals() {
			if slices.Index(v.Externals(), subnet) == i && c.isCentral() {
				c.addEnd(r, externalEnd(name, subnet), v.UID, name, "", request{subnet: subnet, addresses: addresses})
			}
			addresses = ""
		}
	})
}

func (c *controller) addSNAT(r *derive.Run, owner objects.Key, router string, senders netip.Prefix, outer assignment) {
	t := nb.NATTable
	for _, ip := range inFamily(outer.ips(), lflow.FamilyOf(senders.Addr())) {
		c.translationsOf.Add(r, c.routers.Ref(r, router), c.translations.want(r, owner, t.Type.Is(nb.NATTypeSNAT), t.LogicalIP.Is(senders.String()), t.ExternalIP.Is(ip.String())))
	}
}

// declareExternals gives such a Vpc's router a distributed gateway port, which OVN itself moves when its chassis fails.
func (c *controller) declareExternals() {
	const mostGateways = 5
	t := nb.GatewayChassisTable
	c.translations, c.translationsOf = c.ownByContent(nb.NATTable.Name), c.ownMembers(routerTable, nb.LogicalRouterTable.NAT, nb.NATTable.Name)
	c.gatewayChassis, c.gatewaysOf = c.ownByName(t.Table.Name), c.ownMembers(nb.LogicalRouterPortTable.Table.Name, nb.LogicalRouterPortTable.GatewayChassis, t.Table.Name)
	isMarked := func(_ string, h host) bool { return h.labels[objects.ExternalGatewayLabel] == "true" }
	marked := derive.NewIndex(c.hosts, func(name string, h host) (all, bool) { return all{}, isMarked(name, h) })
	defaults := derive.NewSet[derive.Pair[string, lflow.Family]](c.engine, "external default route")
	c.externals = derive.Map(c.vpcs, "external", func(r *derive.Run, name string, v *objects.Vpc) (x external, _ bool) {
		if !c.isCentral() {
			return external{refusal: refuse(objects.ReasonNotInZones, "enableExternal needs one router for all Nodes, which zones do not have: use a VpcEgressGateway")}, len(v.Externals()) > 0
		}
		for i, subnet := range v.Externals() {
			l, nodes, refused := c.physical(r, subnet, name, mostGateways, func(node string, h host) bool { return isMarked(node, h) || marked.Count(r, all{}) == 0 })
			a, e := c.assignmentOf(r, externalEnd(name, subnet)), externalEnd(name, subnet).pod()
			if x.refusal = cmp.Or(x.refusal, refused, a.refusal); refused.reason != "" || a.reason != "" {
				continue
			}
			e.Router, x.addresses = name, append(x.addresses, objects.JoinAddrs(a.ips()))
			c.addGatewayChassis(r, routerPortOf(e), v.Key(), nodes)
			c.translateSubnets(r, v, a)
			for _, b := range l.Blocks {
				if i == 0 {
					c.addDefaultRoutes(r, name, b.Outer(), func(t routeTable) bool { return t.name == "" || t.hasNAT })
					defaults.Add(r, derive.Pair[string, lflow.Family]{Left: name, Right: lflow.FamilyOf(b.Gateway)})
				}
			}
		}
		return x, len(v.Externals()) > 0
	})
	c.externalDefaults = derive.Distinct(defaults)
}

// addGatewayChassis makes a router's port a distributed gateway port, on the first of some Nodes that is alive.
func (c *controller) addGatewayChassis(r *derive.Run, port string, owner objects.Key, nodes []string) {
	t := nb.GatewayChassisTable
	for place, node := range nodes {
		h, _ := c.hosts.Get(r, node)
		row := port + "_" + node
		c.gatewayChassis.Want(r, row, t.Name.Is(row), t.ChassisName.Is(h.chassis), t.Priority.Is(int64(len(nodes)-place)), externalIDs.Is(ownedBy(owner)))
		c.gatewaysOf.Add(r, c.routerPorts.Ref(r, port), c.gatewayChassis.Ref(r, row))
	}
}

func (c *controller) translateSubnets(r *derive.Run, v *objects.Vpc, outer assignment) {
	for name, l := range c.subnetsIn.All(r, v.Name) {
		spec, _ := c.specs.Get(r, name)
		for _, network := range l.Networks() {
			if spec.NATOutgoing && l.IsRouted() {
				c.addSNAT(r, objects.KindSubnet.Named(name), v.Name, network, outer)
			}
		}
	}
}
