package address

import (
	"net/netip"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// secure returns the port_security of a workload's port, and adds the ACLs that go with it.
func (ps *Ports) secure(r *derive.Run, pod *objects.Pod, a Assignment, vpc string) []string {
	wish := pod.Annotations[objects.AnnotationPortSecurity]
	insists := wish != "" && wish != "false"
	if ps.unsecured.Has(r, a.Port.Subnet) && !insists {
		return nil
	}
	if ps.nextHops.isNextHop(r, vpc, a.IPs()...) && !insists {
		// It sends the packets of others, and still may not claim their addresses.
		own := append(ipam.InFamily(a.IPs(), lflow.IPv4), netip.IPv4Unspecified())
		claimsAnother := lflow.And(lflow.Inport.Is(pod.PortName()), lflow.IsARP, lflow.Not(lflow.ARPSPA.Is(own...)))
		ps.switches.AddACL(r, a.Port.Subnet, pod.Key(), owned.ACL{
			Direction: nb.ACLDirectionFromLport, Action: nb.ACLActionDrop, Tier: objects.GuardTier, Priority: owned.GuardClosed,
			Rule: "port security", Match: claimsAnother,
		})
		return []string{a.Port.MAC.String()}
	}
	if wish == "false" {
		r.Notice(`%s is without effect: only its Subnet can have it "false"`, objects.AnnotationPortSecurity)
	}
	ps.checkGateways(r, pod, a, vpc)
	return []string{a.station().String()}
}

// checkSecurityGroups refuses them for an interface whose packets never pass through kiln.
func (as *Assignments) checkSecurityGroups(r *derive.Run, pod *objects.Pod, subnet string) status.Refusal {
	if len(pod.List(objects.AnnotationSecurityGroups)) == 0 || objects.IsOwnProvider(as.subnets.Layouts.Must(r, subnet).Provider) {
		return status.Refusal{}
	}
	return status.Refuse(objects.ReasonInvalidRequest,
		"security groups cannot hold on the Subnet %s, whose interfaces another plugin makes", subnet)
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
