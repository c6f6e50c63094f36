package trace

import (
	"iter"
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
	all, isKnown := n.responders[port.LogicalPort()]
	if !isKnown {
		all = map[netip.Addr]responder{}
		for ip, r := range n.respondersAt(port) {
			if _, isTaken := all[ip]; !isTaken {
				all[ip] = r
			}
		}
		n.responders[port.LogicalPort()] = all
	}
	r, exists := all[ip]
	return r, exists
}

// respondersAt may yield an address twice. The first counts.
func (n *Network) respondersAt(port sb.PortBinding) iter.Seq2[netip.Addr, responder] {
	if peer, isLink := n.ports[port.Options().Get("peer")]; isLink {
		return n.routerResponders(port, peer)
	}
	return func(yield func(netip.Addr, responder) bool) {
		actual := n.actualPort(port)
		r := responder{mac: stationOf(actual).MAC, resident: actual}
		for _, ip := range addressesOf(port) {
			if !yield(ip, r) {
				return
			}
		}
	}
}

// routerResponders is for a router's own addresses, those of its NAT, and its VIPs. The link leads to its port.
func (n *Network) routerResponders(link, port sb.PortBinding) iter.Seq2[netip.Addr, responder] {
	station := stationOf(port)
	own := responder{mac: station.MAC, resident: n.ports["cr-"+port.LogicalPort()]}
	if port.Type() == "l3gateway" {
		own.resident = port
	}
	return func(yield func(netip.Addr, responder) bool) {
		for _, ip := range slices.Concat(addressesOf(port), addressesOf(link)) {
			if !yield(ip, own) {
				return
			}
		}
		for _, t := range n.translatedBy(link, port) {
			r := n.distributed(own, t.mac, t.resident)
			r.isRouted = !slices.ContainsFunc(station.IPs, func(network netip.Prefix) bool { return network.Contains(t.ip) })
			// Only a gateway translates.
			if (!r.isRouted || own.resident.Row != nil) && !yield(t.ip, r) {
				return
			}
		}
	}
}

// A translated address may have a MAC and a resident port of its own.
type translated struct {
	ip       netip.Addr
	mac      ether.MAC
	resident string
}

func (n *Network) translatedBy(link, port sb.PortBinding) (list []translated) {
	for text := range link.NATAddresses().All() {
		addresses, condition, _ := strings.Cut(text, "is_chassis_resident(")
		station, _ := ether.ParseStation(addresses)
		for _, ip := range station.IPs {
			list = append(list, translated{ip: ip.Addr(), mac: station.MAC, resident: strings.Trim(condition, `") `)})
		}
	}
	// That column is filled only on request.
	rows, isKnown := n.translated[port.Datapath()]
	if isKnown {
		return append(list, rows...)
	}
	router := n.routerOf(port.Datapath())
	for id := range router.NAT().All() {
		rule := nb.NAT{Row: n.north.Row(nb.NATTable.Name, id)}
		external, _ := ether.ParseIP(rule.ExternalIP())
		text, _ := rule.ExternalMAC()
		mac, _ := ether.ParseMAC(text)
		resident, _ := rule.LogicalPort()
		rows = append(rows, translated{ip: external.Addr(), mac: mac, resident: resident})
	}
	for _, balancer := range n.balancersOf(router) {
		for _, ip := range vipsOf(balancer) {
			rows = append(rows, translated{ip: ip})
		}
	}
	n.translated[port.Datapath()] = rows
	return append(list, rows...)
}

// A Responder answers for an address on a switch.
type Responder struct {
	IP  netip.Addr
	MAC ether.MAC
	// Resident is the port whose chassis answers, or empty if every chassis does.
	Resident string
	// IsRouted means that a router has the address, but does not answer for it: a route must lead there.
	IsRouted bool
}

// Responders returns one for each address, as a neighbour on a switch would find them.
func (n *Network) Responders(onSwitch ovsdb.UUID) (list []Responder) {
	at := map[netip.Addr]int{}
	for _, port := range n.portsOn[onSwitch] {
		for ip, r := range n.respondersAt(port) {
			found := Responder{IP: ip, MAC: r.mac, Resident: r.resident.LogicalPort(), IsRouted: r.isRouted}
			if i, isTaken := at[ip]; !isTaken {
				at[ip] = len(list)
				list = append(list, found)
			} else if list[i].IsRouted && !r.isRouted {
				list[i] = found
			}
		}
	}
	return list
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
