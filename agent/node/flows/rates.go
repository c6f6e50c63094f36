package flows

import (
	"math"
	"strconv"

	"kiln/agent/derive"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// A PortQueue is a port's queue on the way out of the bridge of its physical network.
type PortQueue struct {
	Bridge string
	vswitch.Queue
}

// claimRates limits a port by a meter, which works on any interface. A guarantee takes a queue.
func (n *Rules) claimRates(claims resourceClaims) {
	n.Queues = derive.Map(n.BindingRows, "port's rates", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) (PortQueue, bool) {
		number := func(option string) uint64 {
			value, _ := strconv.ParseUint(row.Options().Get(option), 10, 63) // northd reports it
			return value
		}
		queue := vswitch.Queue{ID: uint32(number("qdisc_queue_id"))}
		if queue.ID == 0 || !n.Plugged.Has(r, id) && !n.localnets.Has(r, id) {
			return PortQueue{}, false
		}
		_, uplink, hasUplink := n.uplinks.First(r, row.Datapath())
		queue.Port = row.LogicalPort()
		queue.MinRate = number("qos_min_rate")
		queue.MaxRate = number("qos_max_rate")
		queue.Burst = number("qos_burst")
		if hasUplink && queue.MaxRate > 0 {
			kilobits := func(bits uint64) uint32 { return uint32(min((bits+999)/1000, math.MaxUint32)) }
			claims.meters.Emit(r, meterKey{flow: id}, of.Limit(false, of.Band{Rate: kilobits(queue.MaxRate), Burst: kilobits(queue.Burst)}))
		}
		return PortQueue{Bridge: uplink.bridge, Queue: queue}, hasUplink
	})
}

func (n *Rules) declareRateFlows() {
	derive.Each(n.Queues, "port's limit", func(r *derive.Run, id ovsdb.UUID, q PortQueue) {
		p := n.Ports.OrZero(r, id)
		if p.kind == localnetPort || q.MaxRate == 0 {
			return
		}
		for _, l := range n.uplinks.All(r, p.datapath) {
			if send, isAttached := n.sendBy(r, id, l); isAttached {
				match := leaving(n.datapaths.OrZero(r, p.datapath).key, l.key).With(lflow.InportField, of.Number(p.key))
				n.flowsOf(r, id).add(lflow.TableToPhysical, 160, match, send)
			}
		}
	})
}
