// Package observed tells the hosts whose allowed connections to record, by a pair of address sets.
package observed

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/observe"
)

// Requests takes the Pods whose allowed connections some rule wants recorded. Close comes after those rules, and before podset.New.
type Requests struct {
	sets      *derive.Collector[podset.ID, objects.PodSet]
	questions *derive.Table[match.Question[podset.ID], struct{}]
	// namespaces are those that are asked for whole.
	namespaces derive.Set[string]
	engine     *derive.Engine
}

// Ask starts with the namespaces that have the annotation.
func Ask(engine *derive.Engine, namespaces *derive.Table[string, *objects.Namespace]) *Requests {
	q := &Requests{engine: engine, sets: derive.NewCollector[podset.ID, objects.PodSet](engine, "observed Pods")}
	q.namespaces = derive.NewSet[string](engine, "observed namespace")
	derive.Each(namespaces, "observed namespace", func(r *derive.Run, name string, n *objects.Namespace) {
		isObserved, err := n.IsObserved()
		if err != nil {
			r.Notice("%s: %v", objects.AnnotationObserve, err)
		}
		if isObserved {
			q.Namespace(r, name)
		}
	})
	return q
}

// Pods has the connections from and to a set's Pods recorded.
func (q *Requests) Pods(r *derive.Run, set objects.PodSet) { q.sets.Emit(r, podset.IDOf(set), set) }

// Namespace is Pods for all of a namespace's.
func (q *Requests) Namespace(r *derive.Run, name string) {
	q.Pods(r, objects.PodSet{Namespaces: objects.InNamespace(name)})
	q.namespaces.Add(r, name)
}

// Close asks for the Pods.
func (q *Requests) Close(pods *podset.Requests) {
	sets := derive.Merge(q.sets, func(_ podset.ID, same []objects.PodSet) (objects.PodSet, error) { return same[0], nil })
	q.questions = pods.AskForPods(sets)
}

// Declare writes no row while nothing is asked for. With isAll, the sets hold every address.
func (q *Requests) Declare(isAll bool, groups *owned.Groups, ports *address.Ports, found match.Answers[objects.Key]) {
	derive.Each(derive.Distinct(q.namespaces), "observed namespace's mark", func(r *derive.Run, name string, _ struct{}) {
		groups.AddAddresses(r, observe.MarkOf(name), owned.DefaultVpc)
		groups.AddNetworks(r, observe.WatchedSet, owned.DefaultVpc)
	})
	if isAll {
		derive.Each(rows.Once(q.engine), "observed cluster", func(r *derive.Run, _ rows.Only, _ struct{}) {
			groups.AddNetworks(r, observe.WatchedSet, owned.DefaultVpc, netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0"))
		})
		return
	}
	derive.Each(q.questions, "observed set", func(r *derive.Run, _ match.Question[podset.ID], _ struct{}) {
		groups.AddNetworks(r, observe.WatchedSet, owned.DefaultVpc)
	})
	match.EachMatch(q.questions, found, "observed Pod", func(r *derive.Run, _ podset.ID, pod objects.Key) {
		for _, m := range ports.MembersOf(r, pod) {
			for _, ip := range slices.Concat(m.IPs, m.Virtual) {
				groups.AddToSet(r, owned.SetFor(observe.WatchedSet, ip), ip.String())
			}
		}
	})
}
