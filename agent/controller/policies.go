package controller

import (
	"cmp"
	"fmt"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/nb"
)

var aclActions = map[objects.Verdict]string{objects.Allow: nb.ACLActionAllowRelated, objects.Deny: nb.ACLActionDrop, objects.Pass: nb.ACLActionPass}

// allPods is the port group of those in the default Vpc.
const allPods = "kiln_all_pods"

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
	if len(rule.Networks) > 0 {
		c.askedBlocks.Emit(r, blockName(rule), ipBlock{rule.Networks, rule.Excepted})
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
		if overBudget.Has(r, key) || c.frozen.Has(r, key.Kind) {
			return struct{}{}, false
		}
		for w := range c.writersOf(r, p) {
			top, levels := policyAllow, levelsOf(p.Rules[w.direction])
			if p.Tier != objects.NamespaceTier {
				l, _ := ladders.Get(r, ladderKey{p.Tier, w.direction})
				top = l.top(p.Priority)
			}
			for i, rule := range p.Rules[w.direction] {
				// Rules that have no level left share the last, and so only those that deny can count.
				level := max(top-levels[i], sharedLevel)
				isCrowded = isCrowded || level == sharedLevel
				if level == sharedLevel && rule.Verdict != objects.Deny {
					continue
				}
				for _, match := range w.matches(rule) {
					w.add(key, level, rule, strings.TrimSpace(fmt.Sprintf("%s[%d] %s", directionNames[w.direction], i, rule.Name)), match)
				}
			}
		}
		return struct{}{}, isCrowded
	})
	c.declareOwnHosts()
	derive.Each(c.policyObjects, "policy's status", func(r *derive.Run, key objects.Key, object objects.PolicyObject) {
		var state refusal
		fault := rejectionOf(object, "until that is mended, its subjects are closed")
		if p, _ := c.parsedPolicies.Get(r, key); len(p.Rules) == 0 {
			fault = rejectionOf(object, "it is NOT ENFORCED, as it has no subject or only allows")
		}
		if crowded.Has(r, key) {
			state = refuse(objects.ReasonNotEnforced,
				"of its last rules only those that deny count: the policies before it have used up the priorities of its tier")
		} else if overBudget.Has(r, key) {
			state = refuse(objects.ReasonOverBudget, "it isolates its Pods but allows nothing: with it, the NetworkPolicies of its namespace would exceed their budget of %d flows", namespaceBudget)
		}
		// The API server checks a NetworkPolicy itself, and its status is an annotation, for which there is little room.
		meta := object.Metadata()
		records := meta.HasValidSpec() && (!c.hasRuntime || key.Kind != objects.KindNetworkPolicy || meta.Rejection != nil)
		now, next := object.Statuses(c.conditionsOf(r, object, cmp.Or(fault, state).condition(objects.ConditionReady)), records)
		c.patch(r, object, now, objects.Patch{Status: next})
	})
}

// isNotHidden leaves out the ports behind which a host hides others on a physical network.
var isNotHidden = func() lflow.Match {
	matches := []lflow.Match{lflow.IsICMP}
	for _, protocol := range []of.Protocol{of.TCP, of.UDP, of.SCTP} {
		_, port, _ := lflow.Transport(protocol)
		matches = append(matches, port.Between(0, balance.FirstHidingPort-1))
	}
	return lflow.Or(matches...)
}()

// declareOwnHosts lets each host reach its own Pods, as the kubelet's probes must.
// A to-lport ACL is judged on the Pod's chassis, so one for each Node serves them all.
func (c *controller) declareOwnHosts() {
	const name = allPods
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
		for _, hop := range h.hops {
			from = append(from, lflow.FamilyOf(hop).Src().Is(hop))
		}
		known, _ := c.hostAddresses.Get(r, node)
		for _, ip := range known.own {
			from = append(from, lflow.And(lflow.FamilyOf(ip).Src().Is(ip), isNotHidden))
		}
		c.portGroups.Want(r, name, nb.PortGroupTable.Name.Is(name), externalIDs.Is(ownedBy(defaultVpc)))
		c.addGroupACL(r, name, objects.KindNode.Named(node), acl{
			direction: nb.ACLDirectionToLport, action: nb.ACLActionAllowRelated, tier: objects.NamespaceTier, priority: hostAllow, rule: "a host may reach its own Pods",
			match: lflow.And(lflow.IsChassisResident(h.port), lflow.Or(from...)),
		})
	})
}
