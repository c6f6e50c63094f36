package controller

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/nb"
)

var aclActions = map[objects.Verdict]string{objects.Allow: nb.ACLActionAllowRelated, objects.Deny: nb.ACLActionDrop, objects.Pass: nb.ACLActionPass}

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

func (c *controller) askForPeers(r *derive.Run, rule objects.Rule) {
	for _, set := range rule.Pods {
		c.askForGroups(r, set)
	}
	for _, selector := range rule.Nodes {
		c.askForNodes(r, selector)
	}
	for _, domain := range rule.Domains {
		c.domains.Add(r, domain)
	}
}

// parsePolicies asks for the sets that the policies speak of.
func (c *controller) parsePolicies() {
	c.parsedPolicies = derive.Map(c.policyObjects, "policy", func(_ *derive.Run, _ objects.Key, object objects.PolicyObject) (objects.Policy, bool) {
		return object.Policy(), true
	})
	c.unasked = c.beyondBudget(firstBill)
	derive.Each(c.parsedPolicies, "policy's sets", func(r *derive.Run, key objects.Key, p objects.Policy) {
		for direction, rules := range p.Rules {
			if c.askForGroups(r, p.Subject); c.unasked.Has(r, key) {
				break
			}
			for _, rule := range rules {
				c.askForPeers(r, rule)
				for _, port := range rule.Ports {
					for _, set := range destinationsOf(p, direction, rule) {
						if port.Name != "" {
							c.portNames.Add(r, portName{c.askForGroups(r, set), port.Name})
						}
					}
				}
			}
		}
	})
}

func (c *controller) declarePolicies() {
	ladders, overBudget := c.declareLadders(), c.beyondBudget(c.finalBill)
	// Isolation is a rule of its own, so that whatever befalls a policy's other ACLs leaves its Pods closed.
	derive.Each(c.parsedPolicies, "isolation", func(r *derive.Run, key objects.Key, p objects.Policy) {
		if p.Tier != objects.NamespaceTier {
			return
		}
		for w := range c.writersOf(r, p) {
			w.add(key, isolationDrop, objects.Rule{Verdict: objects.Deny}, fmt.Sprintf("no %s rule allows it", directionNames[w.direction]), lflow.True)
		}
	})
	crowded := derive.Map(c.parsedPolicies, "policy's ACLs", func(r *derive.Run, key objects.Key, p objects.Policy) (_ struct{}, isCrowded bool) {
		if overBudget.Has(r, key) {
			return struct{}{}, false
		}
		for w := range c.writersOf(r, p) {
			top, levels := policyAllow, levelsOf(p.Rules[w.direction])
			if p.Tier != objects.NamespaceTier {
				l, _ := ladders.Get(r, ladderKey{p.Tier, w.direction})
				top = l.top(p.Priority)
			}
			for i, rule := range p.Rules[w.direction] {
				if top-levels[i] < leastLevel {
					isCrowded = true
					break
				}
				for _, match := range w.matches(rule) {
					w.add(key, top-levels[i], rule, strings.TrimSpace(fmt.Sprintf("%s[%d] %s", directionNames[w.direction], i, rule.Name)), match)
				}
			}
		}
		return struct{}{}, isCrowded
	})
	c.declareOwnHosts()
	derive.Each(c.policyObjects, "policy's status", func(r *derive.Run, key objects.Key, object objects.PolicyObject) {
		var fault, state refusal
		if text := objects.Summarize(object.Validate()); text != "" {
			fault = refuse(objects.ReasonInvalid, "%s; where it is not understood, it allows nothing", text)
		}
		if crowded.Has(r, key) {
			state = refuse(objects.ReasonNotEnforced, "NOT ENFORCED in full: the policies before it have used up the priorities of its tier")
		} else if overBudget.Has(r, key) {
			state = refuse(objects.ReasonOverBudget, "it isolates its Pods but allows nothing: with it, the NetworkPolicies of its namespace would exceed their budget of %d flows", namespaceBudget)
		}
		status := objects.Report{Conditions: conditionsOf(r, object, cmp.Or(state, fault).condition(objects.ConditionReady))}
		c.patch(r, object, object.Report(), objects.Patch{Status: status})
	})
}

// declareOwnHosts lets each host reach its own Pods, as the kubelet's probes must.
// A to-lport ACL is judged on the Pod's chassis, so one for each Node serves them all.
func (c *controller) declareOwnHosts() {
	const name = "kiln_all_pods"
	derive.Each(c.members, "any Pod", func(r *derive.Run, key objects.Key, m member) {
		if key.Kind != objects.KindNode && m.node != "" && m.vpc == objects.DefaultVpc {
			c.portGroups.Want(r, name, nb.PortGroupTable.Name.Is(name), externalIDs.Is(ownedBy(defaultVpc)))
			c.groupMembers.Add(r, c.portGroups.Ref(r, name), c.switchPorts.Ref(r, m.port))
		}
	})
	derive.Each(c.hosts, "own host", func(r *derive.Run, node string, h host) {
		if !c.covers(node) {
			return
		}
		var from []lflow.Match
		for _, hop := range slices.Concat(h.hops, h.addresses) {
			from = append(from, lflow.FamilyOf(hop).Src().Is(hop))
		}
		c.portGroups.Want(r, name, nb.PortGroupTable.Name.Is(name), externalIDs.Is(ownedBy(defaultVpc)))
		c.addGroupACL(r, name, objects.KindNode.Named(node), acl{
			direction: nb.ACLDirectionToLport, action: nb.ACLActionAllowRelated, tier: objects.NamespaceTier, priority: hostAllow, rule: "a host may reach its own Pods",
			match: lflow.And(lflow.IsChassisResident(h.port), lflow.Or(from...)),
		})
	})
}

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
		peers = append(peers, inNetworks(far, rule.Networks...))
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
