package nat

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/egress"
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A backend is where one rule forwards a port.
type backend struct {
	owner objects.Key
	vpc   string
	at    netip.AddrPort
}

func (t *Translations) declareRows(rules *derive.Table[objects.Key, rule]) {
	targets := derive.NewSet[slot](t.engine, "target of a forwarded port")
	derive.Each(rules, "target of a forwarded port", func(r *derive.Run, _ objects.Key, u rule) {
		for _, inner := range slices.Concat(u.given.Inner, singles(u.backends)) {
			if (u.Type == objects.PortForward || u.Type == objects.Balanced) && !u.IsRefused() {
				targets.Add(r, slot{at: egress.UplinkKey{Router: u.at.Router}, inner: inner})
			}
		}
	})
	forwardedTo := derive.Distinct(targets)
	backends := derive.NewCollector[slot, backend](t.engine, "backend of a forwarded port")
	derive.Each(rules, "rule's rows", func(r *derive.Run, key objects.Key, u rule) {
		if u.IsRefused() || u.given.Waits {
			return
		}
		for i, inner := range u.given.Inner {
			outer := u.given.Outer[i]
			switch u.Type {
			case objects.SourceOnly:
				t.North.Routers.AddSNAT(r, key, u.at.Router, inner, u.given.Outer)
			case objects.Floating:
				t.North.Routers.AddFloating(r, key, u.at.Router, inner.Addr(), outer, t.distributionOf(r, u, forwardedTo))
			case objects.PortForward:
				backends.Emit(r, u.outerSlot(outer), backend{key, u.given.Vpc, netip.AddrPortFrom(inner.Addr(), u.InnerPort)})
			}
		}
	})
	forwarded := derive.Merge(backends, func(_ slot, list []backend) ([]backend, error) { return list, nil })
	// The Vpc's switches translate too, or a backend would answer its neighbour directly, from the wrong address.
	derive.Each(forwarded, "forwarded port", func(r *derive.Run, s slot, list []backend) {
		var texts []string
		for _, b := range list {
			texts = append(texts, b.at.String())
		}
		slices.Sort(texts)
		name := fmt.Sprintf("%s+%s+%v", s.at.Router, s.protocol.Lower(), s.outer)
		vips := map[string]string{s.outer.String(): strings.Join(slices.Compact(texts), ",")}
		t.North.Balancers.Add(r, list[0].owner, owned.PublicGroupOf(list[0].vpc), name, s.protocol.Lower(), vips, nil)
		t.North.Balancers.AddToRouter(r, s.at.Router, name)
	})
}

// distributionOf leaves a floating address with the router's gateway, unless the target's own host can have it.
func (t *Translations) distributionOf(r *derive.Run, u rule, forwardedTo *derive.Table[slot, struct{}]) owned.Distribution {
	if !u.IsDistributed {
		return owned.Distribution{}
	}
	a := t.addresses.Must(r, u.Address)
	isShared := slices.ContainsFunc(translationTypes, func(as objects.TranslationType) bool {
		return as != objects.Floating && t.users.Count(r, addressUse{u.Address, as}) > 0
	})
	// The router sends a backend's answers to the gateway, whichever way the question came.
	isBackend := func(inner netip.Prefix) bool {
		return forwardedTo.Has(r, slot{at: egress.UplinkKey{Router: u.at.Router}, inner: inner})
	}
	var why string
	switch {
	case u.IPName == "":
		why = "it has no ipName"
	case a.use == objects.ForRouter || isShared:
		why = "it shares its address"
	case slices.ContainsFunc(u.given.Inner, isBackend):
		why = "a forwarded port leads to its Pod too"
	case !t.Hosts.ByName.OrZero(r, u.target.Node).Reaches(t.uplinks.Must(r, u.at).Network):
		why = "the Node " + u.target.Node + " is not on the physical network"
	default:
		return owned.Distribution{Port: u.target.Port, MAC: a.MAC}
	}
	r.NoticeWith(u.Key.String(), "it is centralized, as %s", why)
	return owned.Distribution{}
}

// declareNATOutgoing gives the address of a Vpc's own port to its Subnets with natOutgoing, unless a rule gives them another.
func (t *Translations) declareNATOutgoing(ofVpcs *derive.Table[egress.UplinkKey, egress.Uplink], translated *derive.Table[slot, claim]) {
	derive.Each(ofVpcs, "natOutgoing", func(r *derive.Run, at egress.UplinkKey, u egress.Uplink) {
		if u.IsRefused() || u.Vpc == objects.DefaultVpc {
			return
		}
		for name, l := range t.Subnets.InVpc.All(r, u.Vpc) {
			if !t.Subnets.Specs.OrZero(r, name).NATOutgoing || !l.IsRouted() {
				continue
			}
			for _, network := range l.Networks() {
				if !translated.Has(r, slot{as: objects.SourceOnly, at: at, inner: network}) {
					t.North.Routers.AddSNAT(r, objects.KindSubnet.Named(name), u.Vpc, network, u.Port.IPs())
				}
			}
		}
	})
}
