package policy

import (
	"iter"
	"slices"

	"kiln/agent/controller/beside"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// coverage knows which Pods kiln's restrictions do not reach.
type coverage struct {
	shares      *beside.Shares
	inNamespace *derive.Index[string, objects.Key, endpoint.ForeignPod]
	anywhere    *derive.Index[rows.Only, objects.Key, endpoint.ForeignPod]
}

func newCoverage(endpoints *endpoint.Endpoints) coverage {
	byNamespace := func(key objects.Key, _ endpoint.ForeignPod) (string, bool) { return key.Namespace, true }
	together := func(objects.Key, endpoint.ForeignPod) (rows.Only, bool) { return rows.Only{}, true }
	return coverage{
		shares:      endpoints.Shares,
		inNamespace: derive.NewIndex(endpoints.Foreign, byNamespace),
		anywhere:    derive.NewIndex(endpoints.Foreign, together),
	}
}

func (c coverage) foreignIn(r *derive.Run, namespace string) iter.Seq2[objects.Key, endpoint.ForeignPod] {
	if namespace == "" {
		return c.anywhere.All(r, rows.Only{})
	}
	return c.inNamespace.All(r, namespace)
}

// checkPolicy says why kiln cannot vouch for a policy, if so.
func (q *Requests) checkPolicy(r *derive.Run, key objects.Key, p objects.Policy) status.Refusal {
	scopes, _ := q.networks.scopesOf(r, p)
	if !slices.ContainsFunc(scopes, func(s scope) bool { return !beside.IsOwnNetworks(s.providers) }) {
		return status.Refusal{}
	}
	if q.coverage.shares.Shown(r).Policies {
		return status.Refuse(objects.ReasonLeftToAnother,
			"kiln leaves it to another plugin on the default network, and enforces it only on other interfaces")
	}
	return q.checkSubject(r, key.Namespace, p.Subject)
}

// checkSubject says why some Pods of a restriction are out of kiln's reach, if so. The namespace is empty if they may be in any.
func (q *Requests) checkSubject(r *derive.Run, namespace string, subject objects.PodSet) status.Refusal {
	left := q.coverage.shares.CheckDefaultNetwork(r, "enforces it only on")
	if left.IsRefused() {
		return left
	}
	for key, pod := range q.coverage.foreignIn(r, namespace) {
		if subject.Pods.Matches(pod.Labels) && subject.Namespaces.Matches(q.labelsOf(r, key.Namespace)) {
			const format = "kiln does not enforce it for the %v, which runs on another plugin's network"
			return status.Refuse(objects.ReasonLeftToAnother, format, key)
		}
	}
	return status.Refusal{}
}

// conditionsOf puts it first that a policy is left to another. A fault still counts for the interfaces that are kiln's.
func conditionsOf(left, fault status.Refusal) objects.Conditions {
	if !left.IsRefused() {
		return objects.Conditions{fault.Condition(objects.ConditionReady)}
	}
	conditions := objects.Conditions{left.Condition(objects.ConditionReady)}
	if fault.IsRefused() {
		conditions = append(conditions, fault.Condition(objects.ConditionValidated))
	}
	return conditions
}

var ownConditions = []string{objects.ConditionReady, objects.ConditionValidated, objects.ConditionSupported, objects.ConditionSourcesAgree}

// withOthers keeps the conditions of the plugin that enforces a policy, or the two would overwrite each other without end.
func withOthers(stored, own objects.Conditions) objects.Conditions {
	if !own.Get(objects.ConditionReady).IsLeft() {
		return own
	}
	return append(own, othersOf(stored)...)
}

func othersOf(stored objects.Conditions) objects.Conditions {
	// Another plugin may have a condition Enforced too.
	isOwn := func(c objects.Condition) bool {
		return slices.Contains(ownConditions, c.Type) || c.Reason == objects.ReasonStaged
	}
	return slices.DeleteFunc(slices.Clone(stored), isOwn)
}
