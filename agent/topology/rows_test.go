package topology_test

import (
	"strings"
	"testing"

	"kiln/agent/topology"
)

func TestAGraphHasTranslationsAndParents(t *testing.T) {
	balancers := []topology.Balancer{{Name: "web", Protocol: "tcp", VIPs: []topology.VIP{{Address: "10.0.0.9:80"}}}}
	network := topology.Topology{
		Routers: []topology.Router{{Name: "r", NAT: []topology.NAT{{Type: "snat", ExternalIP: "192.0.2.1", LogicalIP: "10.0.0.0/24"}}}},
		Switches: []topology.Switch{
			{Name: "s", Balancers: balancers, Ports: []topology.Port{{Name: "shared", Type: "virtual", Parents: []string{"a"}}}},
		},
	}
	var graph strings.Builder
	network.WriteDOT(&graph)
	for _, want := range []string{
		`label="nat snat 192.0.2.1 for 10.0.0.0/24"`, `"router r" -- "note 0 of router r"`,
		`label="load balancer web tcp 10.0.0.9:80 to none"`, `"port shared" -- "port a" [style=dashed]`,
	} {
		if !strings.Contains(graph.String(), want) {
			t.Errorf("the graph lacks %s:\n%s", want, &graph)
		}
	}
}
