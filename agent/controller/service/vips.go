package service

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/balancer"
	"kiln/agent/controller/network"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
)

// vipPorts is the ports that a Service has at the addresses of Vips, and why it lacks the first of the others.
type vipPorts struct {
	ips     []netip.Addr
	entries []admit.Entry
	status.Refusal
}

// describe serves each as if it were a cluster address.
func (v vipPorts) describe(s *objects.Service, backendsOf func(port string) []feed.Backend) []balance.Port {
	return slices.DeleteFunc(balance.Describe(s, v.ips, admit.Verdict{}, backendsOf), func(p balance.Port) bool {
		_, isOwn := slices.BinarySearchFunc(v.entries, admit.Entry{Protocol: p.Protocol, At: p.Cluster}, admit.Entry.Compare)
		return !isOwn
	})
}

// declareVips has an entry for each Service that asks for Vips. The oldest gets a port that no rule or Service has yet.
func (sv *serving) declareVips(admitted *derive.Table[objects.Key, service]) *derive.Table[objects.Key, vipPorts] {
	claims := derive.NewCollector[balancer.Slot, network.NameClaim](sv.engine, "Service's port at a Vip")
	asking := derive.Distinct(sv.askForVips)
	wishes := derive.Map(asking, "Service's Vips", func(r *derive.Run, key objects.Key, _ struct{}) (vipPorts, bool) {
		s := sv.services.Must(r, key)
		vpc := admitted.Must(r, key).vpc
		w := sv.findVips(r, s, vpc)
		for _, ip := range w.ips {
			for _, port := range s.Spec.Ports {
				slot := balancer.Slot{Vpc: vpc, Entry: admit.External(ip, port)}
				if holder, isHeld := sv.rules.Holders.Get(r, slot); isHeld && holder != key {
					w.Refusal = cmp.Or(w.Refusal, slot.RefuseFor(holder))
					continue
				}
				w.entries = append(w.entries, slot.Entry)
				claims.Emit(r, slot, network.NameClaim{Seniority: status.Seniority{Key: key, Created: s.Created}})
			}
		}
		slices.SortFunc(w.entries, admit.Entry.Compare)
		return w, true
	})
	winners := derive.Merge(claims, balancer.FirstClaim)
	return derive.Map(wishes, "Service's Vips without a rival", func(r *derive.Run, key objects.Key, w vipPorts) (vipPorts, bool) {
		v := vipPorts{ips: w.ips, Refusal: w.Refusal}
		for _, entry := range w.entries {
			slot := balancer.Slot{Vpc: admitted.Must(r, key).vpc, Entry: entry}
			if winner := winners.Must(r, slot); winner == key {
				v.entries = append(v.entries, entry)
			} else {
				v.Refusal = cmp.Or(v.Refusal, slot.RefuseFor(winner))
			}
		}
		v.Refusal = v.At(objects.AnnotationSwitchVip)
		return v, true
	})
}

// findVips returns those of the addresses that the Service may have.
func (sv *serving) findVips(r *derive.Run, s *objects.Service, vpc string) (w vipPorts) {
	ips, err := s.VipAddresses()
	switch {
	case vpc == "":
		return w // it is refused for another cause
	case err != nil:
		return vipPorts{Refusal: status.Refuse(objects.ReasonInvalidRequest, "%v", err)}
	case sv.site.IsSplit():
		return vipPorts{Refusal: status.Refuse(objects.ReasonNotInZones, "it is not served there, as zones have no Vips")}
	}
	for _, ip := range ips {
		vip, refused := sv.vipFor(r, s.Namespace, vpc, ip)
		if refused.IsRefused() {
			w.Refusal = cmp.Or(w.Refusal, refused)
			continue
		}
		sv.rules.Addresses.Vips.Use(r, vip)
		w.ips = append(w.ips, ip)
	}
	return w
}

// vipFor returns the Vip that has an address. One that names no namespace is for all that may have Pods in its Subnet.
func (sv *serving) vipFor(r *derive.Run, namespace, vpc string, ip netip.Addr) (objects.Key, status.Refusal) {
	use, _ := sv.networks.Find(r, vpc, ip)
	subnet := use.Owner.Name
	vip, exists := sv.rules.Addresses.Vips.At(r, subnet, ip)
	if use.Owner.Kind != objects.KindSubnet || !exists || vip.Spec.Type != objects.ForBalancer {
		const format = "no Vip of the type %s has %v in the Vpc %s"
		return objects.Key{}, status.Refuse(objects.ReasonVipNotFound, format, objects.ForBalancer, ip, vpc)
	}
	l := sv.rules.Subnets.Layouts.Must(r, subnet)
	switch {
	case l.Vlan != "" || !l.IsRouted():
		return vip.Key, status.Refuse(objects.ReasonSubnetInvalid, "no router answers for the %v, which is not on the overlay", vip.Key)
	case vip.Spec.Namespace == namespace:
		return vip.Key, status.Refusal{}
	case vip.Spec.Namespace != "" || subnet == objects.JoinSubnet:
		return vip.Key, status.Refuse(objects.ReasonNotAllowed, "the %v is not for the namespace %s", vip.Key, namespace)
	}
	return vip.Key, sv.tenancy.CheckAccess(r, namespace, subnet)
}
