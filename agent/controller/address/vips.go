package address

import (
	"cmp"
	"net/netip"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

type vipSpec = status.Accepted[objects.VipSpec]

// Vips is the addresses that belong to no Pod, and the Pods that take or hold them.
type Vips struct {
	kind status.Kind[objects.VipSpec, objects.VipResult]
	// specs has each with the type that it was first given, on which its users count.
	specs *derive.Table[objects.Key, vipSpec]
	// given holds what each has, and byAddress finds it by that. inSubnet lets most Pods pass without a search.
	given     *derive.Table[objects.Key, endpoint.Allocation]
	byAddress *derive.Table[subnetAddress, objects.Key]
	inSubnet  *derive.Index[string, objects.Key, endpoint.Allocation]
	// loans takes the Pods that want a Vip for their own address, and borrowers holds the one that has each.
	loans     *derive.Collector[objects.Key, network.NameClaim]
	borrowers *derive.Table[objects.Key, objects.Key]
	// shared holds the vips of the Subnets themselves that are in force.
	shared  *derive.Table[subnetAddress, struct{}]
	parents *derive.Collector[virtualPort, string]
	uses    derive.Set[objects.Key]

	engine *derive.Engine
	site   site.Site
}

// AskForVips comes before addresses are given out.
func AskForVips(engine *derive.Engine, f *feed.Feed, site site.Site, ports *endpoint.Requests) *Vips {
	v := &Vips{engine: engine, site: site, kind: status.Read[objects.VipSpec, objects.VipResult](f, objects.KindVip)}
	v.loans = derive.NewCollector[objects.Key, network.NameClaim](engine, "Pod that wants a Vip")
	v.parents = derive.NewCollector[virtualPort, string](engine, "parent of a virtual port")
	v.uses = derive.NewSet[objects.Key](engine, "Vip in use")
	v.specs = derive.Map(v.kind.Specs, "Vip with its type", func(r *derive.Run, key objects.Key, a vipSpec) (vipSpec, bool) {
		if held := v.kind.LastResult(r, key); held.MAC != "" {
			a.Spec.Type = held.Type
		}
		return a, true
	})
	derive.Each(v.specs, "Vip's request", func(r *derive.Run, key objects.Key, a vipSpec) {
		switch {
		case site.IsSplit():
		case a.Spec.Type == objects.ForMachine:
			ports.AddMachine(r, machineOf(a), "")
		default:
			isProxied := a.Spec.Type == objects.ForBalancer
			ports.Reserve(r, key, endpoint.Reservation{Request: a.Spec.Request(), UID: a.UID, IsProxied: isProxied})
		}
	})
	return v
}

// machineOf returns a Pod for a Vip that is a machine's port. As a further interface, it takes no Pod's key.
func machineOf(a vipSpec) *objects.Pod {
	return &objects.Pod{
		Meta: objects.Meta{
			Name: a.Key.Name, Namespace: a.Spec.Namespace, UID: a.UID, Created: a.Created, Annotations: a.Spec.Request().Annotations(),
		},
		StandsFor: objects.KindVip, Provider: "vip", InterfaceID: a.Key.Name + "." + a.Spec.Namespace,
	}
}

func endpointOf(a vipSpec) objects.Key {
	if a.Spec.Type == objects.ForMachine {
		return machineOf(a).Key()
	}
	return a.Key
}

func (v *Vips) findHolders(given *derive.Table[objects.Key, endpoint.Allocation]) {
	v.given = given
	v.inSubnet = derive.NewIndex(given, func(_ objects.Key, h endpoint.Allocation) (string, bool) { return h.Subnet, true })
	addresses := derive.NewCollector[subnetAddress, objects.Key](v.engine, "Vip's address")
	derive.Each(given, "Vip's address", func(r *derive.Run, key objects.Key, h endpoint.Allocation) {
		for _, ip := range h.IPs {
			addresses.Emit(r, subnetAddress{h.Subnet, ip}, key)
		}
	})
	v.byAddress = derive.Merge(addresses, func(_ subnetAddress, keys []objects.Key) (objects.Key, error) { return keys[0], nil })
}

// At returns the Vip that has an address of a Subnet, with its spec.
func (v *Vips) At(r *derive.Run, subnet string, ip netip.Addr) (status.Accepted[objects.VipSpec], bool) {
	key, exists := v.byAddress.Get(r, subnetAddress{subnet, ip})
	if !exists {
		return vipSpec{}, false
	}
	return v.specs.Get(r, key)
}

// Given returns what a Vip has.
func (v *Vips) Given(r *derive.Run, vip objects.Key) (endpoint.Allocation, bool) {
	return v.given.Get(r, vip)
}

// Use keeps a Vip from being deleted.
func (v *Vips) Use(r *derive.Run, vip objects.Key) { v.uses.Add(r, vip) }

// lend places a Pod on the Vip that it names. One that runs goes by its addresses, as its tenant can edit the annotation.
func (v *Vips) lend(r *derive.Run, pod *objects.Pod, h endpoint.Allocation, isHolding bool, p Placement) Placement {
	name := pod.Annotations[objects.AnnotationVip]
	if isHolding && len(h.IPs) > 0 && v.inSubnet.Count(r, h.Subnet) > 0 {
		lender, isLent := v.byAddress.Get(r, subnetAddress{h.Subnet, h.IPs[0]})
		if isLent && h.IsCertain() {
			p.lender = lender
			return p
		}
		if isLent && lender.Name == name {
			isHolding = false
		}
	}
	if isHolding || name == "" {
		return p
	}
	key := objects.KindVip.Named(name)
	given, refused := v.offerTo(r, pod, key)
	if refused.IsRefused() {
		return Placement{Refusal: refused.At(objects.AnnotationVip)}
	}
	if asked, _ := objects.ParseRequest(pod.Annotations); !asked.IsMetBy(given.Subnet, given.MAC, given.IPs) {
		return Placement{Refusal: status.Refuse(objects.ReasonInvalidRequest, "it asks for the %v, and for another place too", key)}
	}
	return Placement{Request: objects.Request{Subnet: given.Subnet, IPs: given.IPs}, lender: key}
}

// offerTo returns the addresses of a Vip, unless that is not for a Pod.
func (v *Vips) offerTo(r *derive.Run, pod *objects.Pod, key objects.Key) (given endpoint.Allocation, _ status.Refusal) {
	a, exists := v.specs.Get(r, key)
	given, hasAddress := v.given.Get(r, key)
	switch {
	case v.site.IsSplit():
		return given, vipsNotInZones
	case exists && a.Spec.Type != objects.Movable:
		return given, status.Refuse(objects.ReasonInvalidRequest, "the %v is of the type %s", key, a.Spec.Type)
	case !hasAddress:
		return given, status.Refuse(objects.ReasonVipNotFound, "no Vip %.253q is in force", key.Name)
	case cmp.Or(a.Spec.Namespace, pod.Namespace) != pod.Namespace:
		return given, status.Refuse(objects.ReasonNotAllowed, "the %v is for another namespace than %s", key, pod.Namespace)
	case !a.Spec.Pods().Matches(pod.Labels):
		return given, status.Refuse(objects.ReasonNotAllowed, "the selector of the %v does not match its labels", key)
	}
	return given, status.Refusal{}
}

var vipsNotInZones = status.Refuse(objects.ReasonNotInZones, "with zones, an address cannot leave the blocks of its Node")

func (v *Vips) chooseBorrowers() {
	v.borrowers = derive.Merge(v.loans, func(_ objects.Key, claims []network.NameClaim) (objects.Key, error) { return claims[0].Key, nil })
}

// borrowedBy gives a Pod the addresses of its Vip, unless another has them.
func (as *Assignments) borrowedBy(r *derive.Run, key objects.Key, p Placement) Assignment {
	if as.vips.borrowers.Must(r, p.lender) != key {
		return Assignment{Refusal: status.Refuse(objects.ReasonAddressInUse, "another Pod has the %v", p.lender)}
	}
	given := as.vips.given.Must(r, p.lender)
	layout := as.subnets.Layouts.Must(r, given.Subnet)
	port := objects.Port{Subnet: given.Subnet, MAC: given.MAC}
	for _, ip := range given.IPs {
		b, _ := layout.Block(ip)
		port.Addresses = append(port.Addresses, objects.Address{IP: netip.PrefixFrom(ip, b.CIDR.Bits()), Gateway: b.Gateway})
	}
	return Assignment{Port: port, Waits: p.waits}
}

// Declare makes the virtual ports, and writes the Vips' status. It comes after all rules that call Use.
func (v *Vips) Declare(ports *Ports, statuses *status.Writer) {
	v.declareVirtualPorts(ports)
	used := derive.Distinct(v.uses)
	v.kind.DeclareStatus(statuses, func(r *derive.Run, p *status.Report[objects.VipSpec, objects.VipResult]) {
		p.InUse = new(used.Has(r, p.Key) || v.borrowers.Has(r, p.Key))
		a, isValid := v.specs.Get(r, p.Key)
		if v.site.IsSplit() {
			p.State = vipsNotInZones
		}
		if !isValid || v.site.IsSplit() {
			return
		}
		given := ports.assignments.ByEndpoint.OrZero(r, endpointOf(a))
		p.State = given.CheckEdit(a.Spec.Request())
		if given.IsRefused() {
			return
		}
		p.Result = objects.VipResult{Type: a.Spec.Type, MAC: given.Port.MAC.String()}
		p.Result.V4, p.Result.V6 = objects.ByFamily(given.IPs())
		if p.InForce.Type != a.Spec.Type {
			p.State = status.Refuse(objects.ReasonInUse, "it keeps the type %q: for another, make a new one", a.Spec.Type)
		}
		if l := ports.layouts.Must(r, given.Port.Subnet); a.Spec.Type == objects.ForBalancer && (l.Vlan != "" || !l.IsRouted()) {
			p.State = status.Refuse(objects.ReasonSubnetInvalid, "no router answers for it, as its Subnet is not on the overlay")
		}
	})
}
