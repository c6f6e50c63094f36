package northd

import (
	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/agent/objects/balance"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A router keeps a next hop in these bits too, but in a zone of its own.
var (
	keptLastHop = lflow.CTLabel.Bits(32, 79)
	hasLastHop  = lflow.CTLabel.Bit(80)
)

// declareLastHops answers a connection from a physical network at the MAC that it came from.
// A host there that has chosen the backend then sees the answers, and need not hide the client.
func (n *northd) declareLastHops() {
	n.claimOptions("Logical_Switch", "kiln-last-hop")
	remembering := derive.Where(n.switchRows, "switch that keeps last hops", func(row nb.LogicalSwitch) bool {
		return ovsdb.IsTrue(row.OtherConfig().Get(balance.LastHopKey))
	})
	derive.Each(remembering, "last hop", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
		f := n.flowsOn(r, id, id)
		// Every packet commits, as an address may move to another host.
		keep := lflow.CTCommit(lflow.Set(lflow.CTBlocked, false), lflow.Move(keptLastHop, lflow.EthSrc.Bits(0, 47)),
			lflow.Set(hasLastHop, true))
		for _, uplink := range n.localnets.All(r, id) {
			f.add(pipeline.SwitchOutStateful, 104, lflow.And(lflow.Inport.Is(uplink.name), isRequest), keep, lflow.Next)
		}
		f.add(pipeline.SwitchInARPResponse, 24, lflow.And(lflow.IsIP, lflow.CTReply, hasLastHop),
			lflow.Move(lflow.EthDst.Bits(0, 47), keptLastHop), lflow.Next)
	})
}
