package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
)

// Requests is the objects that restrict or mark packets, which have asked for their sets.
type Requests struct {
	// unasked holds the policies that are too costly even to look for their peers.
	unasked             *derive.Table[objects.Key, struct{}]
	firewalls           status.Kind[objects.FirewallSpec, objects.Outcome]
	marks               status.Kind[objects.QoSSpec, objects.Outcome]
	multicastNamespaces *derive.Table[string, struct{}]
	networks            networks
	narrowed            *podset.NarrowedRequests
	coverage            coverage

	engine           *derive.Engine
	feed             *feed.Feed
	namespaceObjects *derive.Table[string, *objects.Namespace]
	parsedPolicies   *derive.Table[objects.Key, objects.Policy]
	podRequests      *podset.Requests
}

// Ask reads those objects.
func Ask(engine *derive.Engine, feed *feed.Feed, namespaceObjects *derive.Table[string, *objects.Namespace],
	parsedPolicies *derive.Table[objects.Key, objects.Policy], podRequests *podset.Requests, endpoints *endpoint.Endpoints,
) *Requests {
	q := &Requests{engine: engine, feed: feed, namespaceObjects: namespaceObjects, parsedPolicies: parsedPolicies, podRequests: podRequests}
	q.coverage = newCoverage(endpoints)
	q.askForPolicies()
	q.openFirewalls()
	q.openQoS()
	q.openMulticast()
	return q
}

// askForPolicies asks for the sets that the policies speak of.
func (q *Requests) askForPolicies() {
	q.networks = readNetworks(q.engine, q.feed, q.coverage.shares)
	q.narrowed = q.podRequests.Narrow()
	q.unasked = beyondBudget(q.engine, q.parsedPolicies, costOfSelectors)
	derive.Each(q.parsedPolicies, "policy's sets", func(r *derive.Run, key objects.Key, p objects.Policy) {
		scopes, _ := q.networks.scopesOf(r, p)
		for _, s := range scopes {
			for direction, rules := range p.Rules {
				q.narrowed.AskForGroups(r, s.subject(p))
				if q.unasked.Has(r, key) {
					break
				}
				for _, rule := range rules {
					q.askForRule(r, p, s, direction, rule)
				}
			}
		}
	})
	q.narrowed.Close()
}

func (q *Requests) askForRule(r *derive.Run, p objects.Policy, s scope, direction objects.Direction, rule objects.Rule) {
	q.narrowed.AskForPeers(r, rule, s.providers)
	for _, port := range rule.Ports {
		for _, set := range destinationsOf(p, direction, rule) {
			if port.Name != "" {
				q.narrowed.AskForNamedPort(r, s.narrow(set), port.Name)
			}
		}
	}
}

// labelsOf takes a namespace that need not be declared.
func (q *Requests) labelsOf(r *derive.Run, namespace string) map[string]string {
	labels := map[string]string{}
	if n, isDeclared := q.namespaceObjects.Get(r, namespace); isDeclared {
		maps.Copy(labels, n.Labels)
	}
	labels[objects.NameLabel] = namespace
	return labels
}

// isolatedBy matches what a NetworkPolicy drops unless a rule allows it.
func isolatedBy(p objects.Policy) lflow.Match {
	if p.Options.IsLax {
		return lflow.Or(lflow.IsTCP, lflow.IsUDP, lflow.IsSCTP)
	}
	return lflow.True
}

var directionNames = map[objects.Direction]string{objects.Ingress: "ingress", objects.Egress: "egress"}

// destinationsOf returns the sets of Pods in which a rule's named ports are looked up.
func destinationsOf(p objects.Policy, direction objects.Direction, rule objects.Rule) []objects.PodSet {
	switch {
	case direction == objects.Ingress:
		return []objects.PodSet{p.Subject}
	case rule.AnyPeer || len(rule.Networks) > 0:
		return []objects.PodSet{{}}
	}
	return rule.Pods
}

// Parse gives the four kinds of policy one form. It leaves out those that are staged, so that no rule sees them.
func Parse(policies *derive.Table[objects.Key, objects.PolicyObject]) *derive.Table[objects.Key, objects.Policy] {
	return derive.Map(policies, "policy", func(_ *derive.Run, _ objects.Key, object objects.PolicyObject) (objects.Policy, bool) {
		return object.Policy(), !status.IsStaged(object)
	})
}

// policyACLs writes those of the four kinds of policy.
type policyACLs struct {
	engine         *derive.Engine
	hasRuntime     bool
	policyObjects  *derive.Table[objects.Key, objects.PolicyObject]
	parsedPolicies *derive.Table[objects.Key, objects.Policy]
	frozenKinds    *derive.Input[objects.Kind, struct{}]
	statuses       *status.Writer
	policyRequests *Requests
	matches        *ruleMatches
}

func declarePolicyACLs(engine *derive.Engine, hasRuntime bool, policyObjects *derive.Table[objects.Key, objects.PolicyObject],
	parsedPolicies *derive.Table[objects.Key, objects.Policy], frozenKinds *derive.Input[objects.Kind, struct{}], statuses *status.Writer,
	policyRequests *Requests, matches *ruleMatches, passingGroups *derive.Table[objects.Direction, struct{}],
	members *derive.Table[objects.Key, endpoint.Member],
) {
	pa := &policyACLs{
		engine: engine, hasRuntime: hasRuntime, policyObjects: policyObjects, parsedPolicies: parsedPolicies, frozenKinds: frozenKinds,
		statuses: statuses, policyRequests: policyRequests, matches: matches,
	}
	ladders := pa.declareLayouts(passingGroups)
	overBudget := beyondBudget(pa.engine, pa.parsedPolicies, pa.costOfFlows)
	// Isolation is a rule of its own, so that whatever befalls a policy's other ACLs leaves its Pods closed.
	derive.Each(pa.parsedPolicies, "isolation", func(r *derive.Run, key objects.Key, p objects.Policy) {
		if p.Tier != objects.NamespaceTier {
			return
		}
		for w := range pa.matches.subjectsOf(r, p) {
			pa.matches.addRule(r, w, key, owned.IsolationDrop, objects.Rule{Verdict: objects.Deny},
				fmt.Sprintf("no %s rule allows it", directionNames[w.direction]), isolatedBy(p))
		}
	})
	crowded := derive.Map(pa.parsedPolicies, "policy's ACLs",
		func(r *derive.Run, key objects.Key, p objects.Policy) (_ struct{}, isCrowded bool) {
			if overBudget.Has(r, key) || pa.frozenKinds.Has(r, key.Kind) {
				return struct{}{}, false
			}
			for w := range pa.matches.subjectsOf(r, p) {
				top := owned.PolicyAllow
				levels := levelsOf(p.Rules[w.direction])
				if p.Tier != objects.NamespaceTier {
					l := ladders.OrZero(r, layoutKey{p.Tier, w.direction})
					top = l.top(p.Priority)
				}
				for i, rule := range p.Rules[w.direction] {
					// Rules that have no level left share the last, and so only those that deny can count.
					level := max(top-levels[i], sharedLevel)
					isCrowded = isCrowded || level == sharedLevel
					if level == sharedLevel && rule.Verdict != objects.Deny {
						continue
					}
					for _, match := range pa.matches.matchesOf(r, w, rule) {
						pa.matches.addRule(r, w, key, level, rule,
							strings.TrimSpace(fmt.Sprintf("%s[%d] %s", directionNames[w.direction], i, rule.Name)), match)
					}
				}
			}
			return struct{}{}, isCrowded
		})
	tracked := pa.declareUntracking(members, overBudget)
	derive.Each(pa.policyObjects, "policy's status", func(r *derive.Run, key objects.Key, object objects.PolicyObject) {
		if status.IsStaged(object) {
			pa.reportStaged(r, object)
			return
		}
		var state status.Refusal
		fault := status.RejectionOf(object, "until that is mended, its subjects are closed")
		p := pa.parsedPolicies.OrZero(r, key)
		if len(p.Rules) == 0 {
			fault = status.RejectionOf(object, "it is NOT ENFORCED, as it has no subject or only allows")
		}
		if crowded.Has(r, key) {
			state = status.Refuse(objects.ReasonNotEnforced,
				"of its last rules only those that deny count: the policies before it have used up the priorities of its tier")
		} else if overBudget.Has(r, key) {
			state = status.Refuse(objects.ReasonOverBudget, "it isolates its Pods but allows nothing: with it, "+
				"the NetworkPolicies of its namespace would exceed their budget of %d flows", namespaceBudget)
		} else if p.Options.Fault != "" {
			state = status.Refuse(objects.ReasonInvalid, "%s", p.Options.Fault)
		} else {
			_, state = pa.matches.networks.scopesOf(r, p)
		}
		if cause, isTracked := tracked.Get(r, key); isTracked {
			object = withUnsupported{object, objects.Unsupported{Field: objects.AnnotationStateless + " " + cause}}
		}
		state = cmp.Or(state, status.ModeFault(object))
		own := pa.statuses.ConditionsOf(r, object, conditionsOf(pa.policyRequests.checkPolicy(r, key, p), cmp.Or(fault, state))...)
		now, next := object.Statuses(withOthers(object.Report().Conditions, own), nil, pa.records(object))
		pa.statuses.Patch(r, object, now, objects.Patch{Status: next})
	})
}

// records reports whether a policy's status is to have its spec.
// The API server checks a NetworkPolicy itself, and its status is an annotation, for which there is little room.
func (pa *policyACLs) records(object objects.PolicyObject) bool {
	meta := object.Metadata()
	return meta.HasValidSpec() && (!pa.hasRuntime || object.Key().Kind != objects.KindNetworkPolicy || meta.Rejection != nil)
}

// reportStaged records no spec, as none has been in force.
func (pa *policyACLs) reportStaged(r *derive.Run, object objects.PolicyObject) {
	hazard := ""
	if pa.policyRequests.checkPolicy(r, object.Key(), object.Policy()).IsRefused() {
		hazard = "another plugin has its Pods or their policies, knows nothing of staging, and MAY ENFORCE it"
	}
	own, trial := pa.statuses.Staged(r, object, hazard)
	if hazard != "" {
		isEnforced := func(c objects.Condition) bool { return c.Type == objects.ConditionEnforced }
		own = append(own, slices.DeleteFunc(othersOf(object.Report().Conditions), isEnforced)...)
	}
	now, next := object.Statuses(own, trial, false)
	pa.statuses.Patch(r, object, now, objects.Patch{Status: next})
}
