package flows

import (
	"kiln/agent/derive"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// declareTransitRouters shares the answers of neighbours among the zones of a router. They travel without an outport.
func (n *Rules) declareTransitRouters() {
	zones := derive.NewCollector[ovsdb.UUID, target](n.Engine, "zone of a router")
	derive.Each(n.holders, "zone of a router", func(r *derive.Run, id ovsdb.UUID, holders []ovsdb.UUID) {
		if p := n.Ports.OrZero(r, id); p.kind == RemotePort && n.datapaths.OrZero(r, p.datapath).isRouter {
			for _, t := range n.tunnelsTo(r, holders) {
				zones.Emit(r, p.datapath, target{tunnel: t})
			}
		}
	})
	lists := derive.Merge(zones, func(_ ovsdb.UUID, list []target) ([]target, error) { return list, nil })
	derive.Each(lists, "transit router", func(r *derive.Run, id ovsdb.UUID, targets []target) {
		const arpReply = 2
		f, d := n.flowsOf(r, id), n.datapaths.OrZero(r, id)
		f.add(lflow.TableFloodRemote, 100, onDatapath(d.key).WithBit(lflow.TunnelRxBit, false), n.sendAll(f, d.key, 0, targets))
		for _, answer := range []of.Match{isARP.With(of.ARPOp, of.Number(arpReply)), isICMPv6(advertisement)} {
			match, _ := leaving(d.key, 0).WithBit(lflow.TunnelRxBit, true).And(answer)
			f.add(lflow.TableLocalOutput, 100, match, n.loadZones(r, do(), port{}, d).Resubmit(lflow.Ingress.Table(0)))
		}
	})
}
