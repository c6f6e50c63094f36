package podset

import (
	"slices"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/match"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A Narrowed is those interfaces of a PodSet that belong to some providers. With none, it is all of them.
type Narrowed struct {
	objects.PodSet
	Providers []string
	// Unchained leaves out the interfaces that a chained plugin sees.
	Unchained bool
}

// IsWhole reports whether it is all interfaces.
func (n Narrowed) IsWhole() bool { return len(n.Providers) == 0 && !n.Unchained }

// ID returns the same for equal ones. Stored names follow from it.
func (n Narrowed) ID() ID {
	id := IDOf(n.PodSet)
	if len(n.Providers) > 0 {
		id += ID(" on " + strings.Join(n.Providers, ","))
	}
	if n.Unchained {
		id += " unchained"
	}
	return id
}

// has goes by the provider of the interface's Subnet, and by that of its attachment, as a Pod may name any Subnet for that.
func (n Narrowed) has(key objects.Key, m endpoint.Member, ofSubnet string) bool {
	if n.Unchained && m.IsChained {
		return false
	}
	if len(n.Providers) == 0 {
		return true
	}
	_, ofAttachment, _ := strings.Cut(key.Name, "/")
	if !m.IsFurther {
		ofAttachment = objects.DefaultProvider
	}
	return slices.ContainsFunc(n.Providers, func(provider string) bool {
		// An attachment that a Pod has twice is followed by the interface's name.
		return provider == ofSubnet || strings.HasPrefix(ofAttachment+".", provider+".")
	})
}

// NarrowedRequests takes the Narrowed sets that rules will speak of.
type NarrowedRequests struct {
	whole     *Requests
	asked     *derive.Collector[ID, Narrowed]
	portNames derive.Set[GroupName]
	// Close sets these.
	sets      *derive.Table[ID, Narrowed]
	questions *derive.Table[match.Question[ID], struct{}]
}

// Narrow returns requests that pass the sets without providers on to q.
func (q *Requests) Narrow() *NarrowedRequests {
	return &NarrowedRequests{
		whole: q, asked: derive.NewCollector[ID, Narrowed](q.engine, "narrowed set"),
		portNames: derive.NewSet[GroupName](q.engine, "narrowed set's named port"),
	}
}

// AskForGroups is as that of Requests.
func (q *NarrowedRequests) AskForGroups(r *derive.Run, set Narrowed) {
	if set.IsWhole() {
		q.whole.AskForGroups(r, set.PodSet)
		return
	}
	q.asked.Emit(r, set.ID(), set)
}

// AskForNamedPort is as that of Requests.
func (q *NarrowedRequests) AskForNamedPort(r *derive.Run, set Narrowed, name string) {
	if set.IsWhole() {
		q.whole.AskForNamedPort(r, set.PodSet, name)
		return
	}
	q.AskForGroups(r, set)
	q.portNames.Add(r, GroupName{Set: set.ID(), Name: name})
}

// AskForPeers is as that of Requests.
func (q *NarrowedRequests) AskForPeers(r *derive.Run, rule objects.Rule, providers []string) {
	for _, set := range rule.Pods {
		q.AskForGroups(r, Narrowed{PodSet: set, Providers: providers})
	}
	rule.Pods = nil
	q.whole.AskForPeers(r, rule)
}

// Close comes after the last rule that asks, and before New.
func (q *NarrowedRequests) Close() {
	q.sets = derive.Merge(q.asked, func(_ ID, same []Narrowed) (Narrowed, error) { return same[0], nil })
	pods := derive.Map(q.sets, "narrowed set's Pods", func(_ *derive.Run, _ ID, n Narrowed) (objects.PodSet, bool) {
		return n.PodSet, true
	})
	q.questions = askForPods(q.whole, pods)
}

// Narrow returns the answers for the sets that have providers. It takes the provider of each Subnet.
func (ss *Sets) Narrow(q *NarrowedRequests, providers *derive.Table[string, string]) *Sets {
	named := derive.Distinct(q.portNames)
	local := derive.NewSet[Group](ss.engine, "narrowed group with Pods")
	anywhere := derive.NewSet[Group](ss.engine, "narrowed group with Pods anywhere")
	virtual := derive.NewSet[Group](ss.engine, "narrowed group with virtual addresses")
	match.EachMatch(q.questions, ss.Found, "narrowed group's member", func(r *derive.Run, id ID, pod objects.Key) {
		set := q.sets.Must(r, id)
		for _, m := range ss.ports.MembersOf(r, pod) {
			if !set.has(pod, m, providers.OrZero(r, m.Subnet)) {
				continue
			}
			for _, g := range groupsOfMember(r, id, m, named) {
				ss.join(r, g, pod, m, census{local: local, anywhere: anywhere, virtual: virtual})
			}
		}
	})
	byName := func(g Group, _ struct{}) (GroupName, bool) { return GroupName{Set: g.Set, Name: g.Port.Name}, true }
	narrowed := *ss
	narrowed.Sizes = ss.estimateSizes(q.questions)
	narrowed.Local = derive.NewIndex(derive.Distinct(local), byName)
	narrowed.Anywhere = derive.NewIndex(derive.Distinct(anywhere), byName)
	narrowed.withVirtual = derive.Distinct(virtual)
	return &narrowed
}

// groupsOfMember returns the set's own group, and one for each port that some rule names.
func groupsOfMember(r *derive.Run, id ID, m endpoint.Member, named *derive.Table[GroupName, struct{}]) []Group {
	groups := []Group{{Set: id, Vpc: m.Vpc}}
	for _, port := range m.Named {
		port.Protocol = port.Protocol.OrTCP()
		if port.Name != "" && named.Has(r, GroupName{Set: id, Name: port.Name}) {
			groups = append(groups, Group{Set: id, Vpc: m.Vpc, Port: port})
		}
	}
	return groups
}
