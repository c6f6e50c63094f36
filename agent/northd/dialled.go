package northd

import (
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// declareDialled has the ACLs before the load balancers see the VIP in all of a connection's packets, as they do in its first.
// Conntrack has translated the later ones by then, so they get their destination back for those two stages.
func (n *northd) declareDialled(switches *datapathSet) {
	const priority = 1<<16 - 2
	isTranslated := lflow.And(lflow.CTEstablished, lflow.Not(lflow.CTReply), lflow.Not(lflow.CTRelated), lflow.CTBalanced)
	n.onSome(switches, "destination for ACLs", func(f flowSet) {
		f = f.forSenders()
		restore := func(priority int, packets lflow.Match, before, after lflow.Actions) {
			f.add(pipeline.SwitchInACLEval, priority, lflow.And(isTranslated, pipeline.ShowsVIP.Is(false), packets),
				then(before, lflow.Set(pipeline.ShowsVIP, true), pipeline.JumpTo(pipeline.SwitchInACLEval))...)
			f.add(pipeline.SwitchInQoS, priority, lflow.And(pipeline.ShowsVIP, packets),
				then(after, lflow.Set(pipeline.ShowsVIP, false), pipeline.JumpTo(pipeline.SwitchInQoS))...)
		}
		for _, family := range families {
			// ovn-controller takes the original destination through the balancer's registers.
			dst, scratch := family.Dst(), family.BalancedAddress()
			before := lflow.Actions{lflow.Push(dst), lflow.Push(scratch), family.OriginalDestination(scratch),
				lflow.Move(dst, scratch), lflow.Pop(scratch)}
			after := lflow.Actions{lflow.Pop(dst)}
			restore(priority, family.IsIP(), before, after)
			for _, protocol := range []of.Protocol{of.TCP, of.UDP, of.SCTP} {
				is, _, port := lflow.Transport(protocol)
				restore(priority+1, lflow.And(family.IsIP(), is, lflow.Not(lflow.IPIsFrag)),
					then(before, lflow.Push(port), lflow.Push(lflow.BalancedPort), lflow.OriginalPort(lflow.BalancedPort),
						lflow.Move(port, lflow.BalancedPort), lflow.Pop(lflow.BalancedPort)),
					then(lflow.Actions{lflow.Pop(port)}, after...))
			}
		}
	})
}
