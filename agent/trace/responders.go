package trace

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A responder is what answers ARP, or a neighbour solicitation, for an address on a switch.
type responder struct {
	mac ether.MAC
	// resident is the port whose chassis answers. It has no row if every chassis does.
	resident sb.PortBinding
	// isRouted means that a router has the address, which is on none of its port's networks. A route must lead there.
	isRouted bool
}

// responderFor returns the one on a switch that a neighbour would find.
func (n *Network) responderFor(onSwitch ovsdb.UUID, ip netip.Addr) (responder, bool) {
	for _, port := range n.portsOn[onSwitch] {
		if r, ok := n.responderAt(port, ip); ok && !r.isRouted {
			return r, true
		}
	}
	return responder{}, false
}

func (n *Network) responderAt(port sb.PortBinding, ip netip.Addr) (responder, bool) {
	if peer, isLink := n.ports[port.Options().Get("peer")]; isLink {
		return n.routerResponder(port, peer, ip)
	}
	if !slices.Contains(addressesOf(port), ip) {
		return responder{}, false
	}
	port = n.actualPort(port)
	return responder{mac: stationOf(port).MAC, resident: port}, true
}

// routerResponder is for a router's own addresses, those of its NAT, and its VIPs. The link leads to its port.
func (n *Network) routerResponder(link, port sb.PortBinding, ip netip.Addr) (responder, bool) {
	r := responder{mac: stationOf(port).MAC, resident: n.ports["cr-"+port.LogicalPort()]}
	if port.Type() == "l3gateway" {
		r.resident = port
	}
	if slices.Contains(addressesOf(port), ip) || slices.Contains(addressesOf(link), ip) {
		return r, true
	}
	r.isRouted = !isOnLink(port, ip)
	// Only a gateway translates.
	if r.isRouted && r.resident.Row == nil {
		return responder{}, false
	}
	for text := range link.NATAddresses().All() {
		addresses, condition, _ := strings.Cut(text, "is_chassis_resident(")
		station, _ := ether.ParseStation(addresses)
		if slices.Contains(station.IPs, netip.PrefixFrom(ip, ip.BitLen())) {
			return n.distributed(r, station.MAC, strings.Trim(condition, `") `)), true
		}
	}
	// That column is filled only on request.
	router := n.routerOf(port.Datapath())
	for id := range router.NAT().All() {
		rule := nb.NAT{Row: n.north.Row(nb.NATTable.Name, id)}
		if external, _ := ether.ParseIP(rule.ExternalIP()); external.Addr() == ip {
			text, _ := rule.ExternalMAC()
			mac, _ := ether.ParseMAC(text)
			resident, _ := rule.LogicalPort()
			return n.distributed(r, mac, resident), true
		}
	}
	return r, slices.ContainsFunc(n.balancersOf(router), func(b nb.LoadBalancer) bool { return slices.Contains(vipsOf(b), ip) })
}

// distributed moves a gateway port's responder to the chassis of another port, if a floating address has one and a MAC.
func (n *Network) distributed(r responder, mac ether.MAC, resident string) responder {
	port, exists := n.ports[resident]
	if exists && !mac.IsZero() && r.resident.Type() == "chassisredirect" {
		r.mac = mac
		r.resident = port
	}
	return r
}

func isOnLink(port sb.PortBinding, ip netip.Addr) bool {
	return slices.ContainsFunc(stationOf(port).IPs, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// routerOf returns a view of no row without the Northbound, or for a switch.
func (n *Network) routerOf(datapath ovsdb.UUID) nb.LogicalRouter {
	id, err := ovsdb.ParseUUID(n.datapath(datapath).ExternalIDs().Get("logical-router"))
	if n.north == nil || err != nil {
		return nb.LogicalRouter{}
	}
	return nb.LogicalRouter{Row: n.north.Row(nb.LogicalRouterTable.Table.Name, id)}
}

func (n *Network) balancersOf(router nb.LogicalRouter) (list []nb.LoadBalancer) {
	ids := router.LoadBalancer().Slice()
	for id := range router.LoadBalancerGroup().All() {
		group := nb.LoadBalancerGroup{Row: n.north.Row(nb.LoadBalancerGroupTable.Table.Name, id)}
		ids = append(ids, group.LoadBalancer().Slice()...)
	}
	for _, id := range ids {
		list = append(list, nb.LoadBalancer{Row: n.north.Row(nb.LoadBalancerTable.Table.Name, id)})
	}
	return list
}

func vipsOf(balancer nb.LoadBalancer) (ips []netip.Addr) {
	for text := range balancer.VIPs().All() {
		vip, _ := ether.ParseEndpoint(text)
		ips = append(ips, vip.Addr())
	}
	return ips
}
