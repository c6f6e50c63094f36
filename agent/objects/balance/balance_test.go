package balance_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
)

func describe(spec objects.ServiceSpec, admitted string, backends ...feed.Backend) balance.Port {
	spec.Ports = []objects.ServicePort{{Port: 80, NodePort: 30000}}
	verdict := admit.Verdict{Entries: admit.ParseEntries(admitted)}
	clusterIPs := []netip.Addr{netip.MustParseAddr("10.96.0.1")}
	return balance.Describe(&objects.Service{Spec: spec}, clusterIPs, verdict, func(string) []feed.Backend { return backends })[0]
}

func TestAPortHasOnlyTheAddressesThatWereAdmitted(t *testing.T) {
	spec := objects.ServiceSpec{ExternalIPs: []string{"203.0.113.1", "203.0.113.2", "2001:db8::1"}}
	port := describe(spec, "30000/TCP,203.0.113.2:80/TCP,[2001:db8::1]:80/TCP")
	if port.Cluster.String() != "10.96.0.1:80" || port.NodePort != 30000 || fmt.Sprint(port.Open) != "[203.0.113.2:80]" {
		t.Errorf("the port is %+v", port)
	}
	if describe(spec, "").HasOuterAddresses() {
		t.Error("it has addresses that were refused")
	}
}

func TestAClientGetsTheNearestBackendsThatAreReady(t *testing.T) {
	backends := []feed.Backend{
		{Address: netip.MustParseAddrPort("10.0.0.2:80"), Node: "b", Zone: "west"},
		{Address: netip.MustParseAddrPort("10.0.0.1:80"), Node: "a", Zone: "east"},
		{Address: netip.MustParseAddrPort("10.0.0.3:80"), Node: "c", Zone: "east", Terminating: true},
		{Address: netip.MustParseAddrPort("[fd00::1]:80"), Node: "a", Zone: "east"},
	}
	const allReady = "[10.0.0.1:80 10.0.0.2:80]"
	for _, c := range []struct{ distribution, policy, node, zone, want string }{
		{node: "a", zone: "east", want: allReady},
		{distribution: "PreferSameZone", node: "d", zone: "east", want: "[10.0.0.1:80]"},
		{distribution: "PreferSameZone", node: "d", zone: "north", want: allReady},
		{distribution: "PreferSameNode", node: "b", zone: "east", want: "[10.0.0.2:80]"},
		{distribution: "PreferSameNode", node: "c", zone: "east", want: "[10.0.0.1:80]"},
		{policy: "Local", node: "c", want: "[10.0.0.3:80]"},
		{policy: "Local", node: "d", want: "[]"},
	} {
		port := describe(objects.ServiceSpec{TrafficDistribution: c.distribution, InternalTrafficPolicy: c.policy}, "", backends...)
		got := balance.Addresses(port.Inside(balance.Site{Node: c.node, Zone: c.zone}))
		if fmt.Sprint(got) != c.want {
			t.Errorf("%+v gets %v", c, got)
		}
	}
}

func TestAHostPortGoesToAServiceOrElseToTheOldestPod(t *testing.T) {
	problems := derivetest.Problems{}
	e := derive.New(problems)
	pods := derive.NewInput[objects.Key, balance.Publisher](e, "Pod")
	nodes := derive.NewInput[string, *objects.Node](e, "Node")
	verdicts := derive.NewInput[objects.Key, admit.Verdict](e, "verdict")
	ports := balance.HostPorts(e, pods.Table, nodes.Table, verdicts.Table)
	nodes.Set("a", &objects.Node{Meta: objects.Meta{Annotations: map[string]string{objects.AnnotationAddresses: "192.0.2.1"}}})
	for name, created := range map[string]int64{"old": 1, "new": 2} {
		pods.Set(objects.Key{Kind: objects.KindPod, Namespace: "ns", Name: name}, balance.Publisher{
			Node: "a", Created: time.Unix(created, 0), IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(created)})},
			Ports: []objects.HostPort{{Protocol: "TCP", HostPort: 8080, ContainerPort: 80}},
		})
	}
	e.Settle(time.Now())
	got, _ := ports.Peek(admit.Entry{Protocol: "TCP", At: netip.MustParseAddrPort("192.0.2.1:8080")})
	if got.To.String() != "10.0.0.1:80" || problems.String() != `Pod "ns/new": its hostPort 8080 is left out, as an older Pod has it` {
		t.Errorf("it leads to %v, and the problems are: %v", got.To, problems)
	}
	verdicts.Set(objects.KindService.Named("web"), admit.Verdict{Entries: admit.ParseEntries("8080/TCP")})
	e.Settle(time.Now())
	if ports.Len() > 0 || problems[`Pod "ns/old": its hostPort 8080 is left out, as a Service has it`] != 1 {
		t.Errorf("%d hostPorts are left, and the problems are: %v", ports.Len(), problems)
	}
}
