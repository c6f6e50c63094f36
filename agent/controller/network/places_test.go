package network

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// neighborsOf returns what places finds for each of some Subnets, and the work that this took.
func neighborsOf(networks []netip.Prefix) (*derive.Table[string, []string], uint64) {
	e := derive.New(rows.Quiet{})
	proposals := derive.NewInput[string, proposal](e, "proposal")
	p := newPlaces(e, proposals.Table)
	near := derive.Map(proposals.Table, "near", func(r *derive.Run, _ string, own proposal) ([]string, bool) {
		return p.near(r, own.wanted), true
	})
	for i, network := range networks {
		proposals.Set(fmt.Sprint(i), proposal{wanted: &objects.Layout{Blocks: []objects.Block{{CIDR: network}}}})
	}
	e.Settle(time.Now())
	return near, e.Steps()
}

func TestPlacesFindEveryOverlap(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	var networks []netip.Prefix
	for range 300 {
		ip := netip.AddrFrom4([4]byte{10, byte(r.IntN(3)), byte(r.IntN(40)), byte(r.IntN(256))})
		networks = append(networks, netip.PrefixFrom(ip, 13+r.IntN(18)).Masked())
	}
	near, _ := neighborsOf(networks)
	for i, a := range networks {
		found, _ := near.Peek(fmt.Sprint(i))
		for j, b := range networks {
			if a.Overlaps(b) && !slices.Contains(found, fmt.Sprint(j)) {
				t.Fatalf("%v is not found near %v", b, a)
			}
		}
	}
}

func TestNewSubnetsCostAsMuchAsTheyAreMany(t *testing.T) {
	stepsFor := func(count int) uint64 {
		var networks []netip.Prefix
		for i := range count {
			networks = append(networks, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 0}), 24))
		}
		_, steps := neighborsOf(networks)
		return steps
	}
	if few, many := stepsFor(200), stepsFor(2000); many > 10*few {
		t.Errorf("200 Subnets take %d steps, and 2,000 take %d", few, many)
	}
}
