package observe

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Keys in the external_ids of a rule's Logical_Flow. A host has no Northbound in which to look the rule up.
const ObjectKey, WordsKey = "kiln-by", "kiln-by-rule"

// The actions of a RuleCount.
const Allow, Drop, Reject, Pass = "allow", "drop", "reject", "pass"

// RuleTables are those of the Northbound that Complete reads.
var RuleTables = []string{nb.ACLTable.Table.Name, nb.LogicalRouterPolicyTable.Name, nb.LogicalRouterStaticRouteTable.Name}

// UnnamedRule stands for a row whose flows do not say what they are for, as those of ovn-northd.
func UnnamedRule(row string) Rule { return Rule{Object: "row " + row, Row: row} }

var (
	externalIDs  = ovsdb.MapColumn[string, string]("external_ids")
	neutronGroup = regexp.MustCompile(`port == @pg_([0-9a-f_]{36})`)
)

// RuleOf names a row of one of RuleTables. It returns false for the ACLs by which a Subnet only tracks connections.
func RuleOf(row *ovsdb.Row) (rule Rule, decides bool) {
	const longest = 200
	id, ids := row.UUID(), externalIDs.Of(row)
	rule.Row = hex.EncodeToString(id[:4])
	rule.Object = row.Table().Name + " " + rule.Row
	switch row.Table().Name {
	case nb.ACLTable.Table.Name:
		rule.Object, rule.Words = nameACL(nb.ACL{Row: row}, rule.Row)
	case nb.LogicalRouterPolicyTable.Name:
		policy := nb.LogicalRouterPolicy{Row: row}
		rule.Words = fmt.Sprintf("policy %d %q %s", policy.Priority(), policy.Match(), policy.Action())
	default:
		route := nb.LogicalRouterStaticRoute{Row: row}
		rule.Words = fmt.Sprintf("route %s via %s", route.IPPrefix(), route.Nexthop())
	}
	owner, words := ids.Get(objects.OwnerKey), ids.Get(objects.RuleKey)
	rule.Object = health.Clip(cmp.Or(strings.Replace(owner, "/", " ", 1), rule.Object), 2*longest)
	rule.Words = health.Clip(cmp.Or(words, rule.Words), longest)
	return rule, owner == "" || words != "" || row.Table().Name != nb.ACLTable.Table.Name || actionOf(row) == Drop
}

// nameACL goes by what Neutron and Incus write.
func nameACL(acl nb.ACL, row string) (object, words string) {
	ids := acl.ExternalIDs()
	name, _ := acl.Name()
	words = fmt.Sprintf("%s %d %q %s", acl.Direction(), acl.Priority(), acl.Match(), acl.Action())
	direction := "egress"
	if acl.Direction() == nb.ACLDirectionToLport {
		direction = "ingress"
	}
	group := neutronGroup.FindStringSubmatch(acl.Match())
	rule := ids.Get("neutron:security_group_rule_id")
	incus := cmp.Or(ids.Get("incus_port_group"), ids.Get("incus_switch_port"), ids.Get("incus_switch"))
	switch {
	case group != nil && rule != "":
		return "security group " + strings.ReplaceAll(group[1], "_", "-"), "rule " + rule
	case rule != "":
		return "security group rule " + rule, words
	case acl.Action() == nb.ACLActionDrop && (group != nil || strings.Contains(acl.Match(), "@neutron_pg_drop")):
		return "the security groups", "no " + direction + " rule allows it"
	case incus != "":
		return "ACL " + incus, cmp.Or(name, words)
	}
	return "ACL " + cmp.Or(name, row), words
}

// actionOf returns nothing for a row that only routes.
func actionOf(row *ovsdb.Row) string {
	action := ovsdb.Column[string]("action").Of(row)
	switch {
	case row.Table().Name == nb.ACLTable.Table.Name && strings.HasPrefix(action, Allow):
		return Allow
	case row.Table().Name == nb.ACLTable.Table.Name, action == Drop:
		return action
	case ovsdb.Column[string]("nexthop").Of(row) == "discard":
		return Drop
	}
	return ""
}

// NeedsRules reports whether Complete would have anything to do.
func (r *Report) NeedsRules(q Query) bool {
	return q.Rules || slices.ContainsFunc(r.Records, func(record Record) bool { return record.Rule.isUnnamed() })
}

func (r Rule) isUnnamed() bool { return r == UnnamedRule(r.Row) }

// Complete names the rules that the hosts know only by their rows. To the counts it adds those that no
// host has, and it takes away those that exist no more. The Northbound may be nil, and the view empty.
func (r *Report) Complete(q Query, north *ovsdb.Snapshot, view objects.View) {
	known := rulesOfPolicies(view)
	byRow := map[string]Rule{}
	for _, table := range RuleTables {
		if north == nil {
			break
		}
		for row := range north.Rows(table) {
			rule, decides := RuleOf(row)
			byRow[rule.Row] = rule
			if action := actionOf(row); decides && action != "" {
				known = append(known, RuleCount{Rule: rule, Action: action})
			}
		}
	}
	name := func(rule *Rule) {
		if rule.isUnnamed() {
			*rule = cmp.Or(byRow[rule.Row], *rule)
		}
	}
	for i := range r.Records {
		name(&r.Records[i].Rule)
	}
	r.Records = slices.DeleteFunc(r.Records, func(record Record) bool { return !q.TakesRule(record.Rule) })
	if !q.Rules {
		return
	}
	for i := range r.Rules {
		name(&r.Rules[i].Rule)
	}
	// An edit may give a rule's name to another, and then its row is another too.
	rows := SumRules(append(r.Rules, known...))
	r.Rules = sumBy(slices.DeleteFunc(rows, func(c RuleCount) bool { return c.IsFormer || !q.TakesRule(c.Rule) }), byName)
}

// rulesOfPolicies also has those that select no Pod, and so have no row.
func rulesOfPolicies(view objects.View) (rules []RuleCount) {
	if view.Objects == nil {
		return nil
	}
	actions := map[objects.Verdict]string{objects.Allow: Allow, objects.Deny: Drop, objects.Pass: Pass}
	directions := map[objects.Direction]string{objects.Ingress: "ingress", objects.Egress: "egress"}
	kinds := []objects.Kind{objects.KindNetworkPolicy, objects.KindAdminPolicy, objects.KindBaselinePolicy, objects.KindClusterPolicy}
	for _, kind := range kinds {
		for _, object := range view.Objects.List(kind) {
			policy, isPolicy := object.(objects.PolicyObject)
			if !isPolicy || objects.IsStaged(object) || len(objects.Check(object)) > 0 {
				continue
			}
			for direction, list := range policy.Policy().Rules {
				for i, rule := range list {
					words := strings.TrimSpace(fmt.Sprintf("%s[%d] %s", directions[direction], i, rule.Name))
					named := Rule{Object: string(kind) + " " + object.Key().Path(), Words: words}
					rules = append(rules, RuleCount{Rule: named, Action: actions[rule.Verdict]})
				}
			}
		}
	}
	return rules
}
