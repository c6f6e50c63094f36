package northd

import (
	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

// A blocked connection is one that was allowed once, and has been refused since.
var isOpen = lflow.And(lflow.CTEstablished, lflow.CTBlocked.Is(false))

var answers = lflow.Or(lflow.And(lflow.CTEstablished, lflow.CTReply), lflow.And(lflow.CTRelated, lflow.Not(lflow.CTNew)))

var untracked = lflow.Actions{lflow.CTClear, lflow.Next}

// declareTracking sends a switch's packets through conntrack, in each port's own
// zone. Replies then pass unjudged, but every packet in a connection's own
// direction is judged again: so a new drop cuts a connection that is open.
func (n *northd) declareTracking(tracked, stateful, guarded *datapathSet) {
	n.onSome(tracked, "connection tracking", func(f flowSet) {
		for _, s := range sides {
			f.add(s.track, 110, lflow.Or(lflow.EthMcast, discovery, s.monitored(n.global(f.run))), untracked...)
			f.add(s.track, 100, lflow.IsIP, lflow.CTNext(lflow.DNATZone))
			f.add(s.commit, 100, lflow.Or(lflow.CTNew, lflow.And(lflow.CTEstablished, lflow.CTBlocked)),
				lflow.CTCommit(lflow.Set(lflow.CTBlocked, false)), lflow.Next)
		}
	})
	both := derive.Map(tracked, "tracked switch with ACLs", func(r *derive.Run, id ovsdb.UUID, _ struct{}) (struct{}, bool) {
		return guarded.Get(r, id)
	})
	n.onSome(both, "verdicts on connections", func(f flowSet) {
		block := lflow.CTCommit(lflow.Set(lflow.CTBlocked, true))
		unwanted := lflow.And(lflow.CTEstablished, lflow.CTReply, lflow.CTBlocked)
		if n.global(f.run).dropsInvalid {
			unwanted = lflow.Or(lflow.CTInvalid, unwanted)
		}
		for _, s := range sides {
			for _, p := range s.phases {
				f.add(p.eval, fixedPriority, unwanted, lflow.Set(pipeline.Verdict, dropped), lflow.Next)
				f.add(p.eval, fixedPriority-1, lflow.And(answers, lflow.CTBlocked.Is(false)), lflow.Set(pipeline.Verdict, allowed),
					lflow.Next)
				f.add(p.action, 1010, lflow.And(pipeline.Verdict.Is(dropped), isOpen), block)
				f.limited("reject").add(p.action, 1010, lflow.And(pipeline.Verdict.Is(rejected), isOpen), block, s.reject())
			}
		}
	})
	// These ports are on every chassis, so no one of them sees both directions.
	// A load balancer must see what comes from a physical network all the same.
	n.eachSwitchPort("untracked port", func(f flowSet, p switchPort) {
		isPatch := p.kind == routerLink || p.kind == switchLink
		if (isPatch || p.kind == localnetPort && !n.balancingSwitches.Has(f.run, p.onSwitch)) && tracked.Has(f.run, p.onSwitch) {
			f.add(pipeline.SwitchInPreACL, 110, lflow.Inport.Is(p.name), lflow.Next)
			if stateful.Has(f.run, p.onSwitch) {
				// What the sender's own zone knows to be a reply is one here too.
				f.add(pipeline.SwitchOutPreACL, 105, lflow.Outport.Is(p.name), lflow.Next)
				f.add(pipeline.SwitchOutStateful, 110, lflow.Outport.Is(p.name), lflow.Next)
			} else {
				f.add(pipeline.SwitchOutPreACL, 110, lflow.Outport.Is(p.name), untracked...)
			}
		}
	})
}
