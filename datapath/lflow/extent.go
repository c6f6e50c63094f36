package lflow

import (
	"net/netip"
	"slices"
	"strings"

	of "kiln/datapath/openflow"
)

// An Extent is what a match's own text shows of the packets that it takes. Its methods answer false when in doubt.
type Extent struct {
	// bounds take at least those packets, and if isExact no others.
	bounds  []of.Match
	isExact bool
}

// ExtentOf knows nothing of a match that depends on sets or on a chassis, or that is very large.
func ExtentOf(m Match) Extent {
	const mostBounds = 256
	unknown := Extent{bounds: []of.Match{nil}}
	if len(Sets(m)) > 0 || strings.Contains(m.String(), "is_chassis_resident") {
		return unknown
	}
	products, _, err := Compile(nil, m, Restricts, tinySets{})
	if err != nil || len(products) > mostBounds {
		return unknown
	}
	e := Extent{isExact: true}
	for _, p := range products {
		bounds, isExact := multiplyOut(p, mostBounds/len(products))
		e.bounds = append(e.bounds, bounds...)
		e.isExact = e.isExact && isExact
	}
	return e
}

// multiplyOut leaves out the clauses that would make too many matches.
func multiplyOut(p Product, most int) (bounds []of.Match, isExact bool) {
	bounds = []of.Match{p.Base}
	isExact = true
	for _, clause := range p.Clauses {
		if len(bounds)*len(clause) > most {
			isExact = false
			continue
		}
		var narrower []of.Match
		for _, bound := range bounds {
			for _, alternative := range clause {
				if both, ok := bound.And(alternative); ok {
					narrower = append(narrower, both)
				}
			}
		}
		bounds = narrower
	}
	return bounds, isExact
}

// IsEmpty reports whether no packet meets the match.
func (e Extent) IsEmpty() bool { return len(e.bounds) == 0 }

// IsWithin reports whether another match takes all the packets of this.
func (e Extent) IsWithin(other Extent) bool { return other.isExact && e.impliesAny(other.bounds) }

// LeadsInto reports whether all the packets are for the networks.
func (e Extent) LeadsInto(networks []netip.Prefix) bool {
	var matches []of.Match
	for _, network := range networks {
		matches = append(matches, ExtentOf(FamilyOf(network.Addr()).Dst().In(network)).bounds...)
	}
	return e.impliesAny(matches)
}

// StaysWithinOne reports whether each packet has both its ends in the same of the networks.
func (e Extent) StaysWithinOne(networks []netip.Prefix) bool {
	var matches []of.Match
	for _, network := range networks {
		family := FamilyOf(network.Addr())
		matches = append(matches, ExtentOf(And(family.Src().In(network), family.Dst().In(network))).bounds...)
	}
	return e.impliesAny(matches)
}

func (e Extent) impliesAny(matches []of.Match) bool {
	return !slices.ContainsFunc(e.bounds, func(bound of.Match) bool { return !slices.ContainsFunc(matches, bound.Implies) })
}
