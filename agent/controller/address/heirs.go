package address

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// An heir is a new Pod of a StatefulSet, or a virtual machine's new instance, for which addresses were kept.

// placeHeir lets it have those only if it still may, and asks for no others. A machine gives them up only for others that it can have.
func (as *Assignments) placeHeir(r *derive.Run, e *endpoint.Endpoint, h endpoint.Allocation, kept Placement) Placement {
	pod, _ := e.Pod()
	asked, err := objects.ParseRequest(pod.Annotations)
	if err == nil && as.mayInherit(r, pod, h, asked, kept.lender) {
		kept.MAC = asked.MAC
		return kept
	}
	p := as.place(r, e)
	if !p.IsRefused() {
		p = as.vips.lend(r, pod, endpoint.Allocation{}, false, p)
	}
	p.uid, p.startsOver = kept.uid, true
	if !p.IsRefused() {
		p.Refusal = as.checkMove(r, pod, h, p)
	}
	if !p.IsRefused() || e.Owner.Machine == "" {
		return p
	}
	kept.waits = p.Refusal
	return kept
}

func (as *Assignments) mayInherit(r *derive.Run, pod *objects.Pod, h endpoint.Allocation, asked objects.Request, lender objects.Key) bool {
	asked.MAC = ether.MAC{}
	family := strings.ToLower(pod.Annotations[objects.AnnotationIPFamily])
	lacksFamily := family != "" && !ipam.OfFamily(h.IPs, family == "ipv4").IsValid()
	if !asked.IsMetBy(h.Subnet, h.MAC, h.IPs) || lacksFamily || pod.Annotations[objects.AnnotationVip] != lender.Name {
		return false
	}
	if lender.Name != "" {
		if _, refused := as.vips.offerTo(r, pod, lender); refused.IsRefused() {
			return false
		}
	}
	held := Placement{Request: objects.Request{Subnet: h.Subnet, IPs: h.IPs}}
	refused := cmp.Or(as.tenancy.CheckAccess(r, pod.Namespace, h.Subnet), as.tenancy.checkRequest(r, pod.Namespace, held))
	return !refused.IsRefused() && as.isInOwnPool(r, pod, h)
}

func (as *Assignments) isInOwnPool(r *derive.Run, pod *objects.Pod, h endpoint.Allocation) bool {
	pools, choices, err := objects.ParsePool(pod.Annotations[objects.AnnotationIPPool])
	isPooled := func(ip netip.Addr) bool { return slices.Contains(pools, as.pools.poolOf(r, h.Subnet, ip).name) }
	isListed := func(ip netip.Addr) bool { return slices.Contains(slices.Concat(choices...), ip) }
	return err == nil && len(pools)+len(choices) == 0 || slices.ContainsFunc(h.IPs, isPooled) || slices.ContainsFunc(h.IPs, isListed)
}

// checkMove foresees a refusal of the new place, while the old one can still be kept.
func (as *Assignments) checkMove(r *derive.Run, pod *objects.Pod, h endpoint.Allocation, p Placement) status.Refusal {
	if refused := cmp.Or(checkJoin(p.Subnet), as.checkSubnet(r, p.Subnet, false)); refused.IsRefused() {
		return refused
	}
	blocks := slices.DeleteFunc(slices.Clone(as.subnets.Blocks.OrZero(r, p.Subnet)), func(b objects.Block) bool { return !p.takes(b) })
	refused := cmp.Or(as.checkNewPod(r, pod, p), as.blocks.CheckAddresses(r, p.Subnet, p.IPs), checkFamilies(p, blocks))
	if refused.IsRefused() || p.lender.Name != "" {
		return refused
	}
	for _, b := range blocks {
		ips := ipam.InFamily(p.IPs, lflow.FamilyOf(b.Gateway))
		switch {
		case len(ips) == 0:
			if !as.pools.hasRoom.OrZero(r, as.pools.drawnFrom(r, source{p.Subnet, p.pool}, b.Gateway.Is4())) {
				return explain(derive.Exhausted, p, netip.Addr{}, b)
			}
		case !b.Hosts().Contains(ips[0]) || ips[0] == b.Gateway:
			return explain(derive.Outside, p, ips[0], b)
		case as.pools.holders.Has(r, subnetAddress{p.Subnet, ips[0]}) && (p.Subnet != h.Subnet || !slices.Contains(h.IPs, ips[0])):
			return explain(derive.Taken, p, ips[0], b)
		}
	}
	return status.Refusal{}
}

// checkNewPod is for a Subnet that is in force.
func (as *Assignments) checkNewPod(r *derive.Run, pod *objects.Pod, p Placement) status.Refusal {
	return cmp.Or(as.podsWait.OrZero(r, rows.Only{}), as.tenancy.CheckAccess(r, pod.Namespace, p.Subnet),
		as.tenancy.checkRequest(r, pod.Namespace, p), as.checkSecurityGroups(r, pod, p.Subnet),
		as.pools.foreign.check(r, pod.IPName(), p.Subnet, p.IPs))
}

// heldBy returns what an endpoint has, less what it gives up.
func (as *Assignments) heldBy(r *derive.Run, key objects.Key, p Placement) (endpoint.Allocation, bool) {
	h, isHolding := as.endpoints.Allocations.Get(r, key)
	if p.startsOver {
		return endpoint.Allocation{}, false
	}
	if h.IsInherited && !p.MAC.IsZero() && p.MAC != h.MAC {
		h.MAC = ether.MAC{}
	}
	return h, isHolding
}
