package podset

import (
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/objects"
)

// Stored rows carry these, so they may never change.
func TestGroupsAndSetsKeepTheirNames(t *testing.T) {
	web := objects.Selector{MatchLabels: map[string]string{"app": "web"}}
	group := Group{Set: IDOf(objects.PodSet{Namespaces: objects.InNamespace("shop"), Pods: web}), Vpc: "red"}
	withPort := Group{Set: group.Set, Vpc: "red", Port: objects.NamedPort{Name: "http", Protocol: "TCP", Number: 8080}}
	low := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/9")}
	high := []netip.Prefix{netip.MustParsePrefix("10.128.0.0/9")}
	for want, got := range map[string]string{
		"kiln_pods_9c155063510d801abe3e7719":     group.Name(),
		"kiln_pods_9c155063510d801abe3e7719_far": group.farSet(),
		"kiln_pods_8c686137497983a1bde4f7f1":     withPort.Name(),
		"kiln_nodes_821797b1769d8d5d86a5bb7c":    NodeSetName(web),
		"kiln_names_7a640e56ca48812897aed406":    DomainSet("*.example.com"),
		"kiln_hosts_in_5aa37741457984bab44cbb94": blockName(objects.Rule{Networks: low, Excepted: high}),
		"kiln_hosts_in_0d3468953d538507a33588c9": blockName(objects.Rule{Networks: low}),
	} {
		if got != want {
			t.Errorf("got %s, not %s", got, want)
		}
	}
}

func TestABlockHasAHostUnlessItExceptsOneOfItsAddresses(t *testing.T) {
	block := ipBlock{
		networks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/9")}, excepted: []netip.Prefix{netip.MustParsePrefix("10.128.0.0/9")},
	}
	for addresses, want := range map[string]bool{"10.0.0.1 100.64.0.2": true, "10.0.0.1 10.128.0.1": false, "100.64.0.2": false} {
		var ips []netip.Addr
		for _, text := range strings.Fields(addresses) {
			ips = append(ips, netip.MustParseAddr(text))
		}
		if block.has(ips) != want {
			t.Errorf("for a host with %s, it is not %v", addresses, want)
		}
	}
}
