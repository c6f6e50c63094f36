package hosts

import (
	"slices"
	"strings"

	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// witnesses is how many Nodes watch the gateways, beside the first few of those themselves.
const witnesses, watchingGateways = 3, 8

// DrainedPenalty is what being drained counts for, which is less than one complaint.
const DrainedPenalty = 1

// Liveness is what the Nodes have found of those that they watch.
type Liveness struct {
	// Watches holds the value of AnnotationWatch for the Nodes that have one.
	Watches    *derive.Table[string, string]
	complaints *derive.Index[string, derive.Pair[string, string], struct{}]
	drained    *derive.Table[string, struct{}]

	engine    *derive.Engine
	site      site.Site
	nodes     *derive.Table[string, *objects.Node]
	nodeHosts *Hosts
	watchlist *Watchlist
}

// NewLiveness shares out the watching, and reads its results.
func NewLiveness(engine *derive.Engine, site site.Site, nodes *derive.Table[string, *objects.Node], nodeHosts *Hosts, watchlist *Watchlist,
) *Liveness {
	l := &Liveness{engine: engine, site: site, nodes: nodes, nodeHosts: nodeHosts, watchlist: watchlist}
	watches := derive.NewCollector[string, string](l.engine, "watch")
	derive.Each(derive.Merge(l.watchlist.targets, func(_ rows.Only, list []Target) ([]Target, error) { return list, nil }), "watch",
		func(r *derive.Run, _ rows.Only, list []Target) {
			if !l.site.Decides {
				return
			}
			var every, names []string
			own := map[string][]string{}
			for _, t := range list {
				h := l.nodeHosts.ByName.OrZero(r, t.Node)
				entry := t.String() + "=" + h.Hops[0].String()
				every = append(every, entry)
				own[t.Node] = append(own[t.Node], entry)
				names = append(names, t.Node)
			}
			others := slices.DeleteFunc(l.nodeHosts.All.Keys(r, rows.Only{}), func(name string) bool { return own[name] != nil })
			names = slices.Compact(names)
			for _, name := range slices.Concat(names[:min(watchingGateways, len(names))], others[:min(witnesses, len(others))]) {
				own[name] = every
			}
			for name, entries := range own {
				watches.Emit(r, name, strings.Join(entries, ","))
			}
		})
	l.Watches = derive.Unique(watches)
	complaints := derive.NewSet[derive.Pair[string, string]](l.engine, "silent gateway")
	l.drained = derive.Map(l.nodes, "silent gateway", func(r *derive.Run, witness string, n *objects.Node) (struct{}, bool) {
		for _, gateway := range n.Silent() {
			if l.Watches.Has(r, witness) {
				complaints.Add(r, derive.Pair[string, string]{Left: gateway, Right: witness})
			}
		}
		return struct{}{}, n.Annotations[objects.AnnotationDrained] == "true" || n.Annotations[objects.AnnotationCordoned] == "true"
	})
	l.complaints = derive.ByLeft(derive.Distinct(complaints))
	return l
}

// Penalty grows with the Nodes that have found a target silent.
func (l *Liveness) Penalty(r *derive.Run, t Target) int {
	complaints := l.complaints.Keys(r, t.String())
	count := len(complaints)
	if slices.Contains(complaints, derive.Pair[string, string]{Left: t.String(), Right: t.Node}) {
		count += witnesses // it knows best that its uplink is down
	}
	return (DrainedPenalty+1)*count + DrainedPenalty*derive.Rank(l.drained.Has(r, t.Node))
}

// IsSilent reports whether another Node gets no answer from one that is watched.
func (l *Liveness) IsSilent(r *derive.Run, node string) bool {
	isAnothers := func(complaint derive.Pair[string, string]) bool { return complaint.Right != node }
	return slices.ContainsFunc(l.complaints.Keys(r, node), isAnothers)
}

// Healthiest returns those of some Nodes that are least in doubt.
func (l *Liveness) Healthiest(r *derive.Run, nodes []string, needsAgent bool) (best []string) {
	least := 0
	for _, node := range nodes {
		doubt := l.Penalty(r, Target{node, needsAgent})
		if len(best) == 0 || doubt < least {
			best, least = nil, doubt
		}
		if doubt == least {
			best = append(best, node)
		}
	}
	return best
}
