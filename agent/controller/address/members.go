package address

import (
	"net/netip"
	"strings"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A Wish is the way out that a workload's own annotations ask for. Its tenant has written the texts.
type Wish struct {
	status.Seniority
	Floating, Source, NorthGateway string
}

func wishOf(e *endpoint.Endpoint) (_ Wish, hasAny bool) {
	text := func(key string) string { return strings.TrimSpace(e.Meta.Annotations[key]) }
	wish := Wish{seniorityOf(e), text(objects.AnnotationFloating), text(objects.AnnotationSource), text(objects.AnnotationNorthGateway)}
	return wish, wish.Floating != "" || wish.Source != "" || wish.NorthGateway != ""
}

func (ps *Ports) indexAddresses() {
	ps.byAddress = map[bool]*derive.Index[netip.Addr, objects.Key, endpoint.Member]{}
	for _, is4 := range []bool{true, false} {
		ps.byAddress[is4] = derive.NewIndex(ps.Members, func(key objects.Key, m endpoint.Member) (netip.Addr, bool) {
			ip := ipam.OfFamily(m.IPs, is4)
			return ip, ip.IsValid() && key.Kind != objects.KindNode
		})
	}
}

// At returns the members that have an address, in whichever Vpc.
func (ps *Ports) At(r *derive.Run, ip netip.Addr) []objects.Key {
	return ps.byAddress[ip.Is4()].Keys(r, ip)
}

// IsNextHop reports whether an operator's route leads to an address.
func (ps *Ports) IsNextHop(r *derive.Run, vpc string, ip netip.Addr) bool {
	return ps.nextHops.isNextHop(r, vpc, ip)
}

// MembersOf returns a Pod's ports, wherever it runs. A far one counts only with addresses of its own zone.
func (ps *Ports) MembersOf(r *derive.Run, key objects.Key) (list []endpoint.Member) {
	if m, ok := ps.Members.Get(r, key); ok {
		return []endpoint.Member{m}
	}
	far, isFar := ps.endpoints.FarPods.Get(r, key)
	if !isFar {
		return nil
	}
	z := ps.zones.OrZero(r, far.Node)
	for i, port := range far.Ports {
		// Another plugin's address may lie in a Subnet of some Vpc, and is no member there.
		if i == 0 && (port.Subnet != "" || !ps.endpoints.Shares.InForce(r).DefaultNetwork) {
			port = endpoint.ActualPort(z, port, far.Running)
		}
		l, ok := ps.layouts.Get(r, port.Subnet)
		if ok && z.MayHave(port.Subnet, port.IPs) {
			list = append(list, endpoint.Member{
				Vpc: l.Vpc, Node: far.Node, IPs: port.IPs, Named: far.Named, IsRouted: l.IsRouted(), IsFurther: far.IsFurther || i > 0,
				Subnet: port.Subnet, SecurityGroups: port.SecurityGroups,
			})
		}
	}
	return list
}

// FirstMemberOf returns the port of a Pod's first interface.
func (ps *Ports) FirstMemberOf(r *derive.Run, key objects.Key) (endpoint.Member, bool) {
	list := ps.MembersOf(r, key)
	if len(list) == 0 {
		return endpoint.Member{}, false
	}
	return list[0], true
}
