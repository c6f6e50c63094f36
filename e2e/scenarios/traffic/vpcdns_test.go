package traffic

import (
	"slices"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestAVpcReachesOnlyTheClustersDNS(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	base := fixture.DualStack("") + fixture.Object("Service", "kube-system/kube-dns", `clusterIPs: [10.96.0.10, "fd00:96::10"],
  selector: {app: dns}, ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}, {name: metrics, port: 80}]`)
	for _, name := range []string{"red", "blue", "green"} {
		base += fixture.Object("Vpc", name, "namespaces: ["+name+"]") +
			fixture.Object("Subnet", name+"-net", `default: true, cidrBlock: "10.16.0.0/16,fd00:16::/64", vpc: `+name)
	}
	base += fixture.Object("VpcDns", "red", "vpc: red") + fixture.Object("VpcDns", "blue", "vpc: blue")
	base += "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: vpc-dns-config, namespace: kube-system}, " +
		"data: {coredns-vip: 10.96.0.3}}\n"
	hosts := l.Cluster(base, "a", "b", "c")
	hosts[0].AwaitOutput("get vpcdns red", "10.96.0.10,fd00:96::10,10.96.0.3")
	holderOf := func(from *lab.Host) int {
		node := strings.Fields(strings.Split(from.Kiln("get vpcdns red"), "\n")[1])[3]
		return slices.IndexFunc(hosts, func(h *lab.Host) bool { return h.Name == node })
	}
	at := holderOf(hosts[0])
	holder, other := hosts[at], hosts[(at+1)%len(hosts)]
	const same = `"ovn.kubernetes.io/ip_address": "10.16.0.9,fd00:16::9"`
	server := holder.Pod("kube-system/dns", "dns", same)
	red, blue, green := holder.Pod("red/red", "", same), other.Pod("blue/blue", "", same), holder.Pod("green/green", "", same)
	server.Serve(53)
	server.Serve(80)
	red.Serve(80)
	resolves := func(w *lab.Workload, vpc, name string) {
		t.Helper()
		row := strings.Fields(strings.Split(other.Kiln("get ip "+vpc+".vpc.dns.cluster"), "\n")[1])
		own := strings.Split(row[3], ",")
		for _, protocol := range []string{"udp", "tcp"} {
			w.Hears(protocol+" 10.96.0.10:53", name+" sees "+own[0])
			w.Hears(protocol+" [fd00:96::10]:53", name+" sees "+own[1])
		}
	}
	resolves(red, "red", "dns")
	resolves(blue, "blue", "dns")
	green.Hears("udp 10.96.0.10:53", "silence")
	red.Hears("tcp 10.96.0.10:80", "silence")

	t.Log("a host that sends to the Vpc's router for DNS gets nowhere")
	leg := strings.Split(strings.Fields(strings.Split(other.Kiln("get ip red.vpc.dns.cluster"), "\n")[1])[3], ",")[0]
	hidden := holder.Pod("red/hidden", "", `"ovn.kubernetes.io/ip_address": "10.16.0.77"`)
	other.IP("route add 10.16.0.77 via " + leg)
	if other.Itself().Delivers("", hidden, "10.16.0.77") || !red.Delivers("", hidden, "10.16.0.77") {
		t.Error("a host gets into the Vpc, or a neighbour does not")
	}
	fixture.AwaitHealth(l, other)

	t.Log("the router's Node dies")
	holder.Detach(server)
	other.Pod("kube-system/next", "dns", "").Serve(53)
	late := other.Pod("red/late", "", "")
	resolves(late, "red", "next")
	holder.Agent.Kill()
	holder.VSwitchd.Kill()
	resolves(late, "red", "next")
}
