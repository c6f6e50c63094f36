package address

import (
	"net/netip"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// secure returns the port_security of a workload's port, and adds the ACLs that go with it.
func (ps *Ports) secure(r *derive.Run, pod *objects.Pod, a Assignment, vpc string, virtual []netip.Addr) []string {
	wish := pod.Annotations[objects.AnnotationPortSecurity]
	insists := wish != "" && wish != "false"
	if ps.unsecured.Has(r, a.Port.Subnet) && !insists {
		return nil
	}
	if ps.nextHops.isNextHop(r, vpc, a.IPs()...) && !insists {
		// It sends the packets of others, and still may not claim their addresses.
		own := append(ipam.InFamily(append(a.IPs(), virtual...), lflow.IPv4), netip.IPv4Unspecified())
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
	entries := []string{a.station().String()}
	for _, ip := range virtual {
		entries = append(entries, a.Port.MAC.String()+" "+ip.String())
	}
	return entries
}

// bridges reports whether a port is to get the frames for MACs that no port has. With port security it would drop them.
func bridges(r *derive.Run, e *endpoint.Endpoint, security []string) bool {
	wish := e.Meta.Annotations[objects.AnnotationBridges]
	switch {
	case e.Role != endpoint.Workload || wish == "" || wish == "false":
	case wish != "true":
		r.Notice("%s is without effect: %.40q is neither true nor false", objects.AnnotationBridges, wish)
	case len(security) > 0:
		r.Notice("%s is without effect while the port has port security", objects.AnnotationBridges)
	default:
		return true
	}
	return false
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

// allowDHCP keeps a policy from leaving a guest without its addresses. The switch itself answers.
func (ps *Ports) allowDHCP(r *derive.Run, e *endpoint.Endpoint, a Assignment) {
	var requests []lflow.Match
	for _, own := range a.Port.Addresses {
		servers := lflow.IPv6.Dst().Is(netip.MustParseAddr("ff02::1:2"))
		var client, server uint16 = 546, 547
		if own.Gateway.Is4() {
			servers = lflow.IPv4.Dst().Is(netip.MustParseAddr("255.255.255.255"), own.Gateway)
			client, server = 68, 67
		}
		requests = append(requests, lflow.And(servers, owned.FromPorts("UDP", client, client), owned.ToPorts("UDP", server, server)))
	}
	acl := owned.ACL{
		Direction: nb.ACLDirectionFromLport, Action: nb.ACLActionAllow, Tier: objects.GuardTier, Priority: owned.GuardExempt,
		Rule: "a machine may use DHCP", Match: lflow.And(lflow.Inport.Is(e.PortName), lflow.Or(requests...)),
	}
	for _, acl.AfterBalancing = range []bool{false, true} {
		ps.switches.AddACL(r, a.Port.Subnet, e.Key, acl)
	}
}
