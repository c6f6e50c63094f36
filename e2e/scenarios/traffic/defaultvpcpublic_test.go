package traffic

import (
	"strings"
	"testing"

	"kiln/e2e/fixture"
)

func TestPublicAddressesInTheDefaultVpc(t *testing.T) {
	s := newPublicSite(t, "")
	near := fixture.NeighborOf(s.lab, "near", 100)
	address := func(name, spec string) string {
		return strings.Replace(fixture.Object("OvnEip", name, spec), "}, spec:", ", annotations: {kiln/namespaces: ns}}, spec:", 1)
	}
	s.publish(fixture.Object("Vpc", "ovn-cluster", "enableExternal: true"), address("one", "v4Ip: 172.20.0.50"),
		address("two", "v4Ip: 172.20.0.51"),
		fixture.Object("OvnDnatRule", "plain", `ovnEip: two, ipName: plain.ns, externalPort: "8080", internalPort: "80"`))
	a := s.hosts[0]
	floating := a.Pod("ns/floating", "", `"ovn.kubernetes.io/eip": "172.20.0.50"`)
	hidden, plain := a.Pod("ns/hidden", "", `"ovn.kubernetes.io/snat": "172.20.0.51"`), a.Pod("ns/plain", "", "")
	floating.Serve(80)
	plain.Serve(80)
	s.outside.Hears("tcp 172.20.0.50:80", "floating sees 172.20.0.1")
	s.outside.Hears("tcp 172.20.0.51:8080", "plain sees 172.20.0.1")
	floating.Hears(farAway, "outside sees 172.20.0.50")
	hidden.Hears(farAway, "outside sees 172.20.0.51")

	t.Log("all else goes as before, and nothing comes in untranslated")
	plain.Hears(fixture.Far, near.Name+" sees "+a.Address)
	a.Itself().Reaches(floating)
	plain.Reaches(floating)
	s.outside.IP("route add 10.16.0.0/16 via 172.20.0.51")
	if target := plain.IPs()[0].String(); s.outside.Delivers("", plain, target) || !hidden.Delivers("", plain, target) {
		t.Error("the physical network reaches a Pod by its own address, or a neighbour does not")
	}
	fixture.AwaitHealth(s.lab, a)
}
