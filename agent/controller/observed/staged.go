package observed

import (
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// AskForStaged has the connections of each staged policy's subjects recorded, so that it can be tried on them.
func (q *Requests) AskForStaged(f *feed.Feed) {
	subjectOf := func(o objects.Object) (objects.PodSet, bool) {
		if !objects.IsStaged(o) || len(objects.Check(o)) > 0 {
			return objects.PodSet{}, false
		}
		if policy, isPolicy := o.(objects.PolicyObject); isPolicy {
			return policy.Policy().Subject, true
		}
		return objects.PodSet{Namespaces: objects.InNamespace(o.Key().Namespace)}, true
	}
	subjects := feed.Select(f, subjectOf, objects.StageableKinds...)
	derive.Each(subjects, "staged policy's subjects", func(r *derive.Run, _ objects.Key, subject objects.PodSet) { q.Pods(r, subject) })
}
