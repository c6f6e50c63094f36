package zone

import (
	"fmt"
	"net/netip"
	"strconv"
	"testing"

	"kiln/agent/objects"
)

func TestABlockHasFrom16To256AddressesButNoMoreThanItsSubnet(t *testing.T) {
	for network, want := range map[string]int{"10.0.0.0/8": 24, "10.0.0.0/16": 26, "10.0.0.0/24": 28, "10.0.0.0/29": 29, "fd00::/64": 120} {
		got := BlockBits(netip.MustParsePrefix(network))
		if got != want {
			t.Errorf("the blocks of %s are /%d, not /%d", network, got, want)
		}
	}
}

func TestNodesKeepTheirBlocksAndGetMoreWhileThereAreAny(t *testing.T) {
	// It has four blocks.
	network := objects.Block{CIDR: netip.MustParsePrefix("10.0.0.0/26"), Gateway: netip.MustParseAddr("10.0.0.1")}
	third := map[string][]netip.Prefix{"blue": {netip.MustParsePrefix("10.0.0.32/28")}}
	one := blockRequest{wanted: map[string]int{"blue": 1}}
	for name, c := range map[string]struct {
		bidders []blockRequest
		want    string
	}{
		"unasked, until half is gone": {bidders: make([]blockRequest, 3), want: "map[0:[10.0.0.0/28] 1:[10.0.0.16/28]]"},
		"asked, until all is gone": {
			bidders: []blockRequest{one, one, one, one, one},
			want:    "map[0:[10.0.0.0/28] 1:[10.0.0.16/28] 2:[10.0.0.32/28] 3:[10.0.0.48/28]]",
		},
		"one more at a time": {
			bidders: []blockRequest{{held: third, wanted: map[string]int{"blue": 3}}}, want: "map[0:[10.0.0.32/28 10.0.0.0/28]]",
		},
		"back after a restore":   {bidders: []blockRequest{{former: third}}, want: "map[0:[10.0.0.32/28]]"},
		"not back from a holder": {bidders: []blockRequest{{former: third}, {held: third}}, want: "map[0:[10.0.0.0/28] 1:[10.0.0.32/28]]"},
	} {
		for i := range c.bidders {
			c.bidders[i].Key = objects.KindNode.Named(strconv.Itoa(i))
		}
		got := map[string][]netip.Prefix{}
		divide("blue", network, nil, c.bidders, func(node string, part netip.Prefix) { got[node] = append(got[node], part) })
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, not %s", name, got, c.want)
		}
	}
}
