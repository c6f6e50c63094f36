package address

import (
	"net/netip"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// secure returns the port_security of a workload's port, and adds the ACLs that go with it.
func (ps *Ports) secure(r *derive.Run, pod *objects.Pod, a Assignment, vpc string) []string {
	if pod.Annotations[objects.AnnotationSecurityGroups] != "" {
		const why = "security groups are not implemented"
		ps.guard(r, pod, a, nb.ACLDirectionFromLport, why, lflow.And(lflow.Inport.Is(pod.PortName()), lflow.IsIP))
		ps.guard(r, pod, a, nb.ACLDirectionToLport, why, lflow.And(lflow.Outport.Is(pod.PortName()), lflow.IsIP))
	}
	wish := pod.Annotations[objects.AnnotationPortSecurity]
	insists := wish != "" && wish != "false"
	if ps.unsecured.Has(r, a.Port.Subnet) && !insists {
		return nil
	}
	if ps.nextHops.isNextHop(r, vpc, a.IPs()...) && !insists {
		// It sends the packets of others, and still may not claim their addresses.
		own := append(ipam.InFamily(a.IPs(), lflow.IPv4), netip.IPv4Unspecified())
		claimsAnother := lflow.And(lflow.Inport.Is(pod.PortName()), lflow.IsARP, lflow.Not(lflow.ARPSPA.Is(own...)))
		ps.guard(r, pod, a, nb.ACLDirectionFromLport, "port security", claimsAnother)
		return []string{a.Port.MAC.String()}
	}
	if wish == "false" {
		r.Notice(`%s is without effect: only its Subnet can have it "false"`, objects.AnnotationPortSecurity)
	}
	ps.checkGateways(r, pod, a, vpc)
	return []string{a.station().String()}
}

func (ps *Ports) guard(r *derive.Run, pod *objects.Pod, a Assignment, direction, rule string, match lflow.Match) {
	ps.switches.AddACL(r, a.Port.Subnet, pod.Key(), owned.ACL{
		Direction: direction, Action: nb.ACLActionDrop, Tier: objects.GuardTier, Priority: owned.GuardClosed, Rule: rule, Match: match,
	})
}

// checkGateways names a Pod whose own routes lead to another that may not forward.
func (ps *Ports) checkGateways(r *derive.Run, pod *objects.Pod, a Assignment, vpc string) {
	routes, _ := pod.Routes()
	for _, route := range routes {
		isPod := route.Via.IsValid() && ps.pools.holders.Has(r, subnetAddress{subnet: a.Port.Subnet, ip: route.Via})
		if isPod && !ps.nextHops.isNextHop(r, vpc, route.Via) {
			r.Notice("its route by %v leads to a Pod that port security keeps from forwarding, as no route of the Vpc %s names it",
				route.Via, vpc)
		}
	}
}
