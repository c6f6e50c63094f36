package flows

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// LocalnetKey marks the patches to a physical network's bridge, which have the
// names that ovn-controller gives them.
const LocalnetKey = "ovn-localnet-port"

const customerVLAN, serviceVLAN = 0x8100, 0x88a8

// A localnet is a port to a physical network that this host has.
type localnet struct {
	port
	patch        string
	tag, ethType uint16
	passesTags   bool
}

type localnetTables struct {
	localnets *derive.Table[ovsdb.UUID, localnet]
	// uplinks finds them by datapath.
	uplinks *derive.Index[ovsdb.UUID, ovsdb.UUID, localnet]
}

func (n *Rules) declareLocalnets() {
	n.localnets = derive.Map(n.Ports, "localnet", func(r *derive.Run, id ovsdb.UUID, p port) (localnet, bool) {
		if p.kind != localnetPort || !n.datapaths.Has(r, p.datapath) {
			return localnet{}, false
		}
		row := n.BindingRows.OrZero(r, id)
		s := n.Settings.OrZero(r, rows.Only{})
		// A host without the network is no fault: a router may lead here, and use its gateway's.
		bridge := s.mappings[row.Options().Get("network_name")]
		if !n.Bridges.Has(r, bridge) {
			if bridge != "" {
				r.Problem("ovn-bridge-mappings gives its network the bridge %s, which does not exist", bridge)
			}
			return localnet{}, false
		}
		near, far := "patch-"+n.Bridge+"-to-"+p.Name, "patch-"+p.Name+"-to-"+n.Bridge
		for _, end := range [][3]string{{n.Bridge, near, far}, {bridge, far, near}} {
			n.wantedPorts.Emit(r, end[1], vswitch.Port{
				Bridge: end[0], Name: end[1], Type: "patch", Options: map[string]string{"peer": end[2]},
				PortExternalIDs: map[string]string{LocalnetKey: p.Name},
			})
		}
		tag, _ := row.Tag()
		l := localnet{
			port: p, patch: near, tag: uint16(tag), ethType: customerVLAN, passesTags: ovsdb.IsTrue(row.Options().Get("vlan-passthru")),
		}
		if row.Options().Get("ethtype") == "802.1ad" {
			l.ethType = serviceVLAN
		}
		return l, true
	})
	n.uplinks = derive.NewIndex(n.localnets, func(_ ovsdb.UUID, l localnet) (ovsdb.UUID, bool) { return l.datapath, true })
}

func withTag(m of.Match, tag uint16) of.Match {
	return m.With(of.VLANID, of.Number(of.VLANPresent|tag))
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
		send := do().Output(of.Port(patch.OFPort))
		f.add(lflow.TableFromPhysical, 150, withTag(from, l.tag), n.enter(r, do().PopVLAN(), l.port, d))
		switch {
		case l.tag != 0:
			send = do().Clone(append(do().PushVLAN(l.ethType, l.tag), send...))
		case !l.passesTags:
			from = from.With(of.VLANID, of.Value{})
			fallthrough
		default:
			f.add(lflow.TableFromPhysical, 100, from, n.enter(r, do(), l.port, d))
		}
		n.addDelivery(f, l.port, d, append(guardTunnels, send...))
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
