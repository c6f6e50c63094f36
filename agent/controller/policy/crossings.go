package policy

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// A packet for a Pod of its sender's Subnet may pass the router: if it was for a Service, or in zones if the Pod is on another Node.
// No policy or security group of the receiver applies at the router's port, so the Subnet's to-lport entries would decide alone.

// addCrossing leaves such a packet to the receiver's port, where it meets the same entries.
func (s *subnetACLs) addCrossing(r *derive.Run, name string, l *objects.Layout, spec objects.SubnetSpec) {
	priority, isNeeded := crossingPriority(spec)
	if !isNeeded || l.Vlan != "" || !l.IsRouted() {
		return
	}
	var toPods []lflow.Match
	for _, b := range l.Blocks {
		to := lflow.FamilyOf(b.Gateway).Dst()
		toPods = append(toPods, lflow.And(to.In(b.CIDR), lflow.Not(to.In(netip.PrefixFrom(b.Gateway, b.Gateway.BitLen())))))
	}
	s.switches.AddACL(r, name, objects.KindSubnet.Named(name), owned.ACL{
		Direction: nb.ACLDirectionToLport, Action: nb.ACLActionAllowRelated, Tier: objects.NamespaceTier, Priority: priority,
		Rule:  "it is judged at its receiver's port",
		Match: lflow.And(lflow.Outport.Is(name+"-"+l.Vpc), lflow.Or(toPods...)),
	})
}

// crossingPriority stays below each dropping entry that may no longer match behind the router.
func crossingPriority(spec objects.SubnetSpec) (priority int64, isNeeded bool) {
	var dropping []int64
	priority = owned.TopPriority
	for _, own := range spec.ACLs {
		drops := own.Action == nb.ACLActionDrop || own.Action == nb.ACLActionReject
		if !drops || own.Direction != nb.ACLDirectionToLport || len(own.Validate("")) > 0 {
			continue
		}
		dropping = append(dropping, own.Priority)
		if match, _ := lflow.ParseMatch(own.Match); !outlastsRouting(match) {
			priority = min(priority, own.Priority)
		}
	}
	// Of two ACLs with one priority, a host may take either.
	for slices.Contains(dropping, priority) {
		priority--
	}
	return priority, slices.ContainsFunc(dropping, func(other int64) bool { return other < priority })
}

var (
	matchWords    = regexp.MustCompile(`"(\\.|[^"\\])*"|[$@]?[\w.:]+`)
	lastingFields = regexp.MustCompile(`^(outport|ip|ip\.proto|(ip4|ip6|tcp|udp|sctp|icmp|icmp4|icmp6)(\.\w+)?)$`)
)

// outlastsRouting reports whether a match reads only what routers leave as it is.
func outlastsRouting(match lflow.Match) bool {
	for _, word := range matchWords.FindAllString(match.String(), -1) {
		isValue := strings.ContainsAny(word[:1], `"$@0123456789`) || strings.Contains(word, ":")
		if !isValue && !lastingFields.MatchString(word) {
			return false
		}
	}
	return true
}
