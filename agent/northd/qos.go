package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// declareQoS returns the switches that have rules.
func (n *northd) declareQoS() *datapathSet {
	const mostDSCP = 63
	rules, switches := rows.Read(n.nb, nb.QoSTable.Table), derive.NewSet[ovsdb.UUID](n.engine, "switch with QoS")
	members := rows.ReadMembers(n.nb, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.QoSRules)
	members.Describe(func(m link) string { return rules.Subject(m.Right) })
	derive.Each(members, "QoS", func(r *derive.Run, m link, _ struct{}) {
		row, _ := rules.Get(r, m.Right)
		match, ok := userMatch(r, row.Match())
		if !ok {
			return
		}
		var actions lflow.Actions
		if rate, ok := row.Bandwidth().Lookup(nb.QoSBandwidthRate); ok {
			actions = append(actions, &lflow.RateLimit{Rate: uint32(rate), Burst: uint32(row.Bandwidth().Get(nb.QoSBandwidthBurst))})
		}
		if dscp, ok := row.Action().Lookup(nb.QoSActionDscp); dscp > mostDSCP {
			r.Problem("the DSCP %d is above %d, and is not set", dscp, mostDSCP)
		} else if ok {
			actions = append(actions, lflow.Set(lflow.IPDSCP, uint64(dscp)))
		}
		if mark, ok := row.Action().Lookup(nb.QoSActionMark); ok {
			actions = append(actions, lflow.Set(lflow.PktMark, uint64(mark)))
		}
		s := ingressACLs
		if row.Direction() == nb.QoSDirectionToLport {
			s = egressACLs
		}
		switches.Add(r, m.Left)
		n.flowsOn(r, m.Left, m.Right).add(s.qos, 1+int(row.Priority()), match, append(actions, lflow.Next)...)
	})
	return derive.Distinct(switches)
}
