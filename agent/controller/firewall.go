package controller

import (
	"fmt"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// The priorities of the guard tier.
const (
	guardClosed = 32767
	guardExempt = 32766
	guardFirst  = 32000
	// These are for the addresses of load balancers.
	guardSourceRanges = 2
	guardOtherSources = 1
)

type firewallSpec = accepted[objects.FirewallSpec]

func podsIn(namespace string) objects.PodSet {
	return objects.PodSet{Namespaces: objects.InNamespace(namespace)}
}

// isUnroutable matches what stays on its link, or goes only to those who have asked for it.
var isUnroutable = lflow.Or(lflow.IP4Mcast, lflow.IP6Mcast, lflow.IP4Dst.Is(netip.AddrFrom4([4]byte{255, 255, 255, 255})))

// openFirewalls asks for the sets that the rules speak of, and returns what is left to declare once those exist.
// A firewall is judged before all policies, and what it allows goes on to those.
func (c *controller) openFirewalls() (finish func()) {
	firewalls := readRestriction[objects.FirewallSpec, objects.Outcome](c.feed, objects.KindEgressFirewall, new(objects.ClosedFirewall()))
	derive.Each(firewalls.specs, "firewall's sets", func(r *derive.Run, key objects.Key, a firewallSpec) {
		c.askForGroups(r, podsIn(key.Namespace))
		for _, rule := range a.spec.Rules() {
			c.askForPeers(r, rule)
		}
	})
	return func() {
		guarded := derive.NewSet[string](c.engine, "Vpc with a firewall")
		derive.Each(firewalls.specs, "firewall's ACLs", func(r *derive.Run, key objects.Key, a firewallSpec) {
			for _, subject := range c.groupsOf(r, podsIn(key.Namespace)) {
				guarded.Add(r, subject.vpc)
				w := ruleWriter{controller: c, run: r, direction: objects.Egress, subject: subject}
				add := func(priority int, verdict objects.Verdict, words string, match lflow.Match) {
					c.addGroupACL(r, subject.name(), key, acl{
						direction: nb.ACLDirectionFromLport, action: aclActions[verdict], tier: objects.GuardTier, priority: int64(priority), late: true, rule: words,
						match: lflow.And(w.inSubject(subject), lflow.IsIP, match),
					})
				}
				add(guardExempt, objects.Pass, "", lflow.Or(inSets(lflow.Family.Dst, insideSet(subject.vpc)), isUnroutable))
				for i, rule := range a.spec.Rules() {
					for _, match := range w.matches(rule) {
						add(guardFirst-i, rule.Verdict, fmt.Sprintf("egress[%d]", i), match)
					}
				}
			}
		})
		derive.Each(derive.Distinct(guarded), "inside", c.addInside)
		firewalls.declareStatus(c, func(r *derive.Run, p *report[objects.FirewallSpec, objects.Outcome]) {
			p.state = c.checkNames(r, p.key, p.InForce)
			p.Result = p.outcome("EgressFirewall Rules applied", "EgressFirewall Rules not correctly applied")
		})
	}
}

func insideSet(vpc string) string { return nameFor("kiln_inside_", vpc) }

// addInside lists the networks of a Vpc's Pods. Those of the hosts are not among them.
func (c *controller) addInside(r *derive.Run, vpc string, _ struct{}) {
	var networks []netip.Prefix
	for name, l := range c.subnetsIn.All(r, vpc) {
		if name != objects.JoinSubnet && objects.IsOwnProvider(l.Provider) {
			networks = append(networks, l.Networks()...)
		}
	}
	if vpc == objects.DefaultVpc {
		for _, h := range c.everyHybrid.All(r, all{}) {
			networks = append(networks, h.networks...)
		}
	}
	c.addNetworks(r, insideSet(vpc), objects.KindVpc.Named(vpc), networks...)
}
