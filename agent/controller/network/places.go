package network

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// placeBits is the step between the lengths of the networks under which Subnets are filed.
const placeBits = 4

// A place is a network of a Vpc whose length is a multiple of placeBits. Those that
// lie within it are filed under it, and with isOwn only those that are within no smaller place.
type place struct {
	vpc     string
	network netip.Prefix
	isOwn   bool
}

// places finds the few Subnets that one may overlap, however many its Vpc has.
type places struct {
	subnets *derive.Index[place, derive.Pair[place, string], struct{}]
}

// placesAround returns those that hold a network, the smallest first.
func placesAround(vpc string, network netip.Prefix) (around []place) {
	for bits := network.Bits() / placeBits * placeBits; bits >= 0; bits -= placeBits {
		around = append(around, place{vpc: vpc, network: netip.PrefixFrom(network.Addr(), bits).Masked()})
	}
	return around
}

func newPlaces(engine *derive.Engine, proposals *derive.Table[string, proposal]) places {
	filed := derive.NewSet[derive.Pair[place, string]](engine, "place of a Subnet")
	derive.Each(proposals, "place of a Subnet", func(r *derive.Run, name string, p proposal) {
		for _, layout := range []*objects.Layout{p.current, p.wanted} {
			if layout == nil {
				continue
			}
			for _, block := range layout.Blocks {
				around := placesAround(layout.Vpc, block.CIDR)
				own := around[0]
				own.isOwn = true
				for _, at := range append(around, own) {
					filed.Add(r, derive.Pair[place, string]{Left: at, Right: name})
				}
			}
		}
	})
	return places{subnets: derive.ByLeft(derive.Distinct(filed))}
}

// near returns, in order, all Subnets whose present or wanted networks overlap a layout's, and a few others.
func (p places) near(r *derive.Run, layout *objects.Layout) (names []string) {
	for _, block := range layout.Blocks {
		for i, at := range placesAround(layout.Vpc, block.CIDR) {
			at.isOwn = i > 0
			for _, filed := range p.subnets.Keys(r, at) {
				names = append(names, filed.Right)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
