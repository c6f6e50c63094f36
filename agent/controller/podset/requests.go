// Package podset keeps the port groups and address sets that rules speak of. Features first ask for them, and then match on them.
package podset

import (
	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A Selector is one of an object's PodSets.
type Selector struct {
	Owner objects.Key
	Index int
}

// A Selection is the queries for the Pods of some objects.
type Selection = *derive.Table[match.Question[Selector], struct{}]

// Requests takes the sets that rules will speak of. New answers them.
type Requests struct {
	sets        *derive.Collector[ID, objects.PodSet]
	portNames   derive.Set[GroupName]
	podMatcher  match.Matcher
	nodeSets    match.Matcher
	nodeAskers  derive.Set[match.Question[string]]
	askedBlocks *derive.Collector[string, ipBlock]
	domains     derive.Set[objects.Domain]

	engine          *derive.Engine
	groups          *owned.Groups
	namespaceLabels *derive.Table[string, match.Labelled]
}

// NewRequests returns one that is empty.
func NewRequests(engine *derive.Engine, groups *owned.Groups, namespaceLabels *derive.Table[string, match.Labelled]) *Requests {
	q := &Requests{engine: engine, groups: groups, namespaceLabels: namespaceLabels}
	q.sets = derive.NewCollector[ID, objects.PodSet](q.engine, "set of Pods")
	q.portNames = derive.NewSet[GroupName](q.engine, "named port")
	q.podMatcher = match.NewMatcher(q.engine)
	q.nodeSets = match.NewMatcher(q.engine)
	q.nodeAskers = derive.NewSet[match.Question[string]](q.engine, "set of Nodes")
	q.askedBlocks = derive.NewCollector[string, ipBlock](q.engine, "block")
	q.domains = derive.NewSet[objects.Domain](q.engine, "Domain")
	return q
}

func (q *Requests) askForNodes(r *derive.Run, selector objects.Selector) {
	name := NodeSetName(selector)
	q.nodeAskers.Add(r, match.Question[string]{Query: q.nodeSets.Ask(r, "", selector), Asker: name})
	q.groups.AddNetworks(r, name, owned.DefaultVpc)
}

// AskForNamedPort asks for a group for each number that a port's name has among the Pods of a set.
func (q *Requests) AskForNamedPort(r *derive.Run, set objects.PodSet, name string) {
	q.portNames.Add(r, GroupName{Set: q.AskForGroups(r, set), Name: name})
}

// AskInNamespace asks for the Pods that a selector finds, without a group for them.
func (q *Requests) AskInNamespace(r *derive.Run, namespace string, pods objects.Selector) match.Query {
	return q.podMatcher.Ask(r, namespace, pods)
}

// AskForGroups asks for a port group of a set's Pods in each Vpc.
func (q *Requests) AskForGroups(r *derive.Run, set objects.PodSet) ID {
	q.sets.Emit(r, IDOf(set), set)
	return IDOf(set)
}

// AskForPeers asks for the sets that a rule needs for the other end.
func (q *Requests) AskForPeers(r *derive.Run, rule objects.Rule) {
	for _, set := range rule.Pods {
		q.AskForGroups(r, set)
	}
	for _, selector := range rule.Nodes {
		q.askForNodes(r, selector)
	}
	for _, domain := range rule.Domains {
		q.domains.Add(r, domain)
	}
	if len(rule.Networks) > 0 {
		q.askedBlocks.Emit(r, blockName(rule), ipBlock{rule.Networks, rule.Excepted})
	}
}

// askForPods returns the queries that find the Pods of each set.
func askForPods[A comparable](q *Requests, sets *derive.Table[A, objects.PodSet]) *derive.Table[match.Question[A], struct{}] {
	namespaces := match.NewMatcher(q.engine)
	byNamespace := derive.NewSet[match.Question[A]](q.engine, "set's namespaces")
	byPod := derive.NewSet[match.Question[A]](q.engine, "set's Pods")
	derive.Each(sets, "set's namespaces", func(r *derive.Run, id A, set objects.PodSet) {
		byNamespace.Add(r, match.Question[A]{Query: namespaces.Ask(r, "", set.Namespaces), Asker: id})
	})
	match.EachMatch(derive.Distinct(byNamespace), match.Resolve(namespaces, q.namespaceLabels), "set's Pods",
		func(r *derive.Run, id A, namespace string) {
			set := sets.OrZero(r, id)
			byPod.Add(r, match.Question[A]{Query: q.podMatcher.Ask(r, namespace, set.Pods), Asker: id})
		})
	return derive.Distinct(byPod)
}

// AskForPods asks for the Pods of some sets, without groups for them.
func (q *Requests) AskForPods(sets *derive.Table[ID, objects.PodSet]) *derive.Table[match.Question[ID], struct{}] {
	return askForPods(q, sets)
}

// SelectPods asks for the Pods of each spec's sets.
func SelectPods[S any](q *Requests, specs *derive.Table[objects.Key, status.Accepted[S]], setsOf func(S) []objects.PodSet) Selection {
	sets := derive.NewCollector[Selector, objects.PodSet](q.engine, "selector")
	derive.Each(specs, "selector", func(r *derive.Run, key objects.Key, a status.Accepted[S]) {
		for i, set := range setsOf(a.Spec) {
			sets.Emit(r, Selector{key, i}, set)
		}
	})
	return askForPods(q, derive.Unique(sets))
}
