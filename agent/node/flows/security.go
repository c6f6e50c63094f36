package flows

import (
	"net/netip"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

var (
	isARP  = of.Match{}.With(of.EthType, of.Number(0x806))
	isIPv4 = of.Match{}.With(of.EthType, of.Number(0x800))
	isIPv6 = of.Match{}.With(of.EthType, of.Number(0x86dd))

	refuse  = do().Load(lflow.InsecureBit, of.Number(1))
	checkND = do().Resubmit(lflow.TableInSecurityND)
	permit  = do()
)

const routerAdvertisement, solicitation, advertisement, redirect = 134, 135, 136, 137

func isICMPv6(kind int) of.Match {
	return isIPv6.With(of.IPProto, of.Number(58)).With(of.ICMPv6Type, of.Number(kind))
}

// A guard adds the flows that hold one port to its port_security.
type guard struct {
	flows    flowSet
	from, to of.Match
}

func (g guard) add(table of.Table, priority uint16, port, packet of.Match, actions of.Actions) {
	match, _ := port.And(packet)
	g.flows.add(table, priority, match, actions)
}

// declarePortSecurity fills the tables behind check_in_port_sec and
// check_out_port_sec, with the meaning that ovn-nb(5) gives port_security.
func (n *Rules) declarePortSecurity() {
	derive.Each(n.Plugged, "port security", func(r *derive.Run, id ovsdb.UUID, _ plug) {
		row := n.BindingRows.OrZero(r, id)
		d := n.datapaths.OrZero(r, row.Datapath())
		if row.PortSecurity().Len() == 0 {
			return
		}
		g := guard{n.flowsOf(r, id), entering(d.key, uint32(row.TunnelKey())), leaving(d.key, uint32(row.TunnelKey()))}
		g.add(lflow.TableInSecurity, 80, g.from, nil, refuse)
		g.add(lflow.TableInSecurity, 95, g.from, isARP, checkND)
		g.add(lflow.TableOutSecurity, 80, g.to, nil, refuse)
		for _, kind := range []of.Match{isARP, isICMPv6(solicitation), isICMPv6(advertisement)} {
			g.add(lflow.TableInSecurityND, 80, g.from, kind, refuse)
		}
		if row.Options().Get(objects.RouterGuardOption) == "true" {
			g.add(lflow.TableInSecurityND, 80, g.from, isICMPv6(routerAdvertisement), refuse)
			g.add(lflow.TableInSecurityND, 80, g.from, isICMPv6(redirect), refuse)
		}
		for text := range row.PortSecurity().All() {
			if station, err := ether.ParseStation(text); err != nil {
				r.Problem("port_security: %v, so that entry allows nothing", err)
			} else {
				g.allow(station)
			}
		}
	})
}

func (g guard) allow(s ether.Station) {
	mac := of.Number(s.MAC.Uint64())
	g.from = g.from.With(of.EthSrc, mac)
	g.to = g.to.With(of.EthDst, mac)
	if len(s.IPs) == 0 {
		g.add(lflow.TableInSecurity, 90, g.from, nil, checkND)
		g.add(lflow.TableInSecurityND, 90, g.from, isARP.With(of.ARPSHA, mac), permit)
		g.allowDiscovery(mac, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
		g.add(lflow.TableOutSecurity, 95, g.to, nil, permit)
		return
	}
	g.add(lflow.TableOutSecurity, 85, g.to, nil, permit)
	g.add(lflow.TableOutSecurity, 90, g.to, isIPv4, refuse)
	g.add(lflow.TableOutSecurity, 90, g.to, isIPv6, refuse)
	for _, ip := range s.IPs {
		// With its host bits zero, an entry stands for the whole network.
		own := ip
		if ip != ip.Masked() {
			own = single(ip.Addr())
		}
		if ip.Addr().Is4() {
			g.allowIPv4(mac, own, ip)
		} else {
			g.allowIPv6(mac, own)
			g.allowIPv6(mac, single(s.MAC.LinkLocal()))
		}
	}
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func (g guard) allowIPv4(mac of.Value, own, network netip.Prefix) {
	broadcast := netip.MustParsePrefix("255.255.255.255/32")
	discover := isIPv4.With(of.IPv4Src, of.Value{}).WithPrefix(of.IPv4Dst, broadcast).
		With(of.IPProto, of.Number(17)).With(of.UDPSrc, of.Number(68)).With(of.UDPDst, of.Number(67))
	g.add(lflow.TableInSecurity, 91, g.from, isIPv4.WithPrefix(of.IPv4Src, own), permit)
	g.add(lflow.TableInSecurity, 91, g.from, discover, permit)
	g.add(lflow.TableInSecurityND, 90, g.from, isARP.With(of.ARPSHA, mac).WithPrefix(of.ARPSPA, own), permit)
	for _, to := range []netip.Prefix{own, single(netipx.PrefixLastIP(network)), broadcast, netip.MustParsePrefix("224.0.0.0/4")} {
		g.add(lflow.TableOutSecurity, 95, g.to, isIPv4.WithPrefix(of.IPv4Dst, to), permit)
	}
}

func (g guard) allowIPv6(mac of.Value, own netip.Prefix) {
	const listenerReport, listenerReportV2 = 131, 143
	g.add(lflow.TableInSecurity, 91, g.from, isIPv6.WithPrefix(of.IPv6Src, own), checkND)
	// Duplicate address detection comes before there is an address.
	for _, kind := range []int{listenerReport, listenerReportV2, solicitation} {
		g.add(lflow.TableInSecurity, 91, g.from,
			isICMPv6(kind).With(of.IPv6Src, of.Value{}).WithPrefix(of.IPv6Dst, netip.MustParsePrefix("ff02::/16")), checkND)
	}
	g.allowDiscovery(mac, own)
	for _, to := range []netip.Prefix{own, netip.MustParsePrefix("ff00::/8")} {
		g.add(lflow.TableOutSecurity, 95, g.to, isIPv6.WithPrefix(of.IPv6Dst, to), permit)
	}
}

func (g guard) allowDiscovery(mac of.Value, targets netip.Prefix) {
	for _, option := range []of.Value{{}, mac} {
		g.add(lflow.TableInSecurityND, 90, g.from, isICMPv6(solicitation).With(of.NDSLL, option), permit)
		g.add(lflow.TableInSecurityND, 90, g.from, isICMPv6(advertisement).With(of.NDTLL, option).WithPrefix(of.NDTarget, targets), permit)
	}
}
