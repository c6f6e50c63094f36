// Package hosts describes the Nodes as other features need them: their addresses, and whether they can lead out.
package hosts

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// The address sets of the hosts. One has all at which they take node ports, and the other those by which they are known.
const NodePortSet, AddressSet = "kiln_host_ports", "kiln_hosts"

// A Host is a Node that has its port.
type Host struct {
	// Hops are its addresses on the Subnet join, and Addresses its own.
	Hops, Addresses []netip.Addr
	// External are those under which the outside knows it.
	External      []netip.Addr
	EncapIP       netip.Addr
	Port, Chassis string
	Labels        map[string]string
	// Networks and Providers are what it reports of itself.
	Networks  []netip.Prefix
	Providers map[string]string
}

type Addresses struct{ Hops, Own []netip.Addr }

// Reaches reports whether the host has a bridge to a physical network.
func (h Host) Reaches(network string) bool { return IsOnNetwork(h.Providers, network) }

// IsOnNetwork takes what a Node reports of its physical networks.
func IsOnNetwork(providers map[string]string, network string) bool {
	fault, ok := providers[network]
	return ok && fault == ""
}

// Hosts is the Nodes that have their ports.
type Hosts struct {
	ByName *derive.Table[string, Host]
	Labels *derive.Table[string, match.Labelled]
	// Encryption is apart from ByName, so that a new key runs no other rule.
	Encryption *derive.Table[string, string]
	All        *derive.Index[rows.Only, string, Host]
	ByAddress  *derive.Index[netip.Addr, derive.Pair[netip.Addr, string], struct{}]
	Addresses  *derive.Table[string, Addresses]

	engine  *derive.Engine
	site    site.Site
	nodes   *derive.Table[string, *objects.Node]
	zones   *derive.Table[string, zone.Zone]
	members *derive.Table[objects.Key, endpoint.Member]
}

// New takes the ports that the site has made.
func New(engine *derive.Engine, site site.Site, nodes *derive.Table[string, *objects.Node], zones *derive.Table[string, zone.Zone],
	members *derive.Table[objects.Key, endpoint.Member],
) *Hosts {
	hs := &Hosts{engine: engine, site: site, nodes: nodes, zones: zones, members: members}
	hs.Encryption = zone.ReadEncryption(nodes)
	hs.declareHosts()
	hs.declareHostAddresses()
	return hs
}

// Destinations are the host's addresses that Pods reach through a tunnel. Sent by their own host, packets
// for its tunnel endpoint would be in clear, and a large answer would lower the tunnel's path MTU.
func (h Host) Destinations() []netip.Addr {
	if !h.EncapIP.IsGlobalUnicast() || slices.Contains(h.Addresses, h.EncapIP) {
		return h.Addresses
	}
	return append(slices.Clone(h.Addresses), h.EncapIP)
}

func (hs *Hosts) declareHosts() {
	hs.ByName = derive.Map(hs.nodes, "host", func(r *derive.Run, _ string, n *objects.Node) (Host, bool) {
		m, ok := hs.members.Get(r, n.Key())
		if port, hasPort := n.Port(); !hs.site.Covers(n.Name) {
			m = endpoint.Member{Port: n.PortName(), IPs: port.IPs()}
			ok = hasPort && hs.zones.Has(r, n.Name)
		}
		encapIP, _ := netip.ParseAddr(n.Annotations[objects.AnnotationEncapIP])
		return Host{
			Hops: m.IPs, Addresses: n.Addresses(), External: n.ExternalAddresses(), EncapIP: encapIP, Port: m.Port,
			Chassis: n.Annotations[objects.AnnotationChassis], Labels: n.Labels, Networks: n.Networks(), Providers: n.Providers(),
		}, ok
	})
	hs.All = derive.NewIndex(hs.ByName, func(string, Host) (rows.Only, bool) { return rows.Only{}, true })
	owners := derive.NewSet[derive.Pair[netip.Addr, string]](hs.engine, "host's address")
	hs.Labels = derive.Map(hs.nodes, "host's labels", func(_ *derive.Run, _ string, n *objects.Node) (match.Labelled, bool) {
		return match.Labelled{Labels: n.Labels}, true
	})
	derive.Each(hs.ByName, "host's address", func(r *derive.Run, name string, h Host) {
		for _, ip := range h.Addresses {
			owners.Add(r, derive.Pair[netip.Addr, string]{Left: ip, Right: name})
		}
		for _, network := range h.Networks {
			owners.Add(r, derive.Pair[netip.Addr, string]{Left: network.Addr(), Right: name})
		}
	})
	hs.ByAddress = derive.ByLeft(derive.Distinct(owners))
}

// GatewayNodes adds to some Nodes the names of their chassis.
func (hs *Hosts) GatewayNodes(r *derive.Run, names ...string) (nodes []owned.GatewayNode) {
	for _, name := range names {
		h := hs.ByName.OrZero(r, name)
		nodes = append(nodes, owned.GatewayNode{Name: name, Chassis: h.Chassis})
	}
	return nodes
}

// declareHostAddresses finds those by which policies know each host. One that several have, as Docker's bridge does, is none of them.
func (hs *Hosts) declareHostAddresses() {
	hs.Addresses = derive.Map(hs.ByName, "host's addresses", func(r *derive.Run, _ string, h Host) (Addresses, bool) {
		own := slices.Concat(h.Addresses, h.External)
		for _, network := range h.Networks {
			if !network.IsSingleIP() && hs.ByAddress.Count(r, network.Addr()) == 1 && !slices.Contains(own, network.Addr()) {
				own = append(own, network.Addr())
			}
		}
		return Addresses{Hops: h.Hops, Own: own}, true
	})
}
