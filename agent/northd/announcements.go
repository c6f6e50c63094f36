package northd

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// declareAnnouncements lists in nat_addresses what a chassis announces to a physical network.
func (n *northd) declareAnnouncements() {
	n.claimOptions("Logical_Switch_Port", "nat-addresses exclude-lb-vips-from-garp disable_garp_rarp")
	entries := rows.OwnMembers(n.toSB, sb.PortBindingTable.Table, sb.PortBindingTable.NATAddresses, everyName[sb.PortBinding])
	announce := func(r *derive.Run, port string, mac ether.MAC, ips []netip.Addr, resident string) {
		words := []string{mac.String()}
		for _, ip := range ips {
			words = append(words, ip.String())
		}
		if resident != "" {
			words = append(words, lflow.IsChassisResident(resident).String())
		}
		if bound, ok := n.boundPorts.Get(r, port); ok {
			entries.Add(r, bound.binding, strings.Join(words, " "))
		}
	}
	type asker struct {
		link     string
		port     routerPort
		withVIPs bool
	}
	askers := derive.Map(n.switchPorts, "announcing port", func(r *derive.Run, id ovsdb.UUID, l switchPort) (asker, bool) {
		if l.peer == "" {
			return asker{}, false
		}
		_, p, _ := n.routerPortsByName.First(r, l.peer)
		var own []netip.Addr
		for _, ip := range p.IPs {
			if ip.Addr().Is4() {
				own = append(own, ip.Addr())
			}
		}
		g := n.gatewaysOf.OrZero(r, p.router)
		if p.isGateway {
			announce(r, l.name, p.MAC, own, instanceOf(p.name))
		} else if p.followsGateway && g.only != "" {
			announce(r, l.name, p.MAC, own, instanceOf(g.only))
		} else if p.chassis != "" && n.localnets.Count(r, l.onSwitch) > 0 {
			announce(r, l.name, p.MAC, own, "")
		}
		row := n.switchPortRows.OrZero(r, id)
		text := row.Options().Get("nat-addresses")
		if station, err := ether.ParseStation(text); err == nil && (p.chassis != "" || p.isGateway || g.only != "") {
			var ips []netip.Addr
			for _, ip := range station.IPs {
				ips = append(ips, ip.Addr())
			}
			resident := ""
			if p.isGateway {
				resident = instanceOf(p.name)
			} else if g.only != "" {
				resident = instanceOf(g.only)
			}
			announce(r, l.name, station.MAC, ips, resident)
		} else if text != "" && text != "router" {
			r.Problem("options:nat-addresses must be router or, for a router with a gateway, a MAC and IP addresses")
		}
		return asker{
			l.name, p, !ovsdb.IsTrue(row.Options().Get("exclude-lb-vips-from-garp")),
		}, text == "router" && (p.isGateway || p.chassis != "")
	})
	byRouter := derive.NewIndex(askers, func(_ ovsdb.UUID, a asker) (ovsdb.UUID, bool) { return a.port.router, true })
	central := derive.NewCollector[ovsdb.UUID, netip.Addr](n.engine, "announced address")
	derive.Each(derive.Join(byRouter, n.natsOfRouter, "announced NAT"), "announced NAT",
		func(r *derive.Run, pair derive.Pair[ovsdb.UUID, link], _ ovsdb.UUID) {
			a := askers.OrZero(r, pair.Left)
			switch t, _ := n.nats.Get(r, pair.Right); {
			case t.gateway.isGateway && t.gateway.name != a.port.name:
			case t.gateway.isGateway && t.floatingPort != "":
				announce(r, a.link, t.floatingMAC, []netip.Addr{t.external}, t.floatingPort)
			case !slices.ContainsFunc(a.port.IPs, func(own netip.Prefix) bool { return own.Addr() == t.external }):
				central.Emit(r, pair.Left, t.external)
			}
		})
	withVIPs := derive.NewIndex(askers, func(_ ovsdb.UUID, a asker) (ovsdb.UUID, bool) { return a.port.router, a.withVIPs })
	type portAudience struct{ port, audience ovsdb.UUID }
	announcing := derive.NewSet[portAudience](n.engine, "announcing audience")
	derive.EachPair(withVIPs, n.audiencesOf, "announcing audience", func(r *derive.Run, port ovsdb.UUID, member link) {
		announcing.Add(r, portAudience{port: port, audience: member.Left})
	})
	byAudience := derive.NewIndex(derive.Distinct(announcing), func(a portAudience, _ struct{}) (ovsdb.UUID, bool) {
		return a.audience, true
	})
	derive.EachPair(byAudience, n.vipsOfRouters, "announced VIP", func(r *derive.Run, a portAudience, key vipKey) {
		address, _ := ether.ParseEndpoint(key.Right) // a VIP that is in force has been parsed
		central.Emit(r, a.port, address.Addr())
	})
	lists := derive.Merge(central, func(_ ovsdb.UUID, ips []netip.Addr) ([]netip.Addr, error) { return ips, nil })
	derive.Each(lists, "announced addresses", func(r *derive.Run, id ovsdb.UUID, ips []netip.Addr) {
		if a := askers.OrZero(r, id); a.port.isGateway {
			announce(r, a.link, a.port.MAC, ips, instanceOf(a.port.name))
		} else {
			announce(r, a.link, a.port.MAC, ips, "")
		}
	})
}
