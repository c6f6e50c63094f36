package pods

import (
	"fmt"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestOldPodsKeepTheirMaskAndReachNewOnes(t *testing.T) {
	fixture.InBothModes(t, checkOldPodsWithNewOnes)
}

func checkOldPodsWithNewOnes(t *testing.T, l *lab.Lab) {
	subnet := func(name, spec string) string {
		return fixture.Object("Subnet", name, fmt.Sprintf("namespaces: [%s], %s", name, spec))
	}
	common := fixture.DualStack("") + fixture.Object("Service", "grows/web",
		"clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]")
	before := subnet("grows", `cidrBlock: "10.1.0.0/30,fd01::/126"`) + subnet("shrinks", `cidrBlock: "10.2.0.0/23,fd02::/63"`)
	hosts := l.Cluster(common+before, "a", "b")
	a, b := hosts[0], hosts[1]
	fixture.OutsideOf(l)
	fixture.AwaitText(l, func() string { return a.Kiln("get subnet grows -o yaml") }, "inForce")
	narrow, wide := a.Pod("grows/narrow", "", ""), a.Pod("shrinks/wide", "", "")

	const private = `cidrBlock: "10.1.0.0/24,fd01::/120", private: true, natOutgoing: true`
	common += subnet("shrinks", `cidrBlock: "10.2.0.0/24,fd02::/64"`)
	fixture.Publish(hosts, common+subnet("grows", private))
	a.AwaitOutput("get subnet shrinks -o yaml", "formerNetworks")
	common += subnet("freed", `cidrBlock: "10.2.1.0/24,fd02:0:0:1::/64"`)
	fixture.Publish(hosts, common+subnet("grows", private))
	b.AwaitOutput("get subnet", "freed")
	web, heir := b.Pod("grows/web", "web", ""), b.Pod("freed/heir", "", "")
	fixture.ExpectText(t, narrow.IP("addr show dev eth0"), "10.1.0.2/30")
	fixture.ExpectText(t, wide.IP("addr show dev eth0"), "/23")
	for _, pair := range [][2]*lab.Workload{{narrow, web}, {wide, heir}} {
		pair[0].Reaches(pair[1])
		pair[1].Reaches(pair[0])
	}
	web.Serve(80)
	narrow.Hears("tcp 10.96.0.1:80", "web sees 10.1.0.2")
	for _, old := range []*lab.Workload{narrow, wide} {
		_, err := a.CNI(lab.Call{Command: "CHECK", Container: old.Name, Netns: old.Path()})
		l.Check(err)
	}

	t.Log("private, with a way out")
	narrow.Hears("tcp 198.51.100.3:80", "outside sees 198.51.100.1")
	narrow.Hears("tcp [2001:db8:1::3]:80", "outside sees 2001:db8:1::1")
	wide.CannotReach(narrow)
	narrow.CannotReach(wide)

	t.Log("another MTU waits for the operator's word")
	fixture.Publish(hosts, common+subnet("grows", private+", mtu: 1300"))
	a.AwaitOutput("get subnet grows", "would keep its MTU")
	fixture.ExpectText(t, b.Pod("grows/late", "", "").IP("link show eth0"), "mtu 1400")
}

func TestARouteTableLeadsToAPodOnAnotherNode(t *testing.T) { fixture.InBothModes(t, checkRouteTable) }

func checkRouteTable(t *testing.T, l *lab.Lab) {
	common := fixture.DualStack("") + fixture.Object("Subnet", "apart", "cidrBlock: 10.1.0.0/24, namespaces: [apart], routeTable: t")
	hosts := l.Cluster(common, "a", "b")
	client, other, router := hosts[0].Pod("apart/client", "", ""), hosts[0].Pod("ns/other", "", ""), hosts[1].Pod("ns/router", "", "")
	router.IP("addr add 192.0.2.9/32 dev lo")
	// A next hop may not name another address than its own in ARP.
	router.Sysctl("ipv4/conf/all/arp_announce", "2")
	router.Serve(80)
	route := fmt.Sprintf("staticRoutes: [{cidr: 192.0.2.9, nextHopIP: %v, routeTable: t}]", router.IPs()[0])
	fixture.Publish(hosts, common+fixture.Object("Vpc", "ovn-cluster", route))
	client.Hears("tcp 192.0.2.9:80", fmt.Sprint("router sees ", client.IPs()[0]))
	client.Pings(hosts[1].TunnelIP)
	other.CannotPing("192.0.2.9")
	other.Reaches(router)
}
