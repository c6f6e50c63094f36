package node

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"kiln/agent/health"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// egressKey marks the interface by which a bridge reaches its physical network.
const egressKey = "ovn-egress-iface"

// queues is what the node has last given the interfaces.
type queues struct {
	// areDue is set when the ports' rates or the marked interfaces may have changed.
	areDue bool
	// given is nil before the first time.
	given    map[string][]vswitch.Queue
	problems []health.Problem
	standing *health.Standing
}

// setQueues never holds a round back: the meters limit the ports without it.
func (n *node) setQueues(ctx context.Context) {
	q := &n.queues
	if !q.areDue {
		return
	}
	exits := map[string][]string{}
	for _, i := range n.OVS.Interfaces(egressKey) {
		if ovsdb.IsTrue(i.ExternalIDs[egressKey]) {
			exits[i.Bridge] = append(exits[i.Bridge], i.Port)
		}
	}
	wanted := map[string][]vswitch.Queue{}
	var problems []health.Problem
	for _, queue := range n.Queues.All() {
		for _, port := range slices.Compact(slices.Sorted(slices.Values(exits[queue.Bridge]))) {
			wanted[port] = append(wanted[port], queue.Queue)
		}
		if len(exits[queue.Bridge]) == 0 && queue.MinRate > 0 {
			problems = append(problems, health.Problem{Subject: "the bridge " + queue.Bridge, Severity: health.Fault,
				Message: "no port's qos_min_rate is in force until its way out has external_ids:" + egressKey + "=true"})
		}
	}
	for _, list := range wanted {
		slices.SortFunc(list, func(a, b vswitch.Queue) int { return cmp.Compare(a.ID, b.ID) })
	}
	if q.given == nil || !maps.EqualFunc(q.given, wanted, slices.Equal) {
		taken, err := n.OVS.SetQueues(ctx, wanted)
		n.logFailure(ctx, err)
		if err != nil {
			return
		}
		q.given, q.problems = wanted, nil
		for _, port := range taken {
			q.problems = append(q.problems, health.Problem{Subject: "the Open vSwitch port " + port, Severity: health.Fault,
				Message: "it has a QoS of its own, so no port's qos_min_rate is in force"})
		}
	}
	q.areDue = false
	q.standing.Replace(append(slices.Compact(problems), q.problems...)...)
}
