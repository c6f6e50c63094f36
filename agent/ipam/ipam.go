// Package ipam says which addresses a network can give out. The engine's
// allocate operator hands them out, and remembers only those in use, so a /64
// costs no more than a /24.
package ipam

import (
	"math/big"
	"net/netip"
	"slices"
	"sort"

	"go4.org/netipx"
)

// Space is the addresses of one IP family in one network. It is a derive.Space.
type Space struct {
	hosts   netipx.IPRange
	gateway netip.Addr
	// open holds the hosts that are given out unasked, in order.
	open     []netipx.IPRange
	takesAny bool
}

// NewSpace returns the space of hosts without the gateway. The excluded ones
// are given only to those who ask for them.
func NewSpace(hosts netipx.IPRange, gateway netip.Addr, excluded []netipx.IPRange) Space {
	var builder netipx.IPSetBuilder
	builder.AddRange(hosts)
	builder.Remove(gateway)
	for _, r := range excluded {
		builder.RemoveRange(r)
	}
	open, _ := builder.IPSet() // it leaves out invalid ranges, and is good all the same
	return Space{hosts: hosts, gateway: gateway, open: open.Ranges()}
}

// Within returns the space that gives out only addresses in the ranges.
func (s Space) Within(ranges []netipx.IPRange) Space {
	var builder, limits netipx.IPSetBuilder
	for _, r := range s.open {
		builder.AddRange(r)
	}
	for _, r := range ranges {
		limits.AddRange(r)
	}
	limit, _ := limits.IPSet()
	builder.Intersect(limit)
	open, _ := builder.IPSet()
	s.open = open.Ranges()
	return s
}

// Without returns the space that gives out no address in the ranges unasked.
func (s Space) Without(ranges []netipx.IPRange) Space {
	var builder netipx.IPSetBuilder
	builder.AddRange(s.hosts)
	for _, r := range ranges {
		builder.RemoveRange(r)
	}
	rest, _ := builder.IPSet()
	return s.Within(rest.Ranges())
}

// TakingAny returns the space in which any address at all may be asked for.
func (s Space) TakingAny() Space {
	s.takesAny = true
	return s
}

// Contains reports whether an interface may have the address.
func (s Space) Contains(addr netip.Addr) bool {
	return s.takesAny && addr.IsValid() || s.hosts.Contains(addr) && addr != s.gateway
}

// IsOpen reports whether the address is one that is given out unasked.
func (s Space) IsOpen(addr netip.Addr) bool {
	return slices.ContainsFunc(s.open, func(r netipx.IPRange) bool { return r.Contains(addr) })
}

// Next returns the least open address above after.
func (s Space) Next(after netip.Addr) (netip.Addr, bool) {
	switch at := sort.Search(len(s.open), func(i int) bool { return after.Less(s.open[i].To()) }); {
	case at == len(s.open):
		return netip.Addr{}, false
	case after.Less(s.open[at].From()):
		return s.open[at].From(), true
	}
	return after.Next(), true
}

// Size returns the number of open addresses.
func (s Space) Size() *big.Int {
	size := big.NewInt(int64(len(s.open)))
	for _, r := range s.open {
		size.Add(size, new(big.Int).SetBytes(r.To().AsSlice())).Sub(size, new(big.Int).SetBytes(r.From().AsSlice()))
	}
	return size
}
