package nat

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// readWishes makes a rule of each Pod's annotation eip, or else of its snat.
func (t *Translations) readWishes(all *derive.Collector[objects.Key, rule]) ruleKind {
	owners := derive.NewCollector[netip.Addr, objects.Key](t.engine, "OvnEip of an address")
	derive.Each(t.addresses, "OvnEip of an address", func(r *derive.Run, key objects.Key, a publicAddress) {
		for _, ip := range a.IPs() {
			if key.Kind == objects.KindOvnEip {
				owners.Emit(r, ip, key)
			}
		}
	})
	byAddress := derive.Merge(owners, func(_ netip.Addr, keys []objects.Key) ([]objects.Key, error) { return keys, nil })
	wishes := t.Addresses.Ports.Wishes
	derive.Each(wishes, "Pod's public address", func(r *derive.Run, key objects.Key, wish address.Wish) {
		m, hasPort := t.Addresses.Ports.Members.Get(r, key)
		if !hasPort || wish.Floating+wish.Source == "" {
			return
		}
		u := rule{Seniority: wish.Seniority, pod: key, target: m}
		u.Type = objects.Floating
		if wish.Floating == "" {
			u.Type = objects.SourceOnly
		}
		u.Address, u.Refusal = t.addressFor(r, byAddress, key.Namespace, cmp.Or(wish.Floating, wish.Source))
		if !u.IsRefused() {
			u.Refusal = t.findEnds(r, &u, objects.Holding{})
		}
		u.given.Waits = u.wait.IsRefused()
		all.Emit(r, key, u)
	})
	return func(inForce *derive.Table[objects.Key, rule]) {
		derive.Each(wishes, "fault of a Pod's public address", func(r *derive.Run, key objects.Key, wish address.Wish) {
			u, isRule := inForce.Get(r, key)
			if !isRule {
				return
			}
			fault := cmp.Or(u.Refusal, u.wait)
			if !fault.IsRefused() {
				fault = t.checkWayOut(r, u)
			}
			annotation := objects.AnnotationFloating
			if wish.Floating == "" {
				annotation = objects.AnnotationSource
			}
			if fault.IsRefused() {
				r.Problem("%s", fault.At(annotation).Message)
			}
		})
	}
}

// addressFor returns the OvnEip that has an address, if an operator has opened that to a namespace.
func (t *Translations) addressFor(r *derive.Run, byAddress *derive.Table[netip.Addr, []objects.Key], namespace, text string,
) (objects.Key, status.Refusal) {
	ip, err := netip.ParseAddr(text)
	switch {
	case t.site.IsSplit():
		return objects.Key{}, notInZones
	case err != nil:
		return objects.Key{}, status.Refuse(objects.ReasonInvalid, "%.60q is not an IP address", text)
	}
	for _, key := range byAddress.OrZero(r, ip) {
		o, exists := t.ovnEips.Objects.Get(r, key)
		if t.Trusted.Has(r, namespace) || exists && slices.Contains(o.List(objects.AnnotationNamespaces), namespace) {
			return key, status.Refusal{}
		}
	}
	return objects.Key{}, status.Refuse(objects.ReasonNotAllowed, "it needs an OvnEip that has %v, and lists %s in the annotation %s",
		ip, namespace, objects.AnnotationNamespaces)
}
