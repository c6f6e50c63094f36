package policy

import (
	"iter"
	"slices"
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// A subjectRules is one direction of a policy, in one Vpc.
type subjectRules struct {
	policy    objects.Policy
	direction objects.Direction
	subject   podset.Group
	scope     scope
}

func (w subjectRules) inSubject(g podset.Group) lflow.Match {
	if w.direction == objects.Ingress {
		return lflow.Outport.InGroup(g.Name())
	}
	return lflow.Inport.InGroup(g.Name())
}

// ruleMatches turns the peers and ports of rules into matches.
type ruleMatches struct {
	groups *owned.Groups
	// narrowed has the groups of the policies that are limited to some networks.
	sets, narrowed *podset.Sets
	networks       networks
	logs           logs
}

func newRuleMatches(north *owned.Northbound, q *Requests, sets *podset.Sets) *ruleMatches {
	return &ruleMatches{
		groups: north.Groups, sets: sets, narrowed: sets.Narrow(q.narrowed, q.networks.ofSubnet), networks: q.networks,
		logs: newLogs(north.Meters, q.namespaceObjects),
	}
}

func (m *ruleMatches) setsIn(s scope) *podset.Sets { return m.setsOf(s.narrow(objects.PodSet{})) }

func (m *ruleMatches) setsOf(set podset.Narrowed) *podset.Sets {
	if set.IsWhole() {
		return m.sets
	}
	return m.narrowed
}

func (m *ruleMatches) subjectsOf(r *derive.Run, p objects.Policy) iter.Seq[subjectRules] {
	return func(yield func(subjectRules) bool) {
		scopes, _ := m.networks.scopesOf(r, p)
		for _, s := range scopes {
			set := s.subject(p)
			for _, subject := range m.setsOf(set).Local.Keys(r, podset.GroupName{Set: set.ID()}) {
				for direction := range p.Rules {
					if !yield(subjectRules{policy: p, direction: direction, subject: subject, scope: s}) {
						return
					}
				}
			}
		}
	}
}

func (m *ruleMatches) addRule(r *derive.Run, w subjectRules, owner objects.Key, priority int, rule objects.Rule, words string,
	match lflow.Match,
) {
	if w.scope.isGuessed {
		priority -= owned.GuessedBelow
	}
	severity, meter := m.logs.of(r, owner, w.policy, rule.Verdict)
	m.groups.AddACL(r, w.subject.Name(), owner, owned.ACL{
		Direction: owned.ACLDirections[w.direction], Action: owned.ACLActions[rule.Verdict], Tier: w.policy.Tier, Priority: int64(priority),
		Match: lflow.And(w.inSubject(w.subject), lflow.IsIP, match), AfterBalancing: w.direction == objects.Egress,
		Severity: severity, Meter: meter, LogName: strings.TrimSuffix(owner.Path()+"/"+rule.Name, "/"), Rule: words,
	})
}

// matches returns none for a rule that can apply to nothing.
func (m *ruleMatches) matchesOf(r *derive.Run, w subjectRules, rule objects.Rule) (matches []lflow.Match) {
	far := lflow.Family.Dst
	if w.direction == objects.Ingress {
		far = lflow.Family.Src
	}
	inGroup := m.sets.InGroup
	if rule.Verdict == objects.Deny {
		inGroup = m.setsIn(w.scope).MayBeInGroup
	}
	var peers, ports []lflow.Match
	for _, set := range rule.Pods {
		peers = append(peers, inGroup(r, far, podset.Group{Set: w.scope.narrow(set).ID(), Vpc: w.subject.Vpc}))
	}
	for _, selector := range rule.Nodes {
		peers = append(peers, owned.InSets(far, podset.NodeSetName(selector)))
	}
	for _, domain := range rule.Domains {
		peers = append(peers, owned.InSets(far, podset.DomainSet(domain)))
	}
	if len(rule.Networks) > 0 {
		peers = append(peers, m.sets.InBlock(r, w.subject.Vpc, far, rule))
	}
	if rule.AnyPeer {
		peers = []lflow.Match{lflow.True}
	} else if len(peers) == 0 {
		return nil
	}
	peer := lflow.Or(peers...)
	for _, port := range rule.Ports {
		if port.Name == "" {
			ports = append(ports, owned.ToPorts(port.Protocol, port.First, port.Last))
			continue
		}
		for _, set := range destinationsOf(w.policy, w.direction, rule) {
			for _, g := range m.groupsWith(r, w, set, port) {
				to := w.inSubject(g)
				if w.direction == objects.Egress {
					to = inGroup(r, far, g)
				}
				matches = append(matches, lflow.And(peer, to, owned.ToPorts(g.Port.Protocol, g.Port.Number, g.Port.Number)))
			}
		}
	}
	if rule.AnyPort {
		return []lflow.Match{peer}
	} else if len(ports) > 0 {
		matches = append(matches, lflow.And(peer, lflow.Or(ports...)))
	}
	return matches
}

// groupsWith returns a group for each number that the named port has among some Pods.
func (m *ruleMatches) groupsWith(r *derive.Run, w subjectRules, set objects.PodSet, port objects.PortRange) []podset.Group {
	groups := m.setsIn(w.scope).Local
	if w.direction == objects.Egress {
		groups = m.setsIn(w.scope).Anywhere
	}
	name := podset.GroupName{Set: w.scope.narrow(set).ID(), Name: port.Name}
	return slices.DeleteFunc(groups.Keys(r, name), func(g podset.Group) bool {
		return g.Vpc != w.subject.Vpc || port.Protocol != "" && port.Protocol != g.Port.Protocol
	})
}
