package controller

import (
	"iter"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// A ruleWriter makes the matches of one policy's rules, in one direction and one Vpc.
type ruleWriter struct {
	*controller
	run       *derive.Run
	policy    objects.Policy
	direction objects.Direction
	subject   group
}

func (c *controller) writersOf(r *derive.Run, p objects.Policy) iter.Seq[ruleWriter] {
	return func(yield func(ruleWriter) bool) {
		for _, subject := range c.groupsOf(r, p.Subject) {
			for direction := range p.Rules {
				if !yield(ruleWriter{c, r, p, direction, subject}) {
					return
				}
			}
		}
	}
}

func (w ruleWriter) add(owner objects.Key, priority int, rule objects.Rule, words string, match lflow.Match) {
	w.addGroupACL(w.run, w.subject.name(), owner, acl{
		direction: aclDirections[w.direction], action: aclActions[rule.Verdict], tier: w.policy.Tier, priority: int64(priority),
		match: lflow.And(w.inSubject(w.subject), lflow.IsIP, match), late: w.direction == objects.Egress,
		severity: w.policy.Log[rule.Verdict], name: strings.TrimSuffix(owner.Path()+"/"+rule.Name, "/"), rule: words,
	})
}

func (w ruleWriter) inSubject(g group) lflow.Match {
	if w.direction == objects.Ingress {
		return lflow.Outport.InGroup(g.name())
	}
	return lflow.Inport.InGroup(g.name())
}

// matches returns none for a rule that can apply to nothing.
func (w ruleWriter) matches(rule objects.Rule) (matches []lflow.Match) {
	far := lflow.Family.Dst
	if w.direction == objects.Ingress {
		far = lflow.Family.Src
	}
	var peers, ports []lflow.Match
	for _, set := range rule.Pods {
		peers = append(peers, w.inGroup(w.run, far, group{set: idOf(set), vpc: w.subject.vpc}))
	}
	for _, selector := range rule.Nodes {
		peers = append(peers, inSets(far, nodeSetName(selector)))
	}
	for _, domain := range rule.Domains {
		peers = append(peers, inSets(far, domainSet(domain)))
	}
	if len(rule.Networks) > 0 {
		peers = append(peers, w.inBlock(far, rule))
	}
	if rule.AnyPeer {
		peers = []lflow.Match{lflow.True}
	} else if len(peers) == 0 {
		return nil
	}
	peer := lflow.Or(peers...)
	for _, port := range rule.Ports {
		if port.Name == "" {
			ports = append(ports, toPorts(port.Protocol, port.First, port.Last))
			continue
		}
		for _, set := range destinationsOf(w.policy, w.direction, rule) {
			for _, g := range w.groupsWith(set, port) {
				to := w.inSubject(g)
				if w.direction == objects.Egress {
					to = w.inGroup(w.run, far, g)
				}
				matches = append(matches, lflow.And(peer, to, toPorts(g.port.Protocol, g.port.Number, g.port.Number)))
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
func (w ruleWriter) groupsWith(set objects.PodSet, port objects.PortRange) []group {
	groups := w.occupied
	if w.direction == objects.Egress {
		groups = w.peopled
	}
	return slices.DeleteFunc(groups.Keys(w.run, portName{idOf(set), port.Name}), func(g group) bool {
		return g.vpc != w.subject.vpc || port.Protocol != "" && port.Protocol != g.port.Protocol
	})
}

func toPorts(protocol objects.Protocol, first, last uint16) lflow.Match {
	is, _, port := lflow.Transport(of.ProtocolNamed(protocol.Lower()))
	switch {
	case first == last:
		return port.Is(uint64(first))
	case first <= 1 && last == 1<<16-1:
		return is
	}
	return port.Between(uint64(first), uint64(last))
}
