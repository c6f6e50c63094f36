package controller

import (
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// witnesses is how many Nodes watch the gateways, beside the first few of those themselves.
const witnesses, watchingGateways = 3, 8

// drainedDoubt is what being drained counts for, which is less than one complaint.
const drainedDoubt = 1

// A target is a Node that may lead out: by its kernel alone, or with its agent's help.
type target struct {
	node       string
	needsAgent bool
}

func (t target) String() string {
	if t.needsAgent {
		return t.node + objects.AgentSuffix
	}
	return t.node
}

type livenessTables struct {
	targets *derive.Collector[all, target]
	// watches holds the value of AnnotationWatch for the Nodes that have one.
	watches *derive.Table[string, string]
	against *derive.Index[string, derive.Pair[string, string], struct{}]
	drained *derive.Table[string, struct{}]
}

// declareLiveness comes after the rules that name targets, and before those that call doubt.
func (c *controller) declareLiveness() {
	watches := derive.NewCollector[string, string](c.engine, "watch")
	derive.Each(derive.Merge(c.targets, func(_ all, list []target) ([]target, error) { return list, nil }), "watch", func(r *derive.Run, _ all, list []target) {
		if c.isZone() {
			return
		}
		var every, names []string
		own := map[string][]string{}
		for _, t := range list {
			h, _ := c.hosts.Get(r, t.node)
			entry := t.String() + "=" + h.hops[0].String()
			every, own[t.node], names = append(every, entry), append(own[t.node], entry), append(names, t.node)
		}
		others := slices.DeleteFunc(c.everyHost.Keys(r, all{}), func(name string) bool { return own[name] != nil })
		names = slices.Compact(names)
		for _, name := range slices.Concat(names[:min(watchingGateways, len(names))], others[:min(witnesses, len(others))]) {
			own[name] = every
		}
		for name, entries := range own {
			watches.Emit(r, name, strings.Join(entries, ","))
		}
	})
	c.watches = derive.Unique(watches)
	complaints := derive.NewSet[derive.Pair[string, string]](c.engine, "silent gateway")
	c.drained = derive.Map(c.nodes, "silent gateway", func(r *derive.Run, witness string, n *objects.Node) (struct{}, bool) {
		for _, gateway := range n.Silent() {
			if c.watches.Has(r, witness) {
				complaints.Add(r, derive.Pair[string, string]{Left: gateway, Right: witness})
			}
		}
		return struct{}{}, n.Annotations[objects.AnnotationDrained] == "true" || n.Annotations[objects.AnnotationCordoned] == "true"
	})
	c.against = derive.ByLeft(derive.Distinct(complaints))
}

// doubt grows with the Nodes that have found a target silent.
func (c *controller) doubt(r *derive.Run, t target) int {
	complaints := c.against.Keys(r, t.String())
	count := len(complaints)
	if slices.Contains(complaints, derive.Pair[string, string]{Left: t.String(), Right: t.node}) {
		count += witnesses // it knows best that its uplink is down
	}
	return (drainedDoubt+1)*count + drainedDoubt*rank(c.drained.Has(r, t.node))
}

// soundest returns those of some Nodes that are least in doubt.
func (c *controller) soundest(r *derive.Run, nodes []string, needsAgent bool) (best []string) {
	least := 0
	for _, node := range nodes {
		doubt := c.doubt(r, target{node, needsAgent})
		if len(best) == 0 || doubt < least {
			best, least = nil, doubt
		}
		if doubt == least {
			best = append(best, node)
		}
	}
	return best
}
