package flows

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/recorder"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A balancer is the settings of a Load_Balancer that applies on this host.
type balancer struct {
	protocol of.Protocol
	// switches is the group of those that have it, if any of them is local.
	switches                     ovsdb.UUID
	hairpinSources               string
	flushes, isAtHosts, isShared bool
	isForClusterAddresses        bool
	// draining lists the backends that keep their connections, and get no more.
	draining string
}

// A vipKey is a Load_Balancer and a key of its vips.
type vipKey = derive.Pair[ovsdb.UUID, string]

// declareBalancers does what the logical flows of a load balancer leave to the
// node: hairpins, and forgetting the connections to a backend that is gone.
func (n *Rules) declareBalancers() {
	table := sb.LoadBalancerTable
	balancers := derive.Map(rows.Read(n.South, table.Table), "load balancer",
		func(r *derive.Run, _ ovsdb.UUID, row sb.LoadBalancer) (balancer, bool) {
			b := balancer{
				protocol: of.TCP, hairpinSources: row.Options().Get("hairpin_snat_ip"),
				flushes: ovsdb.IsTrue(row.Options().Get("ct_flush")),
			}
			b.isAtHosts = ovsdb.IsTrue(row.Options().Get(balance.AtHostsOption))
			b.isForClusterAddresses = recorder.IsForClusterAddresses(row)
			b.draining = row.Options().Get(balance.DrainingOption)
			b.isShared = ovsdb.IsTrue(row.Options().Get(balance.SharedOption))
			if name, ok := row.Protocol(); ok {
				b.protocol = of.ProtocolNamed(name)
			}
			if group, _ := row.LSDatapathGroup(); n.scopes.Has(r, group) {
				b.switches = group
			}
			routers, _ := row.LRDatapathGroup()
			return b, !b.switches.IsZero() || n.scopes.Has(r, routers)
		})
	offline := derive.NewIndex(rows.Read(n.South, sb.ServiceMonitorTable.Table),
		func(_ ovsdb.UUID, m sb.ServiceMonitor) (netip.AddrPort, bool) {
			addr, _ := netip.ParseAddr(m.IP())
			protocol, _ := m.Protocol()
			status, _ := m.Status()
			return netip.AddrPortFrom(addr, uint16(m.Port())), protocol == sb.ServiceMonitorProtocolUDP &&
				status == sb.ServiceMonitorStatusOffline
		})
	redirections := derive.NewSet[of.Redirection](n.Engine, "redirection")
	udpVIPs := derive.NewSet[netip.AddrPort](n.Engine, "UDP VIP")
	clusterAddresses := derive.NewSet[netip.Addr](n.Engine, "cluster address")
	vips := rows.ReadEntries(n.South, table.Table, table.VIPs)
	hairpins := n.declareHairpins(balancers, vips)
	derive.Each(vips, "VIP",
		func(r *derive.Run, key vipKey, backends string) {
			b, isLocal := balancers.Get(r, key.Left)
			if !isLocal {
				return
			}
			vip, err := n.vipOf(r, key.Right)
			if err != nil { // northd reports it
				return
			}
			if b.isForClusterAddresses && n.isRecording() {
				clusterAddresses.Add(r, vip.Addr())
			}
			backends, _ = n.expand(r, backends)
			dialled := vip
			if b.isAtHosts {
				dialled = netip.AddrPortFrom(netip.Addr{}, vip.Port())
			} else if b.protocol == of.UDP && vip.Port() != 0 && backends != "" {
				udpVIPs.Add(r, vip)
			}
			for _, text := range ether.SplitList(backends + "," + b.draining) {
				backend, err := ether.ParseEndpoint(text)
				if err != nil || backend.Addr().Is4() != vip.Addr().Is4() {
					continue
				}
				hairpins.add(n.flowsOf(r, key.Left), b, vip, backend)
				// Nothing ends a UDP connection but silence, so it would stay with a dead backend.
				switch redirection := (of.Redirection{Protocol: b.protocol, From: dialled, To: backend}); {
				case vip.Port() == 0:
					redirection.Protocol = of.UDP
					if b.flushes {
						redirection.Protocol = 0 // all of them
					}
					redirections.Add(r, redirection)
				case b.protocol == of.UDP && offline.Count(r, backend) == 0, b.protocol != of.UDP && b.flushes:
					redirections.Add(r, redirection)
				}
			}
		})
	n.recordUnknownPorts(derive.Distinct(clusterAddresses))
	n.Redirections = derive.Distinct(redirections)
	n.UDPVIPs = derive.Distinct(udpVIPs)
	derive.Each(rows.Once(n.Engine), "original destinations", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.needs.Add(r, needOf(sb.ServiceMonitorTable.Name, sb.ServiceMonitorTable.Protocol, sb.ServiceMonitorProtocolUDP))
		for table := lflow.TableOriginalIPv4; table <= lflow.TableOriginalProtocol; table++ {
			// The bits above this zone's number are always zero.
			n.flowsOf(r, ovsdb.UUID{}).add(table, 0, nil, do().Push(bitsOf(lflow.DNATZoneField, 16, 16)))
		}
		const newConnection, established = 0, 1
		for _, state := range []int{newConnection, established} {
			f := n.flowsOf(r, ovsdb.UUID{})
			tracked := func(m of.Match) of.Match { return m.WithBit(of.CTState.Bit(state), true) }
			f.add(lflow.TableOriginalIPv4, 100, tracked(isIPv4), do().Push(of.CTIPv4Dst.All()))
			f.add(lflow.TableOriginalIPv6, 100, tracked(isIPv6), do().Push(of.CTIPv6Dst.All()))
			for _, isIP := range []of.Match{isIPv4, isIPv6} {
				f.add(lflow.TableOriginalPort, 100, tracked(isIP), do().Push(of.CTDstPort.All()))
				f.add(lflow.TableOriginalProtocol, 100, tracked(isIP), do().Push(of.CTProto.All()))
			}
		}
	})
}
