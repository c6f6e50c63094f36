package policy

import (
	"fmt"

	"kiln/agent/controller/address"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

func markedBy(namespace string, rule objects.QoSRule) objects.PodSet {
	return objects.PodSet{Namespaces: objects.InNamespace(namespace), Pods: rule.PodSelector}
}

func (q *Requests) openQoS() {
	q.marks = status.Read[objects.QoSSpec, objects.Outcome](q.feed, objects.KindEgressQoS)
	derive.Each(q.marks.Specs, "marks' sets", func(r *derive.Run, key objects.Key, a status.Accepted[objects.QoSSpec]) {
		for _, rule := range a.Spec.Egress {
			q.podRequests.AskForGroups(r, markedBy(key.Namespace, rule))
		}
	})
}

// qosMarks writes the rules of EgressQoS.
type qosMarks struct {
	switches       *owned.Switches
	layouts        *derive.Table[string, *objects.Layout]
	ports          *address.Ports
	statuses       *status.Writer
	policyRequests *Requests
	sets           *podset.Sets
}

// declareQoSMarks marks a packet as it leaves its Subnet. There it has its last destination, and
// meets no Pod's limit of bandwidth: a packet gets only one QoS rule in each direction.
func declareQoSMarks(switches *owned.Switches, layouts *derive.Table[string, *objects.Layout], ports *address.Ports,
	statuses *status.Writer, policyRequests *Requests, sets *podset.Sets,
) {
	q := &qosMarks{switches: switches, layouts: layouts, ports: ports, statuses: statuses, policyRequests: policyRequests, sets: sets}
	const firstPriority = 3000
	t := nb.QoSTable
	derive.Each(q.policyRequests.marks.Specs, "marks", func(r *derive.Run, key objects.Key, a status.Accepted[objects.QoSSpec]) {
		for _, subnet := range q.ports.SubnetsWith(r, key.Namespace) {
			l := q.layouts.Must(r, subnet)
			var ways []lflow.Match
			if l.IsRouted() {
				ways = append(ways, lflow.Outport.Is(subnet+"-"+l.Vpc))
			}
			if l.Vlan != "" {
				ways = append(ways, lflow.Outport.Is(owned.LocalnetOf(subnet)))
			}
			for i, rule := range a.Spec.Egress {
				senders := owned.InSets(lflow.Family.Src,
					q.sets.WantGroup(r, podset.Group{Set: podset.IDOf(markedBy(key.Namespace, rule)), Vpc: l.Vpc}))
				match := lflow.And(lflow.Or(ways...), senders, owned.InNetworks(lflow.Family.Dst, rule.To()...))
				if len(ways) > 0 {
					q.switches.AddQoS(r, subnet, key, fmt.Sprintf("egress[%d]", i), t.Direction.Is(nb.QoSDirectionToLport),
						t.Priority.Is(int64(firstPriority-i)), t.Match.Is(match.String()), t.Action.Is(map[string]int64{"dscp": rule.DSCP}))
				}
			}
		}
	})
	q.policyRequests.marks.DeclareStatus(q.statuses, func(r *derive.Run, p *status.Report[objects.QoSSpec, objects.Outcome]) {
		p.State = q.policyRequests.coverage.shares.CheckDefaultNetwork(r, "marks only the packets of")
		p.Result = p.Outcome("EgressQoS Rules applied", "EgressQoS Rules not correctly applied")
	})
}
