package flows

import (
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// LocalnetKey marks the patches to a physical network's bridge, which have the
// names that ovn-controller gives them.
const LocalnetKey = "ovn-localnet-port"

// l2GatewayKey does so for an l2Gateway.
const l2GatewayKey = "ovn-l2gateway-port"

// IsPatch reports whether an interface is an end of either.
func IsPatch(i vswitch.Interface) bool {
	return i.PortExternalIDs[LocalnetKey] != "" || i.PortExternalIDs[l2GatewayKey] != ""
}

const customerVLAN, serviceVLAN = 0x8100, 0x88a8

// A localnet is a port to a physical network that this host has.
type localnet struct {
	port
	patch, bridge string
	// mac is the host's own there, or zero.
	mac          ether.MAC
	tag, ethType uint16
	passesTags   bool
}

type localnetTables struct {
	localnets *derive.Table[ovsdb.UUID, localnet]
	// uplinks finds by datapath those that every chassis may have, and by which other hosts' ports are reached.
	uplinks *derive.Index[ovsdb.UUID, ovsdb.UUID, localnet]
	Queues  *derive.Table[ovsdb.UUID, PortQueue]
}

func (n *Rules) declareLocalnets() {
	n.localnets = derive.Map(n.Ports, "localnet", func(r *derive.Run, id ovsdb.UUID, p port) (localnet, bool) {
		if p.kind != localnetPort && (p.kind != l2Gateway || !n.hosted.Has(r, id)) || !n.datapaths.Has(r, p.datapath) {
			return localnet{}, false
		}
		row := n.BindingRows.OrZero(r, id)
		s := n.Settings.OrZero(r, rows.Only{})
		// A host without the network is no fault: a router may lead here, and use its gateway's.
		bridge := s.mappings[row.Options().Get("network_name")]
		if !n.Bridges.Has(r, bridge) {
			if bridge != "" {
				r.Problem("ovn-bridge-mappings gives its network the bridge %s, which does not exist", bridge)
			} else if p.kind == l2Gateway {
				r.Problem("ovn-bridge-mappings has no bridge for its network")
			}
			return localnet{}, false
		}
		mark := LocalnetKey
		if p.kind == l2Gateway {
			mark = l2GatewayKey
		}
		near, far := "patch-"+n.Bridge+"-to-"+p.Name, "patch-"+p.Name+"-to-"+n.Bridge
		for _, end := range [][3]string{{n.Bridge, near, far}, {bridge, far, near}} {
			n.wantedPorts.Emit(r, end[1], vswitch.Port{
				Bridge: end[0], Name: end[1], Type: "patch", Options: map[string]string{"peer": end[2]},
				PortExternalIDs: map[string]string{mark: p.Name},
			})
		}
		tag, _ := row.Tag()
		l := localnet{
			port: p, patch: near, tag: uint16(tag), ethType: customerVLAN, passesTags: ovsdb.IsTrue(row.Options().Get("vlan-passthru")),
			bridge: bridge, mac: s.macs[row.Options().Get("network_name")],
		}
		if row.Options().Get("ethtype") == "802.1ad" {
			l.ethType = serviceVLAN
		}
		return l, true
	})
	n.uplinks = derive.NewIndex(n.localnets, func(_ ovsdb.UUID, l localnet) (ovsdb.UUID, bool) {
		return l.datapath, l.kind == localnetPort
	})
}

func withTag(m of.Match, tag uint16) of.Match {
	return m.With(of.VLANID, of.Number(of.VLANPresent|tag))
}

// sendBy returns the actions that put a packet on a physical network, within the rate of a port.
func (n *Rules) sendBy(r *derive.Run, limited ovsdb.UUID, l localnet) (_ of.Actions, isAttached bool) {
	patch := n.Interfaces.OrZero(r, l.patch)
	if patch.OFPort == 0 {
		return nil, false
	}
	send := do().Output(of.Port(patch.OFPort))
	if l.tag != 0 {
		send = do().Clone(append(do().PushVLAN(l.ethType, l.tag), send...))
	}
	send = slices.Concat(guardTunnels, send)
	// A meter that drops a copy must not end a flood.
	if meter, isLimited := n.meterIDs.Get(r, meterKey{flow: limited}); isLimited && meter.Refusal == derive.Granted {
		send = do().Clone(append(do().Meter(of.MeterID(meter.ID)), send...))
	}
	return send, true
}

func (n *Rules) declareLocalnetFlows() {
	derive.Each(n.localnets, "localnet flows", func(r *derive.Run, id ovsdb.UUID, l localnet) {
		patch := n.Interfaces.OrZero(r, l.patch)
		if patch.OFPort == 0 {
			return
		}
		d := n.datapaths.OrZero(r, l.datapath)
		f := n.flowsOf(r, id)
		from := arriving(of.Port(patch.OFPort))
		prepare := n.loadZones(r, n.noteOrigin(r, do(), l.port), l.port, d)
		enter := at(prepare, l.port, d).Resubmit(lflow.TableChassisMAC).Resubmit(lflow.Ingress.Table(0))
		f.add(lflow.TableFromPhysical, 150, withTag(from, l.tag), append(do().PopVLAN(), enter...))
		if !l.passesTags {
			from = from.With(of.VLANID, of.Value{})
		}
		if l.tag == 0 {
			f.add(lflow.TableFromPhysical, 100, from, enter)
		}
		send, _ := n.sendBy(r, id, l)
		n.addDelivery(f, l.port, d, send)
		for _, bit := range []of.Subfield{lflow.LocalOnlyBit, lflow.LocalPortBit} {
			f.add(lflow.TableLoopback, 160, leaving(d.key, l.key).WithBit(bit, true), nil)
		}
	})
	// The chassis that serves an external port also serves it from its local ports.
	derive.Each(n.hosted, "external port flows", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
		p := n.Ports.OrZero(r, id)
		if _, l, ok := n.uplinks.First(r, p.datapath); ok && p.kind == externalPort {
			d := n.datapaths.OrZero(r, p.datapath)
			row := n.BindingRows.OrZero(r, id)
			for _, station := range stationsOf(row) {
				n.flowsOf(r, id).add(lflow.TableLoopback, 170,
					leaving(d.key, l.key).WithBit(lflow.LocalPortBit, true).With(of.EthDst, of.Number(station.MAC.Uint64())), startEgress)
			}
		}
	})
}
