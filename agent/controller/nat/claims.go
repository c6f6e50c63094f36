package nat

import (
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/egress"
	"kiln/agent/controller/network"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A slot is what two rules cannot both have. Each kind of slot sets only some fields.
type slot struct {
	as       objects.TranslationType
	outer    netip.AddrPort
	protocol objects.Protocol
	at       egress.UplinkKey
	inner    netip.Prefix
}

// A claim is a rule's on a slot. Those of one party can share it.
type claim struct {
	rank  network.NameClaim
	party string
}

// A demand is the slots that a rule needs.
type demand struct {
	slots []slot
	party string
	// isHeld means that the rule has them already.
	isHeld bool
	// words say what the rule does that has one of them.
	words func(slot) string
}

func (u rule) demands() []demand { return []demand{routerClaims(u), outerClaims(u), innerClaims(u)} }

// contest refuses each rule that needs a slot of another's demand that counts. One that has it keeps it, and otherwise the older wins.
func (t *Translations) contest(rules *derive.Table[objects.Key, rule], counts func(demand) bool,
) (*derive.Table[objects.Key, rule], *derive.Table[slot, claim]) {
	claims := derive.NewCollector[slot, claim](t.engine, "claim of a rule")
	derive.Each(rules, "claim of a rule", func(r *derive.Run, _ objects.Key, u rule) {
		for _, d := range u.demands() {
			for _, s := range d.slots {
				if counts(d) && !u.IsRefused() {
					claims.Emit(r, s, claim{network.NameClaim{IsNew: !d.isHeld, Seniority: u.Seniority}, d.party})
				}
			}
		}
	})
	winners := derive.Merge(claims, func(_ slot, all []claim) (claim, error) {
		return slices.MinFunc(all, func(a, b claim) int { return a.rank.Compare(b.rank) }), nil
	})
	return derive.Map(rules, "rule without a rival", func(r *derive.Run, key objects.Key, u rule) (rule, bool) {
		for _, d := range u.demands() {
			for _, s := range d.slots {
				winner, isTaken := winners.Get(r, s)
				if isTaken && !u.IsRefused() && winner.rank.Key != key && (d.party == "" || d.party != winner.party) {
					u.Refusal = status.Refuse(objects.ReasonConflict, "the %v %s already", winner.rank.Key, d.words(s))
				}
			}
		}
		return u, true
	}), winners
}

// routerClaims keeps an address on one router.
func routerClaims(u rule) demand {
	d := demand{party: u.at.Router, isHeld: u.hasOuter}
	d.words = func(s slot) string { return fmt.Sprintf("has %v in another Vpc", s.outer.Addr()) }
	for _, ip := range u.given.Outer {
		d.slots = append(d.slots, slot{outer: netip.AddrPortFrom(ip, 0), at: egress.UplinkKey{Subnet: u.at.Subnet}})
	}
	return d
}

// outerClaims leads an address, and each of its ports, to one place.
func outerClaims(u rule) demand {
	d := demand{isHeld: u.hasOuter, words: func(s slot) string { return fmt.Sprintf("takes %v", s.outer.Addr()) }}
	switch u.Type {
	case objects.SourceOnly:
		return d
	case objects.PortForward, objects.Balanced:
		d.words = func(s slot) string { return fmt.Sprintf("forwards %s %v", s.protocol.Lower(), s.outer) }
	}
	if u.IsShared {
		d.party = "share"
	}
	for _, ip := range u.given.Outer {
		if u.Type != objects.Balanced {
			d.slots = append(d.slots, u.outerSlot(ip))
		}
		for _, p := range u.ports {
			d.slots = append(d.slots, slot{as: objects.PortForward, outer: netip.AddrPortFrom(ip, p.Port), protocol: p.Protocol, at: u.at})
		}
	}
	return d
}

func (u rule) outerSlot(ip netip.Addr) slot {
	return slot{as: u.Type, outer: netip.AddrPortFrom(ip, u.OuterPort), protocol: u.Protocol, at: u.at}
}

// innerClaims gives a sender one address on each physical network.
func innerClaims(u rule) demand {
	d := demand{isHeld: u.hasBoth, words: func(s slot) string { return fmt.Sprintf("translates %v", s.inner) }}
	if u.Type == objects.PortForward {
		return d
	}
	for _, network := range u.given.Inner {
		d.slots = append(d.slots, slot{as: u.Type, at: u.at, inner: network})
	}
	return d
}
