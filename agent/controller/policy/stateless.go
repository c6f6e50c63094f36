package policy

import (
	"fmt"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// A stateless ACL takes packets out of connection tracking before any tier has judged them. A connection to a Service would then
// not be judged by its backend, and the answers to what an admin policy or a security group allows would be dropped.
// So a policy's own ACLs always give the verdict, and further ones untrack only where neither can happen.

// untrackingCost is that of an ACL for each way, with flows in two stages, as a multiple of the rule's own.
const untrackingCost = 4

// canUntrack holds for an ingress rule whose packets and answers no Service translates at the subject's port.
func canUntrack(rule objects.Rule) bool {
	isOneNumber := func(port objects.PortRange) bool { return port.Name == "" && port.First == port.Last }
	hasOtherPort := slices.ContainsFunc(rule.Ports, func(port objects.PortRange) bool { return !isOneNumber(port) })
	return !rule.AnyPeer && len(rule.Networks) == 0 && !rule.AnyPort && !hasOtherPort
}

// declareUntracking returns, for each policy that asks to be stateless, the cause why some of it is not.
func (pa *policyACLs) declareUntracking(members *derive.Table[objects.Key, endpoint.Member],
	overBudget *derive.Table[objects.Key, struct{}],
) *derive.Table[objects.Key, string] {
	ifStateless := func(_ *derive.Run, _ objects.Key, p objects.Policy) (objects.Policy, bool) {
		return p, p.Options.IsStateless
	}
	asking := derive.Map(pa.parsedPolicies, "stateless policy", ifStateless)
	tooCostly := beyondBudget(pa.engine, asking, func(r *derive.Run, key objects.Key, p objects.Policy) policyCost {
		bill := pa.costOfFlows(r, key, p)
		bill.cost *= untrackingCost
		return bill
	})
	governed := pa.findGoverned(asking, members)
	return derive.Map(asking, "untracking", func(r *derive.Run, key objects.Key, p objects.Policy) (string, bool) {
		if cause, isGoverned := governed.Get(r, key.Namespace); isGoverned {
			return cause, true
		}
		if overBudget.Has(r, key) || tooCostly.Has(r, key) {
			return "beyond the budget of its namespace", true
		}
		for w := range pa.matches.subjectsOf(r, p) {
			for i, rule := range p.Rules[w.direction] {
				if w.direction == objects.Ingress && !w.scope.isGuessed && canUntrack(rule) {
					pa.untrack(r, w, key, rule, fmt.Sprintf("ingress[%d] is stateless", i))
				}
			}
		}
		if i := slices.IndexFunc(p.Rules[objects.Ingress], func(rule objects.Rule) bool { return !canUntrack(rule) }); i >= 0 {
			return fmt.Sprintf("for spec.ingress[%d], as it needs Pods as peers and single port numbers", i), true
		}
		return "for spec.egress, as Services need connection tracking", len(p.Rules[objects.Egress]) > 0
	})
}

// findGoverned returns those of some policies' namespaces in which an operator's rules count on connection tracking.
func (pa *policyACLs) findGoverned(policies *derive.Table[objects.Key, objects.Policy], members *derive.Table[objects.Key, endpoint.Member],
) *derive.Table[string, string] {
	namespaces := derive.NewSet[string](pa.engine, "stateless namespace")
	derive.Each(policies, "stateless namespace", func(r *derive.Run, key objects.Key, _ objects.Policy) {
		namespaces.Add(r, key.Namespace)
	})
	inGroups := derive.NewIndex(members, func(key objects.Key, m endpoint.Member) (string, bool) {
		return key.Namespace, len(m.SecurityGroups) > 0
	})
	admins := derive.NewIndex(pa.parsedPolicies, func(_ objects.Key, p objects.Policy) (rows.Only, bool) {
		return rows.Only{}, p.Tier == objects.AdminTier
	})
	return derive.Map(derive.Distinct(namespaces), "governed namespace", func(r *derive.Run, name string, _ struct{}) (string, bool) {
		if inGroups.Count(r, name) > 0 {
			return "in a namespace with members of security groups", true
		}
		labels := pa.policyRequests.labelsOf(r, name)
		for _, admin := range admins.All(r, rows.Only{}) {
			if admin.Subject.Namespaces.Matches(labels) {
				return "in a namespace that an admin policy selects", true
			}
		}
		return "", false
	})
}

// untrack covers the answers too, which would otherwise be invalid. At the last priority of all, its ACLs decide nothing.
func (pa *policyACLs) untrack(r *derive.Run, w subjectRules, owner objects.Key, rule objects.Rule, words string) {
	for direction, inPorts := range map[objects.Direction]func(objects.Protocol, uint16, uint16) lflow.Match{
		objects.Ingress: owned.ToPorts, objects.Egress: owned.FromPorts,
	} {
		w.direction = direction
		var ports []lflow.Match
		for _, port := range rule.Ports {
			ports = append(ports, inPorts(port.Protocol, port.First, port.Last))
		}
		for _, peers := range pa.matches.matchesOf(r, w, objects.Rule{Pods: rule.Pods, AnyPort: true}) {
			pa.matches.groups.AddACL(r, w.subject.Name(), owner, owned.ACL{
				Direction: owned.ACLDirections[direction], Action: nb.ACLActionAllowStateless, Tier: objects.BaselineTier,
				AfterBalancing: direction == objects.Egress, Rule: words,
				// Only the first fragment has ports, and conntrack must see all of them or none.
				Match: lflow.And(w.inSubject(w.subject), lflow.Not(lflow.IPIsFrag), peers, lflow.Or(ports...)),
			})
		}
	}
}

// withUnsupported is a policy with a setting that kiln cannot follow where it stands.
type withUnsupported struct {
	objects.PolicyObject
	setting objects.Unsupported
}

// Unsupported implements objects.Object.
func (p withUnsupported) Unsupported() []objects.Unsupported {
	return append(p.PolicyObject.Unsupported(), p.setting)
}
