package flows

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/packetin"
	"kiln/datapath/ether"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func (n *Rules) declareHealthChecks() {
	table := sb.ServiceMonitorTable
	n.HealthStatus = derive.NewInput[ovsdb.UUID, string](n.Engine, "health")
	derive.Each(rows.Once(n.Engine), "own health checks", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.needs.Add(r, needOf(table.Name, table.ChassisName, n.Name))
	})
	status := rows.OwnColumns(n.Status, table.Table)
	n.HealthChecks = derive.Map(rows.Read(n.South, table.Table), "health check",
		func(r *derive.Run, id ovsdb.UUID, row sb.ServiceMonitor) (packetin.HealthCheck, bool) {
			binding, p, _ := n.portsByName.First(r, row.LogicalPort())
			plug := n.Plugged.OrZero(r, binding)
			hasArrived := plug.additional && !plug.dormant
			if row.ChassisName() != n.Name || !n.isResident(r, row.LogicalPort()) && !hasArrived {
				return packetin.HealthCheck{}, false
			}
			if found, ok := n.HealthStatus.Get(r, id); ok {
				status.Want(r, id, table.Status.Is(found))
			}
			options := row.Options()
			protocol, _ := row.Protocol()
			backend, _ := netip.ParseAddr(row.IP())
			h := packetin.HealthCheck{
				Protocol: cmp.Or(of.ProtocolNamed(protocol), of.TCP), Backend: netip.AddrPortFrom(backend, uint16(row.Port())),
				Interval: secondsOr(options.Get("interval"), 5), Timeout: secondsOr(options.Get("timeout"), 3),
				Successes: positiveOr(options.Get("success_count"), 1), Failures: positiveOr(options.Get("failure_count"), 1),
			}
			h.Port, _ = n.placeOf(r, p)
			h.Source, _ = netip.ParseAddr(row.SrcIP())
			h.SourceMAC, _ = ether.ParseMAC(row.SrcMAC())
			owner := n.BindingRows.OrZero(r, binding)
			for _, station := range stationsOf(owner) {
				if h.MAC.IsZero() || slices.ContainsFunc(station.IPs, func(ip netip.Prefix) bool { return ip.Addr() == backend }) {
					h.MAC = station.MAC
				}
			}
			if !backend.IsValid() || backend.BitLen() != h.Source.BitLen() || h.MAC.IsZero() {
				r.Problem("it is not probed: that needs two addresses of one IP family, and a port with a fixed MAC")
				return h, false
			}
			return h, true
		})
}

func (n *Rules) declareBFD() {
	table := sb.BFDTable
	n.BfdStatus = derive.NewInput[ovsdb.UUID, string](n.Engine, "BFD status")
	status := rows.OwnColumns(n.Status, table.Table)
	n.BfdSessions = derive.Map(rows.Read(n.South, table.Table), "BFD session",
		func(r *derive.Run, id ovsdb.UUID, row sb.BFD) (packetin.BFDSession, bool) {
			binding, p, ok := n.portsByName.First(r, row.LogicalPort())
			if !ok || row.Status() == sb.BFDStatusAdminDown || !n.isResident(r, cmp.Or(p.redirect, p.Name)) {
				return packetin.BFDSession{}, false
			}
			if found, ok := n.BfdStatus.Get(r, id); ok {
				status.Want(r, id, table.Status.Is(found))
			}
			s := packetin.BFDSession{
				SourcePort: uint16(row.SrcPort()), Discriminator: uint32(row.Disc()), Multiplier: uint8(min(row.DetectMult(), 255)),
				MinTx: time.Duration(row.MinTx()) * time.Millisecond, MinRx: time.Duration(row.MinRx()) * time.Millisecond,
			}
			s.Port, _ = n.placeOf(r, p)
			s.Peer, _ = netip.ParseAddr(row.DstIP())
			owner := n.BindingRows.OrZero(r, binding)
			for _, station := range stationsOf(owner) {
				for _, ip := range append(station.IPs, netip.PrefixFrom(station.MAC.LinkLocal(), 64)) {
					if ip.Contains(s.Peer) || !s.Source.IsValid() && ip.Addr().BitLen() == s.Peer.BitLen() {
						s.MAC, s.Source = station.MAC, ip.Addr()
					}
				}
			}
			if !s.Source.IsValid() {
				r.Problem("its port has no address from which to reach %q", row.DstIP())
			}
			return s, s.Source.IsValid()
		})
}
