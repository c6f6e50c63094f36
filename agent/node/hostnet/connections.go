package hostnet

import (
	"net/netip"
	"slices"
	"time"

	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
)

// sweepPause bounds the cost of walking the kernel's table while backends come and go.
const sweepPause = 500 * time.Millisecond

// sweepConnections ends each UDP flow that the rules would now lead elsewhere, as only a flow's first packet meets those.
func (n *network) sweepConnections() error {
	if !n.needsSweep {
		return nil
	}
	if time.Now().Before(n.sweepAt) {
		n.dueAt = wait.Earlier(n.dueAt, n.sweepAt)
		return nil
	}
	n.sweepAt = time.Now().Add(sweepPause)
	own := slices.Clone(n.Reserved.Host().Own)
	self, _ := n.self.Peek(rows.Only{})
	own = append(own, self.IPs()...)
	err := host.ForgetUDP(func(flow host.UDPFlow) bool {
		d, isDoor := n.translationAt("UDP", flow.Dialled, slices.Contains(own, flow.Dialled.Addr()))
		if !isDoor {
			return flow.Mark&translatedBit != 0
		}
		return !slices.Contains(d.targets, flow.Reached)
	})
	n.needsSweep = err != nil
	return err
}

func (n *rules) translationAt(protocol objects.Protocol, at netip.AddrPort, isLocal bool) (translation, bool) {
	d, isDoor := n.translations.Peek(translationKey{Protocol: protocol, At: at})
	if !isDoor && isLocal {
		anywhere := netip.PrefixFrom(at.Addr(), 0).Masked().Addr()
		return n.translations.Peek(translationKey{Protocol: protocol, At: netip.AddrPortFrom(anywhere, at.Port())})
	}
	return d, isDoor
}
