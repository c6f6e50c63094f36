package pods

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func zones(t *testing.T, manifest string, names ...string) (*lab.Lab, []*lab.Host) {
	t.Parallel()
	l := lab.New(t)
	l.HasZones = true
	return l, l.Cluster(manifest, names...)
}

func TestZonesGetBlocksAndNeedNoManagerForPods(t *testing.T) {
	l, hosts := zones(t, fixture.DualStack("")+fixture.Object("Subnet", "small",
		"cidrBlock: 10.1.0.0/26, excludeIps: [10.1.0.2..10.1.0.13, 10.1.0.16..10.1.0.29]")+
		fixture.Object("IPPool", "pool", "subnet: small, ips: [10.1.0.60]")+fixture.Object("Vpc", "red",
		"enableExternal: true")+fixture.Object("Subnet", "red-net",
		"vpc: red, cidrBlock: 10.16.0.0/16"), "a", "b")
	a, b := hosts[0], hosts[1]
	near, far := a.Pod("ns/near", "", ""), b.Pod("ns/far", "", "")
	near.Reaches(far)
	fixture.ExpectText(t, near.IP("addr", "route"), near.IPs()[0].String()+"/16", "default via 10.16.0.1 ")
	a.Attach("red1", "red-net").Reaches(b.Attach("red2", "red-net"))
	fixture.ExpectText(t, a.Kiln("trace ns/near "+far.IPs()[0].String()), "transit_switch", "delivered to the zone of b")
	fixture.ExpectText(t, a.Kiln("trace ns/near ns/far"), "delivered to the zone of b")
	fixture.AwaitText(l, func() string { return a.Stock("ovs-vsctl list-ports br-int") }, "ovn-zones", "!ovn-b")
	fixture.AwaitMetric(l, a, `kiln_probe_latency_seconds\{path="overlay",target="b"\} .*`)

	t.Log("a block that fills gets another beside it")
	other := b.Attach("other", "small")
	for i := range 5 {
		a.Attach(fmt.Sprint("small", i), "small").Reaches(other)
	}

	t.Log("what zones cannot do is refused")
	_, err := a.CNI(lab.Call{
		Command: "ADD", Container: "fixed", Netns: l.Workload("fixed").Path(), Args: "IP=" + far.IPs()[0].Next().String(),
	})
	fixture.ExpectText(t, fmt.Sprint(err), "is outside the blocks that the Node a has of the Subnet ovn-default")
	a.Pod("ns/inside", "", `"ovn.kubernetes.io/ip_address": "`+near.IPs()[0].Next().Next().String()+`"`).Reaches(far)
	a.AwaitOutput("get ippool pool", "NotPossibleInZones")
	a.AwaitOutput("get vpc red", "NotPossibleInZones")

	t.Log("without the manager, and with no row for a far Pod that nothing selects")
	l.Manager.Kill()
	before := fixture.NorthboundOf(a)
	late := b.Pod("ns/late", "", "")
	near.Reaches(late)
	a.AwaitOutput("get pod late -n ns", late.IPs()[0].String())
	if after := fixture.NorthboundOf(a); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestAZonesDatabaseIsDisposableAndAudited(t *testing.T) {
	l, hosts := zones(t, fixture.DualStack("")+fixture.Object("Service", "ns/web",
		"clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]")+
		fixture.Object("NetworkPolicy", "ns/web", "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {}}]}]"), "a",
		"b")
	a, b := hosts[0], hosts[1]
	client, web := a.Pod("ns/client", "", ""), b.Pod("ns/web", "web", "")
	web.Serve(80)
	answer := "web sees " + client.IPs()[0].String()
	client.Hears("tcp 10.96.0.1:80", answer)
	others := func() string { return fixture.NorthboundOf(a) + a.Flows() + a.Kiln("get pods -o json") }
	l.Store.AwaitOutput("diagnose --zones", "Nothing is wrong")
	before, pings, talk := others(), client.KeepPinging(web.IPs()[0]), client.KeepTalking("tcp 10.96.0.1:80", answer)
	for _, ruin := range []func() error{
		func() error {
			return os.WriteFile(b.Path("data/raft.db"), []byte(strings.Repeat("ruin", 1<<14)), 0o600)
		},
		func() error { return os.RemoveAll(b.Path("data")) },
	} {
		b.Agent.Kill()
		l.Check(ruin())
		b.StartKiln()
		b.AwaitReady()
	}
	fixture.ExpectText(t, b.Agent.Log(), "set aside and built again")
	pings()
	talk()
	if after := others(); after != before {
		t.Errorf("the other zone had:\n%s\nand has:\n%s", before, after)
	}
	b.Pod("ns/next", "", "").Reaches(web)

	t.Log("a row that someone has added in one zone")
	b.Stock("ovn-nbctl acl-add ovn-default to-lport 9000 udp drop")
	out, err := l.Store.TryKiln("diagnose --zones")
	fixture.ExpectText(t, out+fmt.Sprint(err), `FAULT: b: ACL `, `"udp": no object asks for it`)
	if strings.Contains(out, "FAULT: a") {
		t.Errorf("the other zone is blamed too:\n%s", out)
	}
	b.Stock("ovn-nbctl acl-del ovn-default to-lport 9000 udp")
	l.Store.AwaitOutput("diagnose --zones", "Nothing is wrong")
}

// The Nodes and Pods are made by hand, as the kubelet's part is the same in both modes.
func TestZonesWithKubernetes(t *testing.T) {
	lab.NeedKubernetes(t)
	t.Parallel()
	l := lab.New(t)
	k := l.Kubernetes()
	k.Apply(l.Run(lab.Binary(), "manifests"))
	one, two, managers := l.Host("one").WithOVS(), l.Host("two").WithOVS(), []*lab.Host{l.Host("m1"), l.Host("m2")}
	for _, h := range managers {
		h.StartKiln("--role=manager", "--kubeconfig", k.Kubeconfig(h.Name, "/O=kiln-controller/CN="+h.Name))
	}
	for _, h := range []*lab.Host{one, two} {
		k.Apply("{apiVersion: v1, kind: Node, metadata: {name: " + h.Name + "}}")
		h.StartKiln("--zone", "--kubeconfig", k.Kubeconfig(h.Name, "/O=kiln-zone/CN="+h.Name), "--encap-ip", h.TunnelIP, "--cni-bin-dir",
			h.Path("cni-bin"), "--cni-conf-dir", h.Path("cni-conf"))
	}
	start := func(h *lab.Host, name, annotations string) *lab.Workload {
		k.Apply(fixture.Pod(name, h.Name, annotations))
		h.AwaitReady()
		return h.Pod("default/"+name, "", "")
	}
	client, other, web := start(one, "client", ""), start(one, "other", ""), start(two, "web", "")
	web.Serve(8080)
	other.Reaches(web)
	k.Apply(fixture.Object("NetworkPolicy", "default/web", "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: "+
		"{matchLabels: {app: client}}}], ports: [{port: http}]}]"))
	other.Hears(fixture.At(web.IPs()[0], 8080), "silence")
	client.Hears(fixture.At(web.IPs()[0], 8080), "web sees "+client.IPs()[0].String())
	k.Await("get ips web.default", web.IPs()[0].String())

	t.Log("the other manager takes over")
	if strings.HasPrefix(k.Kubectl("get lease -n kube-system kiln-manager -o jsonpath={.spec.holderIdentity}"), "m2") {
		managers[0], managers[1] = managers[1], managers[0]
	}
	managers[0].Agent.Kill()
	start(two, "meanwhile", "").Reaches(client)
	k.Apply(fixture.Object("Subnet", "late", "cidrBlock: 10.1.0.0/24"))
	k.Await("get subnet late", "True")
	start(one, "late", "ovn.kubernetes.io/logical_switch: late").Reaches(client)
	managers[1].AwaitOutput("diagnose --zones", "switches of 2 zones")
	managers[1].AwaitOutput("diagnose --zones", "Nothing is wrong")

	s := &kubeSite{T: t, lab: l, k: k, one: one, two: two, client: client}
	s.checkAStaticPodOutlastsItsMirror(two, one)
}
