package flows

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// guardTunnels comes before each output to a physical network, and ends the way of a packet that poses as a tunnel's.
var guardTunnels = slices.Clip(do().Resubmit(lflow.TableFromEndpoint))

// declareTunnelGuard drops what a logical network sends from one chassis's address to another's
// tunnel port. A tunnel trusts that address, which a workload may have forged or been translated to.
func (n *Rules) declareTunnelGuard() {
	all := derive.NewSet[netip.AddrPort](n.Engine, "tunnel endpoint")
	derive.Each(rows.Read(n.South, sb.EncapTable.Table), "tunnel endpoint", func(r *derive.Run, _ ovsdb.UUID, e sb.Encap) {
		ip, err := netip.ParseAddr(e.IP())
		if err != nil {
			return
		}
		all.Add(r, netip.AddrPortFrom(ip.Unmap().WithZone(""), udpPortOf(e.Type(), e.Options().Get("dst_port"))))
	})
	n.Endpoints = derive.Distinct(all)
	every := derive.NewIndex(n.localnets, func(ovsdb.UUID, localnet) (rows.Only, bool) { return rows.Only{}, true })
	isNeeded := derive.Map(rows.Once(n.Engine), "has a physical network", func(r *derive.Run, _ rows.Only, _ struct{}) (struct{}, bool) {
		return struct{}{}, every.Count(r, rows.Only{}) > 0
	})
	derive.Each(n.Endpoints, "tunnel guard", func(r *derive.Run, at netip.AddrPort, _ struct{}) {
		if !isNeeded.Has(r, rows.Only{}) {
			return
		}
		f := n.flowsOf(r, ovsdb.UUID{})
		isIP, src, dst := of.IPOf(at.Addr())
		isUDP := isIP.With(of.IPProto, of.Number(reserved.UDP))
		f.add(lflow.TableFromEndpoint, 100, isUDP.With(src, of.Address(at.Addr())), do().Resubmit(lflow.TableToEndpoint))
		// To a flow, the ports of a fragment are zero.
		for _, port := range []uint16{at.Port(), 0} {
			f.add(lflow.TableToEndpoint, 100, isUDP.With(dst, of.Address(at.Addr())).With(of.UDPDst, of.Number(port)), do().Exit())
		}
	})
}
