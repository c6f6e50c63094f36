package inpod

import (
	"net/netip"
	"testing"
)

func TestNetworksAreTheClustersOwnOrFreeOnes(t *testing.T) {
	for _, c := range []struct{ clusterCIDR, blocks, services, node, pods, join string }{
		{services: "10.96.0.0/12", node: "192.0.2.1", pods: "10.16.0.0/16", join: "100.64.0.0/16"},
		{clusterCIDR: "10.244.0.0/14", blocks: "10.244.1.0/24", services: "10.96.0.0/12", node: "192.0.2.1",
			pods: "10.244.0.0/14", join: "100.64.0.0/16"},
		{blocks: "10.42.3.0/24", services: "10.43.0.0/16", node: "192.0.2.1", pods: "10.42.0.0/16", join: "100.64.0.0/16"},
		{blocks: "10.42.3.0/24", services: "10.42.128.0/17", node: "10.16.0.1", pods: "10.17.0.0/16", join: "100.64.0.0/16"},
		{services: "10.0.0.0/8", node: "100.64.3.1", pods: "172.20.0.0/16", join: "100.65.0.0/16"},
		{clusterCIDR: "100.64.0.0/10", services: "10.96.0.0/12", node: "192.0.2.1", pods: "100.64.0.0/10", join: "172.20.0.0/16"},
		{services: "fd00:96::/112,10.96.0.0/12", node: "192.0.2.1",
			pods: "10.16.0.0/16,fd00:10:16::/64", join: "100.64.0.0/16,fd00:100:64::/64"},
		{services: "fd00:96::/112", node: "2001:db8::1", pods: "fd00:10:16::/64", join: "fd00:100:64::/64"},
	} {
		s := survey{
			clusterCIDR: prefixesIn(c.clusterCIDR), nodeBlocks: prefixesIn(c.blocks), services: prefixesIn(c.services),
			nodes: []netip.Addr{netip.MustParseAddr(c.node)},
		}
		pods, podsErr := s.podNetworks()
		join, joinErr := s.joinNetworks(pods)
		if podsErr != nil || joinErr != nil || joinPrefixes(pods) != c.pods || joinPrefixes(join) != c.join {
			t.Errorf("%+v: %v and %v; %v, %v", c, pods, join, podsErr, joinErr)
		}
	}
	if pods, err := (survey{services: prefixesIn("0.0.0.0/0")}).podNetworks(); err == nil {
		t.Errorf("with nothing free, the Pods get %v", pods)
	}
}

func TestASpoiltRecordOfNetworksIsNotBelieved(t *testing.T) {
	for text, isGood := range map[string]bool{
		"10.16.0.0/16": true, "10.16.0.0/16,fd00:10:16::/64": true, "": false, "junk": false, "10.16.0.0/16,junk": false,
	} {
		if isWellFormed(text) != isGood {
			t.Errorf("%q: expected %v", text, isGood)
		}
	}
}
