package flows

import (
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// returned matches the errors that the kernel makes of a packet which is too large for a tunnel. They come as if from the
// far end, with the packet's own logical ports, so their outport is not here.
var returned = []of.Match{
	isIPv4.With(of.IPProto, of.Number(1)).With(of.ICMPv4Type, of.Number(3)).With(of.ICMPv4Code,
		of.Number(4)).WithBit(lflow.TunnelRxBit, true),
	isICMPv6(2).WithBit(lflow.TunnelRxBit, true),
}

// addTunnelMTU gives them to the port that sent the packet, which may be a router's.
func addTunnelMTU(f flowSet) {
	in, out := lflow.InportField.All(), lflow.OutportField.All()
	turn := do().Load(lflow.TunnelRxBit, of.Value{}).Push(in).Push(out).Pop(in).Pop(out).Resubmit(lflow.TableLocalOutput)
	for _, match := range returned {
		f.add(lflow.TableLocalOutput, 10, match, turn)
	}
}

// addTunnelMTUOfGateway has a router take them in, as the packet has been routed already.
func (n *Rules) addTunnelMTUOfGateway(f flowSet, p port, d datapath) {
	for _, packet := range returned {
		match, _ := leaving(d.key, p.key).And(packet)
		f.add(lflow.TableLocalOutput, 90, match, n.loadZones(f.run, do(), p, d).Set(of.InPort, noInPort).Resubmit(lflow.Ingress.Table(0)))
	}
}
