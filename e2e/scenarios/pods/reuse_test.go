package pods

import (
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestNeighboursFollowAnAddressToItsNextPod(t *testing.T) {
	l := lab.New(t)
	hosts := l.Cluster(fixture.DualStack(""), "a", "b")
	const address = `"ovn.kubernetes.io/ip_address": "10.16.0.50,fd00:16::50"`
	client, first := hosts[0].Pod("ns/client", "", ""), hosts[1].Pod("ns/first", "", address)
	// Only an announcement can then mend an entry.
	client.IP("ntable change name arp_cache dev eth0 base_reachable 3600000")
	client.IP("ntable change name ndisc_cache dev eth0 base_reachable 3600000")
	client.Reaches(first)
	hosts[1].Detach(first)
	next := hosts[1].Pod("ns/next", "", address)
	mac, _, _ := strings.Cut(next.Station(), " ")
	for _, ip := range next.IPs() {
		fixture.AwaitText(l, func() string { return client.IP("neighbour show " + ip.String()) }, mac)
	}
	client.Reaches(next)
}
