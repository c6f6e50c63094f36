package balancer

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/nat"
	"kiln/agent/controller/network"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// A Slot is what no two SwitchLBRules or Services can both have.
type Slot struct {
	Vpc string
	admit.Entry
}

// RefuseFor returns what the others are told.
func (s Slot) RefuseFor(holder objects.Key) status.Refusal {
	return status.Refuse(objects.ReasonConflict, "the %v has %s %v already", holder, s.Protocol.Lower(), s.At)
}

// FirstClaim merges those for a slot.
func FirstClaim(_ Slot, all []network.NameClaim) (objects.Key, error) {
	return slices.MinFunc(all, network.NameClaim.Compare).Key, nil
}

type wish struct {
	nat.Frontend
	slots []Slot
}

type serviceIndex = map[bool]*derive.Index[netip.Addr, objects.Key, *objects.Service]

// declareFrontends gives the SwitchLBRules their addresses. One that has a port keeps it, and otherwise the older gets it.
func (b *Backends) declareFrontends(public *derive.Table[netip.Addr, struct{}]) *derive.Table[objects.Key, nat.Frontend] {
	services := serviceIndex{}
	for _, is4 := range []bool{true, false} {
		services[is4] = derive.NewIndex(b.Services, func(_ objects.Key, s *objects.Service) (netip.Addr, bool) {
			ip := ipam.OfFamily(s.IPs(), is4)
			return ip, ip.IsValid() && s.Status.Vpc != objects.DefaultVpc
		})
	}
	external := b.findExternalAddresses()
	claims := derive.NewCollector[Slot, network.NameClaim](b.engine, "balancer's port")
	wishes := derive.Map(b.onSwitches.Specs, "balancer's ports",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.SwitchLBSpec]) (w wish, _ bool) {
			p := b.pools.Must(r, key)
			w.Refusal = p.Refusal
			for _, ip := range a.Spec.IPs() {
				w.Refusal = cmp.Or(w.Refusal, b.checkAddress(r, services, public, p.vpc, ip).At("spec.vip"))
				if holder, isHeld := external.Get(r, ip); isHeld && p.vpc == objects.DefaultVpc {
					taken := status.Refuse(objects.ReasonAddressInUse, "%v is an address of the %v", ip, holder)
					w.Refusal = cmp.Or(w.Refusal, taken.At("spec.vip"))
				}
			}
			if w.IsRefused() {
				return w, true
			}
			w.IPs = a.Spec.IPs()
			held := b.all.Must(r, key).held
			isHeld := held.Vpc == p.vpc && held.IPs == objects.JoinAddrs(w.IPs)
			for _, port := range a.Spec.OwnPorts() {
				for _, ip := range w.IPs {
					s := Slot{Vpc: p.vpc, Entry: admit.Entry{Protocol: port.Protocol, At: netip.AddrPortFrom(ip, port.Port)}}
					w.slots = append(w.slots, s)
					claims.Emit(r, s, network.NameClaim{IsNew: !isHeld || !held.HasPort(port), Seniority: a.Seniority})
				}
			}
			return w, true
		})
	derive.Each(b.grants, "Service's held ports", func(r *derive.Run, key objects.Key, g admit.Grant) {
		for _, entry := range g.AtVips {
			claims.Emit(r, Slot{Vpc: g.VipsVpc, Entry: entry}, network.NameClaim{Seniority: status.Seniority{Key: key}})
		}
	})
	b.Holders = derive.Merge(claims, FirstClaim)
	return derive.Map(wishes, "balancer without a rival", func(r *derive.Run, key objects.Key, w wish) (nat.Frontend, bool) {
		for _, s := range w.slots {
			if winner := b.Holders.Must(r, s); winner != key {
				return nat.Frontend{Refusal: s.RefuseFor(winner)}, true
			}
		}
		return w.Frontend, true
	})
}

// findExternalAddresses returns those that Services have. No tenant's gets one that a rule has already.
func (b *Backends) findExternalAddresses() *derive.Table[netip.Addr, objects.Key] {
	held := derive.NewCollector[netip.Addr, objects.Key](b.engine, "Service's external address")
	derive.Each(b.allGrants, "Service's external address", func(r *derive.Run, key objects.Key, g admit.Grant) {
		for _, entry := range g.Held {
			held.Emit(r, entry.At.Addr(), key)
		}
	})
	return derive.Merge(held, func(_ netip.Addr, keys []objects.Key) (objects.Key, error) { return keys[0], nil })
}

// checkAddress refuses one that is, or could become, something else's.
func (b *Backends) checkAddress(r *derive.Run, services serviceIndex, public *derive.Table[netip.Addr, struct{}], vpc string, ip netip.Addr,
) status.Refusal {
	inUse := func(format string, args ...any) status.Refusal {
		return status.Refuse(objects.ReasonAddressInUse, format, args...)
	}
	if use, isInside := b.Subnets.Networks.Find(r, vpc, ip); isInside {
		if use.Owner.Kind != objects.KindSubnet {
			return inUse("%v belongs to the %v", ip, use.Owner)
		}
		vip, exists := b.Addresses.Vips.At(r, use.Owner.Name, ip)
		if !exists || vip.Spec.Type != objects.ForBalancer {
			return status.Refuse(objects.ReasonVipNotFound, "%v is in the %v, and so needs a Vip of the type %s", ip, use.Owner,
				objects.ForBalancer)
		}
		b.Addresses.Vips.Use(r, vip.Key)
	}
	if public.Has(r, ip) {
		return inUse("%v is a public address: use a RouterLBRule", ip)
	}
	if link, isOnLink := b.Subnets.Networks.LinkOf(r, vpc, ip); isOnLink {
		return inUse("%v is in the hosts' network %v", ip, link)
	}
	if vpc == objects.DefaultVpc && ipam.IsWithin(ip, b.ServiceCIDR) {
		return inUse("%v is in the range for Services", ip)
	}
	for key, s := range services[ip.Is4()].All(r, ip) {
		if s.Status.Vpc == vpc {
			return inUse("%v is the address of the %v", ip, key)
		}
	}
	return status.Refusal{}
}
