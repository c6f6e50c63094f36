package northd

import (
	"fmt"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

var qosRows = rowKind[nb.QoS]{
	view:       nb.QoSTable.View,
	needsMatch: true,
	check: func(row nb.QoS) error {
		const mostDSCP = 63
		if dscp := row.Action().Get(nb.QoSActionDscp); dscp > mostDSCP {
			return fmt.Errorf("the DSCP %d is above %d", dscp, mostDSCP)
		}
		return nil
	},
	restricts: func(row nb.QoS) bool { return row.Bandwidth().Get(nb.QoSBandwidthRate) != 0 },
}

// declareQoS returns the switches that have rules.
func (n *northd) declareQoS() *datapathSet {
	n.claimColumns("Logical_Switch", "qos_rules")
	n.claimColumns("QoS", "priority direction match action bandwidth")
	rules := rows.Read(n.nb, nb.QoSTable.Table)
	switches := derive.NewSet[ovsdb.UUID](n.engine, "switch with QoS")
	members := rows.ReadMembers(n.nb, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.QoSRules)
	members.Describe(func(m link) string { return rules.Subject(m.Right) })
	derive.Each(members, "QoS", func(r *derive.Run, m link, _ struct{}) {
		row := rules.OrZero(r, m.Right)
		for _, v := range inForce(n, r, qosRows, row.Row) {
			s := ingressACLs
			if v.row.Direction() == nb.QoSDirectionToLport {
				s = egressACLs
			}
			switches.Add(r, m.Left)
			n.flowsOn(r, m.Left, m.Right).backing(v.backup).add(s.qos, 1+int(v.row.Priority()), v.match, qosActions(v)...)
		}
	})
	return derive.Distinct(switches)
}

func qosActions(v version[nb.QoS]) (actions lflow.Actions) {
	if rate, ok := v.row.Bandwidth().Lookup(nb.QoSBandwidthRate); ok {
		actions = append(actions, &lflow.RateLimit{Rate: uint32(rate), Burst: uint32(v.row.Bandwidth().Get(nb.QoSBandwidthBurst))})
	}
	// A mark may be a privilege, so it goes only to packets that are known to be meant.
	if v.closes {
		return append(actions, lflow.Next)
	}
	if dscp, ok := v.row.Action().Lookup(nb.QoSActionDscp); ok {
		actions = append(actions, lflow.Set(lflow.IPDSCP, uint64(dscp)))
	}
	if mark, ok := v.row.Action().Lookup(nb.QoSActionMark); ok {
		actions = append(actions, lflow.Set(lflow.PktMark, uint64(mark)))
	}
	return append(actions, lflow.Next)
}
