package node

import (
	"math/rand/v2"
	"testing"

	"kiln/agent/node/flows"
	"kiln/ovsdb/vswitch"
)

func TestATenantsLimitsAddUpToItsShare(t *testing.T) {
	const size = 262144
	random := rand.New(rand.NewPCG(1, 2))
	for _, ports := range []int{1, 2, 5, 110} {
		var zones []uint16
		for i := range ports {
			zones = append(zones, uint16(i))
		}
		present := map[uint16]vswitch.ZoneUse{}
		for range 3 {
			present[0] = vswitch.ZoneUse{Count: divide(size, zones, present, 0)[0]}
		}
		if present[0].Count < size*flows.PortShare/100*3/4 {
			t.Errorf("a busy port among %d has only %d connections after three counts", ports, present[0].Count)
		}
		for range 100 {
			var sum uint32
			for zone, limit := range divide(size, zones, present, 0) {
				sum += limit
				present[zone] = vswitch.ZoneUse{Count: []uint32{0, limit / 2, limit, limit}[random.IntN(4)]}
				if int(limit) < size*reserveShare/100/ports {
					t.Fatalf("a port among %d is left with %d", ports, limit)
				}
			}
			if sum > size*(poolShare+reserveShare)/100 {
				t.Fatalf("%d ports may have %d together", ports, sum)
			}
		}
	}
}
