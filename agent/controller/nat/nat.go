// Package nat gives Vpcs public addresses: on their own routers, and on the routers that stand for VpcNatGateways.
package nat

import (
	"net/netip"

	"kiln/agent/controller/address"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// Requests is the addresses and the gateways, which have asked for their ports.
type Requests struct {
	// OfRouters holds what an OvnEip asks for a Vpc's own port, under the name VPC-SUBNET.
	OfRouters *derive.Table[string, objects.PublicAddress]

	asked       *derive.Table[objects.Key, objects.PublicAddress]
	ovnEips     status.Kind[objects.OvnEipSpec, objects.OvnEipResult]
	iptablesIPs status.Kind[objects.IptablesEIPSpec, objects.IptablesEIPResult]
	gateways    status.Kind[objects.NATGatewaySpec, objects.NATGatewayResult]

	engine *derive.Engine
	feed   *feed.Feed
	site   site.Site
}

// Ask comes before addresses are given out.
func Ask(engine *derive.Engine, feed *feed.Feed, site site.Site, ports *endpoint.Requests) *Requests {
	q := &Requests{engine: engine, feed: feed, site: site}
	q.askForAddresses(ports)
	q.askForGatewayPorts(ports)
	return q
}

var notInZones = status.Refuse(objects.ReasonNotInZones,
	"public addresses need one router for all Nodes, which zones do not have: use a VpcEgressGateway")

// Network is the part of the other features' results that this one reads.
type Network struct {
	North     *owned.Northbound
	Subnets   *network.Subnets
	Vpcs      *derive.Table[string, *objects.Vpc]
	Addresses *address.Addresses
	IPObjects *derive.Table[objects.Key, *objects.IP]
	Hosts     *hosts.Hosts
	Routes    *routing.Routes
	Statuses  *status.Writer
	Exits     *egress.Requests
	// Trusted holds the namespaces that an operator has marked so.
	Trusted *derive.Table[string, struct{}]
}

// Translations is the gateways' routers, which wait for their rules.
type Translations struct {
	*Requests
	Network
	// uplinks holds the ports of gateways and of Vpcs. wantedUplinks takes them until Declare.
	uplinks       *derive.Table[egress.UplinkKey, egress.Uplink]
	wantedUplinks *derive.Collector[egress.UplinkKey, egress.Uplink]
	addresses     *derive.Table[objects.Key, publicAddress]
	// leading finds the gateways of a Vpc that have senders.
	leading *derive.Index[string, objects.Key, gateway]
	// users finds the valid rules of a type that name an address.
	users *derive.Index[addressUse, objects.Key, rule]
	// claims holds the Pods that other objects lead out.
	claims     *derive.Table[egress.Sender, egress.Claim]
	policies   status.Kind[objects.QoSPolicySpec, objects.QoSPolicyResult]
	policyUses derive.Set[objects.Key]
}

// DeclareGateways makes the gateways' routers. It comes before the ways out are summed up.
func (q *Requests) DeclareGateways(n Network) *Translations {
	t := &Translations{Requests: q, Network: n}
	t.wantedUplinks = derive.NewCollector[egress.UplinkKey, egress.Uplink](q.engine, "port on a physical network")
	t.readPolicies()
	t.declareGateways(n.Exits.Uplinks)
	return t
}

// Public is what others need to know of the public addresses.
type Public struct {
	Addresses *derive.Table[netip.Addr, struct{}]
	// Frontends holds what each RouterLBRule has been given.
	Frontends *derive.Table[objects.Key, Frontend]
}

// Declare puts the rules on the routers, and writes the status of rules and addresses.
func (t *Translations) Declare(ways *egress.Ways, balancers *derive.Table[objects.Key, Balancer]) Public {
	ofVpcs := ways.Externals.Ports
	derive.Each(ofVpcs, "Vpc's port on a physical network", t.wantedUplinks.Emit)
	t.uplinks = derive.Unique(t.wantedUplinks)
	t.claims = ways.Exits.BySender
	t.declareAddresses(ofVpcs)
	rules, translated := t.declareRules(balancers)
	t.declareNATOutgoing(ofVpcs, translated)
	t.declareDefaultVpc(ofVpcs, rules)
	t.declareAddressStatus()
	t.declarePolicyStatus()
	public := derive.NewSet[netip.Addr](t.engine, "public address")
	derive.Each(t.addresses, "public address", func(r *derive.Run, _ objects.Key, a publicAddress) {
		for _, ip := range a.IPs() {
			public.Add(r, ip)
		}
	})
	return Public{Addresses: derive.Distinct(public), Frontends: t.frontendsOf(rules)}
}
