package northd

import (
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

const queueOption = "qdisc_queue_id"

// allocateQueues gives a queue to each port with a rate. A chassis makes it on its way to the physical network.
func (n *northd) allocateQueues() {
	n.claimOptions("Logical_Switch_Port", "qos_min_rate qos_max_rate qos_burst")
	claims := derive.Map(n.switchPorts, "queue claim",
		func(r *derive.Run, _ ovsdb.UUID, p switchPort) (derive.Claim[rows.Only, int64], bool) {
			var claim derive.Claim[rows.Only, int64]
			if !p.hasRate {
				return claim, false
			}
			if p.kind != vifPort && p.kind != localnetPort || n.localnets.Count(r, p.onSwitch) == 0 {
				r.Problem("its options qos_* are without effect: they are for a plain or a localnet port, on a switch with a localnet port")
				return claim, false
			}
			_, present, _ := n.present.First(r, p.name)
			claim.Held, _ = strconv.ParseInt(present.Options().Get(queueOption), 10, 64)
			return claim, true
		})
	ids := derive.NewInput[rows.Only, derive.Range[int64]](n.engine, "queues")
	ids.Set(rows.Only{}, derive.Range[int64]{First: 1, Last: 0xefff})
	n.queues = derive.Allocate(claims, ids.Table, "queue")
}

// withQueue adds what a chassis needs to the options of a port's binding.
func (n *northd) withQueue(r *derive.Run, id ovsdb.UUID, p switchPort, options ovsdb.Map[string, string]) ovsdb.Map[string, string] {
	if !p.hasRate {
		return options
	}
	grant, isAsked := n.queues.Get(r, id)
	if !isAsked {
		return options
	}
	if grant.Refusal != derive.Granted {
		r.Problem("it has no queue for its rates: %v", grant.Refusal)
		return options
	}
	uplink := id
	if p.kind != localnetPort {
		uplink, _, _ = n.localnets.First(r, p.onSwitch)
	}
	network := n.switchPortRows.OrZero(r, uplink).Options().Get("network_name")
	return options.With(queueOption, strconv.FormatInt(grant.ID, 10)).With("qos_physical_network", network)
}

// declareQueues lets a port's own queue win over its physical network's.
func (n *northd) declareQueues() {
	derive.Each(n.queues, "queue", func(r *derive.Run, id ovsdb.UUID, grant derive.Grant[int64]) {
		if grant.Refusal != derive.Granted {
			return
		}
		p := n.switchPorts.OrZero(r, id)
		f := n.flowsOn(r, p.onSwitch, id)
		actions := lflow.Actions{lflow.Queue(grant.ID), lflow.Output}
		if p.kind == localnetPort {
			f.add(pipeline.SwitchOutApplyPortSec, 10, lflow.Outport.Is(p.name), actions...)
			return
		}
		for _, uplink := range n.localnets.All(r, p.onSwitch) {
			f.add(pipeline.SwitchOutApplyPortSec, 20, lflow.And(lflow.Inport.Is(p.name), lflow.Outport.Is(uplink.name)), actions...)
		}
	})
}
