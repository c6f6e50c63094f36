package traffic

import (
	"fmt"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func annotatedService(name string, n int, annotations, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: ns, annotations: {%s}},
 spec: {clusterIPs: [10.96.0.%d, "fd00:96::%[3]d"], selector: {app: web}, %s}}
`, name, annotations, n, spec)
}

func TestAProbedServiceAtItsVipAndItsNodePort(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	const annotations = `ovn.kubernetes.io/service_health_check: "true", ovn.kubernetes.io/switch_lb_vip: "10.16.0.80,fd00:16::80"`
	hosts := l.Cluster(fixture.DualStack("")+
		fixture.Object("Vip", "web", `subnet: ovn-default, type: switch_lb_vip, v4ip: 10.16.0.80, v6ip: "fd00:16::80"`)+
		annotatedService("web", 1, annotations, "type: NodePort, ports: [{port: 80, nodePort: 30080}]"), "a", "b")
	client, outside := hosts[0].Pod("ns/client", "", ""), fixture.NeighborOf(l, "outside", 100)
	stop := hosts[0].Pod("ns/one", "web", "").Serve(80)
	hosts[1].Pod("ns/two", "web", "").Serve(80)
	hears := func(names ...string) {
		t.Helper()
		for from, targets := range map[*lab.Workload][]string{
			client: {"10.16.0.80:80", "[fd00:16::80]:80"}, outside: {"198.51.100.1:30080", "[2001:db8:1::1]:30080"},
		} {
			for family, target := range targets {
				var answers []string
				for _, name := range names {
					answers = append(answers, fmt.Sprint(name, " sees ", from.IPs()[family]))
				}
				from.Hears("tcp "+target, answers...)
			}
		}
	}
	hears("one", "two")
	stop()
	monitors := func() string {
		return hosts[0].Stock("ovsdb-client dump unix:%s Service_Monitor logical_port status", hosts[0].Path("ovnsb_db.sock"))
	}
	fixture.AwaitText(l, monitors, "offline")
	hears("two")
}

func TestClientsOfAnUnderlaysAddresses(t *testing.T) {
	fixture.InBothModes(t, checkClientsOfAnUnderlay)
}

func checkClientsOfAnUnderlay(t *testing.T, l *lab.Lab) {
	const balancer = "type: LoadBalancer, ports: [{name: t, port: 80}, {name: u, port: 80, protocol: UDP}], "
	manifest := fixture.DualStack("") + fixture.Object("ProviderNetwork", "ext", "defaultInterface: eth1") +
		fixture.Object("Vlan", "flat", "provider: ext") +
		fixture.Object("Subnet", "lan", `cidrBlock: "172.20.0.0/24,fd20::/64", vlan: flat, namespaces: [ns], `+
			`excludeIps: [172.20.0.1..172.20.0.99, "fd20::1..fd20::99"], enableExternalLBAddress: true`) +
		fixture.Object("LoadBalancerPool", "lan", `addresses: [172.20.0.50, "fd20::50"], autoAssign: false`) +
		annotatedService("pooled", 1, "ovn.kubernetes.io/service_external_ip_from_subnet: lan", balancer+"externalTrafficPolicy: Local") +
		// The annotation stands for a status that another program has written.
		annotatedService("theirs", 2, `kiln/addresses: "172.20.0.60,fd20::60"`, balancer+"sessionAffinity: ClientIP")
	hosts := l.Cluster(fixture.DualStack(""), "a", "b")
	router := l.Cable("ext", hosts...).Outsider("router", "172.20.0.1/24", "fd20::1/64")
	for i, h := range hosts {
		h.IP(fmt.Sprintf("addr add 172.20.0.%d/24 dev eth1", i+2))
		h.IP(fmt.Sprintf("addr add fd20::%d/64 dev eth1 nodad", i+2))
	}
	fixture.Publish(hosts, manifest)
	hosts[0].AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	web, neighbor := hosts[1].Pod("ns/web", "web", ""), hosts[1].Pod("ns/neighbor", "", "")
	web.Serve(80)
	// The router forwards nothing, so this client hears only what comes back by the host a.
	afar := fixture.NeighborOf(l, "afar", 100)
	afar.IP("route add 172.20.0.60 via 198.51.100.1")
	afar.IP("route add fd20::60 via 2001:db8:1::1")
	for from, targets := range map[*lab.Workload][]string{
		router: {"172.20.0.50:80", "[fd20::50]:80"}, afar: {"172.20.0.60:80", "[fd20::60]:80"}, neighbor: {"172.20.0.50:80"},
	} {
		for family, target := range targets {
			answer := fmt.Sprint("web sees ", from.IPs()[family])
			from.Hears("tcp "+target, answer)
			from.Hears("udp "+target, answer)
		}
	}
	web.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.3")
	router.Hears(fixture.At(web.IPs()[0], 80), "web sees 172.20.0.1")

	t.Log("a policy sees the client too")
	fixture.Publish(hosts, manifest+fixture.Object("NetworkPolicy", "ns/afar",
		"podSelector: {}, ingress: [{from: [{ipBlock: {cidr: 198.51.100.100/32}}]}]"))
	router.Hears("tcp 172.20.0.50:80", "silence")
	afar.Hears("tcp 172.20.0.60:80", "web sees 198.51.100.100")
}
