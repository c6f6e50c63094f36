package controller

import (
	"fmt"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// openQoS marks a packet as it leaves its Subnet. There it has its last destination, and
// meets no Pod's limit of bandwidth: a packet gets only one QoS rule in each direction.
// It returns what is left to declare once the groups exist.
func (c *controller) openQoS() (finish func()) {
	const firstPriority = 3000
	marks := readCustom[objects.QoSSpec, objects.Outcome](c.feed, objects.KindEgressQoS)
	podsOf := func(namespace string, rule objects.QoSRule) objects.PodSet {
		return objects.PodSet{Namespaces: objects.InNamespace(namespace), Pods: rule.PodSelector}
	}
	derive.Each(marks.specs, "marks' sets", func(r *derive.Run, key objects.Key, a accepted[objects.QoSSpec]) {
		for _, rule := range a.spec.Egress {
			c.askForGroups(r, podsOf(key.Namespace, rule))
		}
	})
	return func() {
		t := nb.QoSTable
		derive.Each(marks.specs, "marks", func(r *derive.Run, key objects.Key, a accepted[objects.QoSSpec]) {
			for _, place := range c.subnetsWith.Keys(r, key.Namespace) {
				l, _ := c.layouts.Get(r, place.Right)
				var ways []lflow.Match
				if l.IsRouted() {
					ways = append(ways, lflow.Outport.Is(place.Right+"-"+l.Vpc))
				}
				if l.Vlan != "" {
					ways = append(ways, lflow.Outport.Is(localnetOf(place.Right)))
				}
				for i, rule := range a.spec.Egress {
					senders := inSets(lflow.Family.Src, c.wantGroup(r, group{set: idOf(podsOf(key.Namespace, rule)), vpc: l.Vpc}))
					match := lflow.And(lflow.Or(ways...), senders, inNetworks(lflow.Family.Dst, rule.To()...))
					if len(ways) > 0 {
						c.qosOf.Add(r, c.switches.Ref(r, place.Right), c.qos.wantFor(r, key, fmt.Sprintf("egress[%d]", i), t.Direction.Is(nb.QoSDirectionToLport),
							t.Priority.Is(int64(firstPriority-i)), t.Match.Is(match.String()), t.Action.Is(map[string]int64{"dscp": rule.DSCP})))
					}
				}
			}
		})
		marks.declareStatus(c, func(_ *derive.Run, p *report[objects.QoSSpec, objects.Outcome]) {
			p.Result = p.outcome("EgressQoS Rules applied", "EgressQoS Rules not correctly applied")
		})
	}
}
