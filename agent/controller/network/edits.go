package network

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// declareHarms says, for each Subnet, what its edit would do to a client.
func (sn *Subnets) declareHarms(proposals *derive.Table[string, proposal]) *derive.Table[string, string] {
	harms := derive.NewCollector[string, string](sn.engine, "stranded client")
	derive.Each(sn.endpoints.Allocations, "stranded client", func(r *derive.Run, key objects.Key, h endpoint.Allocation) {
		p := proposals.OrZero(r, h.Subnet)
		if !p.isChange() || p.current == nil {
			return
		}
		e := sn.endpoints.Wanted.Must(r, key)
		if endpoint.FollowsItsSubnet(key) {
			return
		}
		if harm := p.harmTo(e, h.IPs); harm != "" {
			harms.Emit(r, h.Subnet, fmt.Sprintf("%v would %s", key, harm))
		}
	})
	return derive.Merge(harms, func(_ string, all []string) (string, error) { return all[0], nil })
}

// harmTo returns words that follow "would", or nothing.
func (p proposal) harmTo(e *endpoint.Endpoint, ips []netip.Addr) string {
	if p.wanted.Vpc != p.current.Vpc || p.wanted.Vlan != p.current.Vlan {
		return "lose its network, as it cannot move to another vpc or vlan"
	}
	for _, ip := range ips {
		if harm := p.harmToAddress(e, ip); harm != "" {
			return harm
		}
	}
	isAttached := e.Role == endpoint.Workload && e.IsFurther() || !objects.IsOwnProvider(p.current.Provider)
	if isAttached && p.current.Provider != "" && p.wanted.Provider != p.current.Provider {
		return "lose its network, which it has by the provider " + p.current.Provider
	}
	if p.changesMTU && e.Role == endpoint.Workload {
		return "keep its MTU, and large packets between it and new Pods would be lost: stop the Subnet's Pods first, " +
			"or accept that with the annotation " + objects.AnnotationMixedMTU + `: "true"`
	}
	return ""
}

func (p proposal) harmToAddress(e *endpoint.Endpoint, ip netip.Addr) string {
	pod, isWorkload := e.Pod()
	before, _ := p.current.Block(ip)
	after, ok := p.wanted.Block(ip)
	keepsGateway := after.Gateway == before.Gateway && p.wanted.IsRouted() == p.current.IsRouted() || after.Behind == before.Gateway
	canProxy := p.wanted.Vlan == "" && p.wanted.IsRouted()
	switch {
	case !ok || !after.Hosts().Contains(ip) || ip == after.Gateway || ip == after.Behind:
		return fmt.Sprintf("lose its address %v", ip)
	case !keepsGateway && after.Gateway != before.Gateway:
		return fmt.Sprintf("lose its gateway %v, which spec.gateway must keep", before.Gateway)
	case !keepsGateway:
		return fmt.Sprintf("lose its gateway %v, as another router would have that address", before.Gateway)
	case !isWorkload:
		return "" // a gateway's port follows the mask
	case after.CIDR.Bits() < before.CIDR.Bits() && !pod.TakesDefaultRoute():
		return fmt.Sprintf("not reach new Pods outside %v, as it has no default route on this network", before.CIDR)
	case after.CIDR.Bits() > before.CIDR.Bits() && !canProxy:
		return fmt.Sprintf("not reach the rest of %v, as it keeps that mask on a physical network", before.CIDR)
	}
	return ""
}

// checkJoin keeps an address for each Node, in each IP family in which Pods need the hosts.
func (sn *Subnets) checkJoin(r *derive.Run, name string, p proposal) status.Refusal {
	if name != objects.JoinSubnet || p.current == nil {
		return status.Refusal{}
	}
	nodes := sn.Users.Count(r, name)
	for _, b := range p.wanted.Blocks {
		before, _ := p.current.Block(b.Gateway)
		room := ipam.NewSpace(b.Hosts(), b.Gateway, p.wanted.Excluded).Size()
		if b.CIDR != before.CIDR && room.Cmp(big.NewInt(int64(nodes))) < 0 {
			return status.Refuse(objects.ReasonInUse, "%v has addresses for only %v of the %d Nodes", b.CIDR, room, nodes)
		}
	}
	for _, b := range p.current.Blocks {
		if _, isKept := p.wanted.Block(b.Gateway); isKept {
			continue
		}
		if subnet := sn.userOfFamily(r, b.Gateway); subnet != "" {
			family := lflow.Pick(lflow.FamilyOf(b.Gateway), "IPv4", "IPv6")
			return status.Refuse(objects.ReasonInUse, "the Pods of the Subnet %s would lose the hosts and the way out in %s", subnet,
				family)
		}
	}
	return status.Refusal{}
}

// userOfFamily returns a Subnet with Pods that the hosts lead out in the IP family of an address, or nothing.
func (sn *Subnets) userOfFamily(r *derive.Run, like netip.Addr) string {
	for _, sibling := range sn.siblings.Keys(r, objects.DefaultVpc) {
		name := sibling.Right
		p := sn.proposals.OrZero(r, name)
		if name == objects.JoinSubnet || p.current == nil || p.current.Vpc != objects.DefaultVpc || !p.current.LeadsOutByHosts() {
			continue
		}
		if _, has := p.current.Block(like); has && sn.Users.Count(r, name) > 0 {
			return name
		}
	}
	return ""
}

// declareFormerNetworks remembers a Subnet's earlier networks until it has no Pods. All hold its gateway, so they are few.
func (sn *Subnets) declareFormerNetworks() {
	sn.FormerNetworks = derive.Map(sn.Layouts, "former networks",
		func(r *derive.Run, name string, l *objects.Layout) ([]netip.Prefix, bool) {
			s := sn.subnetObjects.Must(r, name)
			former := slices.Clone(s.Status.FormerNetworks)
			if recorded, ok := s.InForce(); ok {
				former = append(former, recorded.Networks()...)
			}
			former = slices.DeleteFunc(former, func(network netip.Prefix) bool {
				b, ok := l.Block(network.Addr())
				return !ok || b.CIDR == network || !network.Overlaps(b.CIDR)
			})
			if len(former) == 0 || name == objects.JoinSubnet {
				return nil, false
			}
			slices.SortFunc(former, netipx.ComparePrefix)
			// A site that does not decide does not see all Pods either.
			return slices.Compact(former), !sn.site.Decides || sn.Users.Count(r, name) > 0
		})
}

// proxiedIn returns the addresses that a Subnet's Pods take for neighbours, and for which the router must
// answer: those that the Subnet has given up or that are for load balancers, and in a zone those of the other zones.
func (sn *Subnets) proxiedIn(r *derive.Run, subnet string, l *objects.Layout) []netip.Prefix {
	if l.Vlan != "" {
		return nil
	}
	var builder netipx.IPSetBuilder
	former := sn.FormerNetworks.OrZero(r, subnet)
	for _, network := range former {
		builder.AddPrefix(network)
	}
	for _, network := range l.Networks() {
		if !sn.site.CoversAll() {
			builder.AddPrefix(network)
		} else {
			builder.RemovePrefix(network)
		}
	}
	for _, vip := range sn.endpoints.Proxied.Keys(r, subnet) {
		builder.Add(vip.Right)
	}
	set, _ := builder.IPSet()
	return set.Prefixes()
}

// NonHostsOf returns the networks' own addresses, and those for broadcasts.
func NonHostsOf(networks []netip.Prefix) (ips []netip.Addr) {
	for _, network := range networks {
		for _, ip := range []netip.Addr{network.Addr(), netipx.PrefixLastIP(network)} {
			if !(objects.Block{CIDR: network}).Hosts().Contains(ip) {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}
