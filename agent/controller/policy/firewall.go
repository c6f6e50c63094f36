package policy

import (
	"cmp"
	"fmt"
	"net/netip"

	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

type firewallSpec = status.Accepted[objects.FirewallSpec]

func podsIn(namespace string) objects.PodSet {
	return objects.PodSet{Namespaces: objects.InNamespace(namespace)}
}

// isUnroutable matches what stays on its link, or goes only to those who have asked for it.
var isUnroutable = lflow.Or(lflow.IP4Mcast, lflow.IP6Mcast, lflow.IP4Dst.Is(netip.AddrFrom4([4]byte{255, 255, 255, 255})))

// openFirewalls asks for the sets that the rules speak of.
func (q *Requests) openFirewalls() {
	q.firewalls = status.ReadRestriction[objects.FirewallSpec, objects.Outcome](q.feed, objects.KindEgressFirewall,
		new(objects.ClosedFirewall()))
	derive.Each(q.firewalls.Specs, "firewall's sets", func(r *derive.Run, key objects.Key, a firewallSpec) {
		q.podRequests.AskForGroups(r, podsIn(key.Namespace))
		for _, rule := range a.Spec.Rules() {
			q.podRequests.AskForPeers(r, rule)
		}
	})
}

// firewallACLs writes those of EgressFirewalls.
type firewallACLs struct {
	engine         *derive.Engine
	groups         *owned.Groups
	subnetsIn      *derive.Index[string, string, *objects.Layout]
	statuses       *status.Writer
	hybridNodes    *derive.Index[rows.Only, string, hybrid.Node]
	policyRequests *Requests
	sets           *podset.Sets
	names          *podset.Names
	matches        *ruleMatches
}

// declareFirewallACLs has a firewall judged before all policies. What it allows goes on to those.
func declareFirewallACLs(engine *derive.Engine, groups *owned.Groups, subnetsIn *derive.Index[string, string, *objects.Layout],
	statuses *status.Writer, hybridNodes *derive.Index[rows.Only, string, hybrid.Node], policyRequests *Requests, sets *podset.Sets,
	names *podset.Names, matches *ruleMatches,
) {
	f := &firewallACLs{
		engine: engine, groups: groups, subnetsIn: subnetsIn, statuses: statuses, hybridNodes: hybridNodes, policyRequests: policyRequests,
		sets: sets, names: names, matches: matches,
	}
	guarded := derive.NewSet[string](f.engine, "Vpc with a firewall")
	derive.Each(f.policyRequests.firewalls.Specs, "firewall's ACLs", func(r *derive.Run, key objects.Key, a firewallSpec) {
		for _, subject := range f.sets.GroupsOf(r, podsIn(key.Namespace)) {
			guarded.Add(r, subject.Vpc)
			w := subjectRules{direction: objects.Egress, subject: subject}
			add := func(priority int, verdict objects.Verdict, words string, match lflow.Match) {
				acl := owned.ACL{
					Direction: nb.ACLDirectionFromLport, Action: owned.ACLActions[verdict], Tier: objects.GuardTier,
					Priority: int64(priority), AfterBalancing: true, Rule: words,
					Match: lflow.And(w.inSubject(subject), lflow.IsIP, match),
				}
				if priority != owned.GuardExempt {
					acl.Severity, acl.Meter = f.matches.logs.of(r, key, objects.Policy{}, loggedAs(verdict))
					acl.LogName = "firewall/" + key.Namespace + "/" + words
				}
				f.groups.AddACL(r, subject.Name(), key, acl)
			}
			add(owned.GuardExempt, objects.Pass, "", lflow.Or(owned.InSets(lflow.Family.Dst, insideSet(subject.Vpc)), isUnroutable))
			for i, rule := range a.Spec.Rules() {
				for _, match := range f.matches.matchesOf(r, w, rule) {
					add(owned.GuardFirst-i, rule.Verdict, fmt.Sprintf("egress[%d]", i), match)
				}
			}
		}
	})
	derive.Each(derive.Distinct(guarded), "inside", f.addInside)
	f.policyRequests.firewalls.DeclareStatus(f.statuses, func(r *derive.Run, p *status.Report[objects.FirewallSpec, objects.Outcome]) {
		firewall := f.policyRequests.firewalls.Objects.Must(r, p.Key)
		if status.IsStaged(firewall) {
			p.Result.Status = "EgressFirewall Rules staged, and not applied"
			return
		}
		p.State = cmp.Or(f.names.CheckNames(r, p.Key, p.InForce), status.ModeFault(firewall))
		p.State = cmp.Or(p.State, f.policyRequests.checkSubject(r, p.Key.Namespace, podsIn(p.Key.Namespace)))
		p.Result = p.Outcome("EgressFirewall Rules applied", "EgressFirewall Rules not correctly applied")
	})
}

// loggedAs returns the Namespace's word for a rule's verdict.
func loggedAs(verdict objects.Verdict) objects.Verdict {
	if verdict == objects.Pass {
		return objects.Allow
	}
	return verdict
}

func insideSet(vpc string) string { return owned.NameFor("kiln_inside_", vpc) }

// addInside lists the networks of a Vpc's Pods. Those of the hosts are not among them.
func (f *firewallACLs) addInside(r *derive.Run, vpc string, _ struct{}) {
	var networks []netip.Prefix
	for name, l := range f.subnetsIn.All(r, vpc) {
		if name != objects.JoinSubnet && objects.IsOwnProvider(l.Provider) {
			networks = append(networks, l.Networks()...)
		}
	}
	if vpc == objects.DefaultVpc {
		for _, h := range f.hybridNodes.All(r, rows.Only{}) {
			networks = append(networks, h.Networks...)
		}
	}
	f.groups.AddNetworks(r, insideSet(vpc), objects.KindVpc.Named(vpc), networks...)
}
