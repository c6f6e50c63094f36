package traffic

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestAVpcDropsADeadNextHop(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	manifest := func(routes string) string {
		return fixture.Object("Vlan", "flat", "provider: ext") +
			fixture.Object("Subnet", "external", `cidrBlock: "172.20.0.0/24,fd20::/64", vlan: flat`) +
			fixture.Object("Subnet", "red-net", `vpc: red, default: true, cidrBlock: "10.1.0.0/24,fd01::/64"`) +
			`---
apiVersion: kubeovn.io/v1
kind: Vpc
metadata: {name: red, annotations: {ovn.kubernetes.io/ip_address: "172.20.0.9,fd20::9"}}
spec: {namespaces: [red], enableExternal: true, enableBfd: true, bfdPort: {enabled: true, ip: "10.255.255.255,fd99::1"},
  staticRoutes: [` + routes + "]}\n"
	}
	hosts := l.Cluster(manifest(""), "a", "b")
	wire := l.Physical("ext", hosts...)
	client := hosts[0].Pod("red/client", "", "")

	var routes string
	var daemons []*lab.Process
	// Each next hop itself has the addresses that lie beyond it.
	addHop := func(w *lab.Workload, peers, beyond [2]string) {
		configuration := "bfd\n"
		for i, peer := range peers {
			w.IP("addr add " + beyond[i] + " dev lo")
			configuration += fmt.Sprintf(" peer %s local-address %v\n  detect-multiplier 6\n !\n", peer, w.IPs()[i])
			routes += fmt.Sprintf(`{cidr: "%s", nextHopIP: "%v"}, `, beyond[i], w.IPs()[i])
		}
		// Port security drops ARP from those.
		w.Sysctl("ipv4/conf/all/arp_announce", "2")
		w.Serve(80)
		daemons = append(daemons, w.StartFRR("bfdd", configuration))
	}
	for i, name := range []string{"one", "two"} {
		pod := hosts[i].Pod("red/"+name, "", "")
		pod.IP("route add 10.255.255.255 dev eth0", "route add fd99::1 dev eth0")
		addHop(pod, [2]string{"10.255.255.255", "fd99::1"}, [2]string{"198.18.0.1", "2001:db8:8::1"})
		router := wire.Outsider("far"+name, fmt.Sprintf("172.20.0.%d/24", 201+i), fmt.Sprintf("fd20::%d/64", 201+i))
		addHop(router, [2]string{"172.20.0.9", "fd20::9"}, [2]string{"203.0.113.1", "2001:db8:9::1"})
		router.IP("route add 10.1.0.0/24 via 172.20.0.9", "route add fd01::/64 via fd20::9")
	}
	fixture.Publish(hosts, manifest(routes))
	expectHops := func(names ...string) {
		t.Helper()
		four, six := " sees "+client.IPs()[0].String(), " sees "+client.IPs()[1].String()
		for service, format := range map[string]string{
			"tcp 198.18.0.1:80": "%s" + four, "tcp [2001:db8:8::1]:80": "%s" + six,
			"tcp 203.0.113.1:80": "far%s" + four, "tcp [2001:db8:9::1]:80": "far%s" + six,
		} {
			var answers []string
			for _, name := range names {
				answers = append(answers, fmt.Sprintf(format, name))
			}
			client.Hears(service, answers...)
		}
	}
	l.Await(func() error {
		states := hosts[0].Stock("ovn-nbctl --db=unix:%s --no-leader-only --bare --columns=status list BFD", hosts[0].Path("ovnnb_db.sock"))
		return fixture.Lacks(strings.Join(strings.Fields(states), " "), "up up up up up up up up")
	})
	expectHops("one", "two")

	t.Log("next hops whose BFD ends are dropped, though they still answer")
	daemons[0].Kill()
	daemons[1].Kill()
	hosts[0].AwaitOutput("get vpc red", "does not answer BFD")
	expectHops("two")
}
