package operations

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kiln/agent/uninstall"
	"kiln/config"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// inHost calls a function of the package uninstall within a host's namespace.
func inHost(h *lab.Host, call func(context.Context, *config.Config) ([]string, error)) (phrases string, err error) {
	cfg := &config.Config{
		Name: h.Name, DataDir: h.Path("data"), OVSRunDir: h.Dir,
		Kubeconfig: "given", CNIBinDir: h.Path("cni-bin"), CNIConfDir: h.Path("cni-conf"),
	}
	err = h.Do(func() error {
		list, err := call(context.Background(), cfg)
		phrases = strings.Join(list, "\n")
		return err
	})
	return phrases, err
}

// expectText is fixture.AwaitText for a text that must be right at once.
func expectText(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		text, isUnwanted := strings.CutPrefix(text, "!")
		if strings.Contains(got, text) == isUnwanted {
			t.Errorf("whether it has %q: expected %t, in:\n%s", text, !isUnwanted, got)
		}
	}
}

// Numbers of interfaces and rows may differ, and so may the address that the kernel makes up for a link.
var incidental = regexp.MustCompile(`(?m)^\d+: |@if\d+| link-netns(id)? \S+|[0-9a-f]{8}-[0-9a-f-]{27}|system-id=[^,}]+(, )?|^.*fe80::.*$`)

// stateOf describes all of a host that kiln may change, a fact a line.
func stateOf(h *lab.Host) []string {
	state := h.Shell("ip -o link; ip -o addr; ip route show table all; ip -6 route show table all; ip rule; ip -6 rule; tc qdisc; " +
		"nft -s list ruleset 2>/dev/null; grep . /proc/sys/net/ipv4/conf/eth*/rp_filter /proc/sys/net/ipv6/conf/eth*/disable_ipv6; " +
		"find " + h.Path("cni-bin") + " " + h.Path("cni-conf") + " ! -type d 2>/dev/null || true")
	for table, columns := range map[string]string{
		"open": "external_ids,other_config", "bridge": "name,external_ids,other_config,fail_mode,mirrors", "port": "name,qos,external_ids",
		"interface": "name,type,external_ids", "qos": "external_ids", "queue": "external_ids", "mirror": "name",
	} {
		state += "\n" + h.Stock("ovs-vsctl --format=csv --columns=%s list %s", columns, table)
	}
	state += "\n" + h.Stock("ovs-appctl dpctl/ct-get-limits")
	for bridge := range strings.FieldsSeq(h.Stock("ovs-vsctl list-br")) {
		for _, dump := range []string{"--no-stats dump-flows", "dump-groups", "dump-meters"} {
			state += "\n" + h.Stock("ovs-ofctl -O OpenFlow15 %s %s", dump, bridge)
		}
	}
	return strings.Split(strings.ReplaceAll(incidental.ReplaceAllString(state, ""), ", }", "}"), "\n")
}

func differences(before, after []string) error {
	var found []string
	for _, line := range before {
		if !slices.Contains(after, line) {
			found = append(found, "lost: "+line)
		}
	}
	for _, line := range after {
		if !slices.Contains(before, line) && line != "" {
			found = append(found, "left: "+line)
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("the host is not as it was:\n%s", strings.Join(found, "\n"))
	}
	return nil
}

func TestUninstallLeavesHostsAsTheyWere(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	plain, used := l.Host("plain").WithOVS(), l.Host("used").WithOVS()
	hosts := []*lab.Host{plain, used}
	l.Cable("ext", hosts...).Outsider("router", "172.20.1.1/24", "fd20:1::1/64", "203.0.113.1/32")
	plain.IP("addr add 172.20.1.2/24 dev eth1", "addr add fd20:1::2/64 dev eth1 nodad", "route add 203.0.113.0/24 via 172.20.1.1")
	// kiln leaves forwarding on, and that adds anycast routes.
	plain.Sysctl("ipv6/conf/all/forwarding", "1")
	used.Sysctl("ipv6/conf/all/forwarding", "1")

	t.Log("one host has an operator's bridges, settings, rules and routes")
	used.Stock("ovs-vsctl add-br br-int -- set bridge br-int datapath_type=%[1]s fail_mode=secure other_config:disable-in-band=true "+
		"external_ids:owner=operator -- add-port br-int own0 -- set interface own0 type=internal "+
		"-- add-br br-ext -- set bridge br-ext datapath_type=%[1]s -- set open . external_ids:ovn-encap-ip=192.0.2.200 "+
		"external_ids:ovn-cms-options=availability-zones=one other_config:vlan-limit=2", lab.Datapath())
	used.Stock("ovs-vsctl set bridge br-ext other_config:hwaddr=%s -- add-port br-ext eth1",
		used.Shell("ip -br link show eth1 | awk '{print $3}'"))
	used.Sysctl("ipv4/conf/eth1/rp_filter", "1")
	used.Sysctl("ipv6/conf/eth1/disable_ipv6", "1")
	used.IP("link set eth1 arp off", "link set br-ext up", "addr add 172.20.1.3/24 dev br-ext", "route add 203.0.113.0/24 via 172.20.1.1",
		"rule add fwmark 5 table 50", "route add blackhole 10.99.0.0/16 table 50", "link add kiln-theirs type veth peer name theirs")
	used.Stock("ovs-appctl dpctl/ct-set-limits zone=60000,limit=5")
	used.Shell("nft add table inet theirs; iptables-nft -A FORWARD -i docker0 -j ACCEPT; iptables-nft -P FORWARD DROP")
	used.Write("cni-bin/kube-ovn", "Kube-OVN's own")
	used.Write("cni-conf/10-theirs.conflist", "{}")

	manifest := fixture.DualStack("natOutgoing: true") +
		fixture.Object("ProviderNetwork", "ext", "defaultInterface: eth1") + fixture.Object("Vlan", "flat", "provider: ext") +
		fixture.Object("Subnet", "under",
			"cidrBlock: 172.20.1.0/24, excludeIps: [172.20.1.1..172.20.1.9], namespaces: [under], vlan: flat") +
		fixture.Object("Subnet", "led", "cidrBlock: 10.1.0.0/24, namespaces: [led], externalEgressGateway: 172.20.1.1") +
		fixture.Object("Service", "ns/web", "clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]")
	before := map[*lab.Host][]string{}
	for _, h := range hosts {
		fixture.AwaitText(l, func() string { return h.IP("address show tentative") }, "!inet6")
		before[h] = stateOf(h)
		if found := fixture.Must(inHost(h, uninstall.Traces)) + fixture.Must(inHost(h, uninstall.Host)); found != "" {
			t.Errorf("before kiln, %s has: %s", h.Name, found)
		}
	}
	plain.Write(lab.ManifestFile, manifest)
	plain.StartKiln("--role=all", "--insecure", "--sb-listen=ptcp:6642", "--encap-ip", plain.TunnelIP,
		"--manifests", plain.Path("manifests"))
	used.StartKiln("--role=node", "--gateway", "--sb=tcp:"+plain.Address+":6642", "--encap-ip", used.TunnelIP)
	plain.AwaitReady()
	used.AwaitReady()
	plain.AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	var pods []*lab.Workload
	for _, h := range hosts {
		pods = append(pods, h.Pod("ns/web-"+h.Name, "web", `"ovn.kubernetes.io/mirror": "true", "ovn.kubernetes.io/egress_rate": "10"`))
		h.Pod("under/under-"+h.Name, "", "").Pings("172.20.1.1")
		h.Pod("led/led-"+h.Name, "", "")
		fixture.AwaitText(l, func() string { return strings.Join(stateOf(h), "\n") },
			"kiln-mirror0", "lookup 70", "table inet kiln", "ovn0", "geneve", "patch", "limit=600000")
		h.Write("cni-bin/kiln", "the plugin")
		h.Write("cni-conf/01-kiln.conflist", `{"plugins": [{"type": "kiln"}]}`)
	}
	pods[0].Reaches(pods[1])
	fixture.AwaitText(l, func() string { return used.Shell("iptables-nft -S FORWARD") }, "kiln: from Pods")
	expectText(t, fixture.Must(inHost(used, uninstall.Workloads)), "ns/web-used", "led/led-used", "!web-plain", "!node-")

	for _, h := range slices.Backward(hosts) {
		h.Agent.Stop()
		h.Stock("ovs-vsctl --id=@q create queue external_ids:ovn_port=p -- --id=@s create qos type=linux-htb queues:1=@q " +
			"external_ids:ovn_qos=true -- set port eth1 qos=@s")
		h.IP("route add blackhole 10.98.0.0/16 table 42 proto 84")
		running := stateOf(h)
		expectText(t, fixture.Must(inHost(h, uninstall.Traces)), "the nftables table inet kiln", "br-int", "!ovn-controller")
		l.Check(differences(running, stateOf(h)))
		undone, err := inHost(h, uninstall.Host)
		t.Logf("undone on %s:\n%s", h.Name, undone)
		l.Check(err)
		expectText(t, undone, "3 workloads' interfaces", "the provider network on br-ext", "kiln's settings")
		l.Await(func() error { return differences(before[h], stateOf(h)) })
		h.Itself().Pings("203.0.113.1")
		for _, again := range []func(context.Context, *config.Config) ([]string, error){
			uninstall.Host, uninstall.Traces, uninstall.Workloads,
		} {
			if found := fixture.Must(inHost(h, again)); found != "" {
				t.Errorf("%s still has: %s", h.Name, found)
			}
		}
	}
}

func TestUninstallSparesAStockChassisAndGoesOnWithoutOpenVSwitch(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	central := l.Central(lab.Kiln, lab.Kiln)
	stock, own := central.Chassis("stock", lab.Stock), central.Chassis("own", lab.Kiln)
	central.NB("ls-add blue")
	a, b := stock.Plug("blue", "a", "10.0.0.1/24"), own.Plug("blue", "b", "10.0.0.2/24")
	a.Reaches(b)
	expectText(t, fixture.Must(inHost(stock, uninstall.Traces)), "ovn-remote", "the bridge br-int of ovn-controller")
	if undone := fixture.Must(inHost(stock, uninstall.Host)); undone != "" {
		t.Errorf("on ovn-controller's host, it removes: %s", undone)
	}
	a.Reaches(b)

	t.Log("a port that the operator has plugged in stays, with its bridge")
	if workloads := fixture.Must(inHost(own, uninstall.Workloads)); workloads != "b" {
		t.Errorf("the workloads are %q", workloads)
	}
	own.Agent.Stop()
	expectText(t, fixture.Must(inHost(own, uninstall.Host)), "the flows of br-int")
	expectText(t, own.Stock("ovs-vsctl --columns=type,external_ids list interface"), "iface-id=b", "!ovn-installed", "!geneve")

	t.Log("without Open vSwitch")
	bare := l.Host("bare")
	if undone := fixture.Must(inHost(bare, uninstall.Host)); undone != "" {
		t.Errorf("on an empty host, it removes: %s", undone)
	}
	bare.Write("data/system-id", "bare")
	bare.Shell("nft add table inet kiln")
	undone, err := inHost(bare, uninstall.Host)
	expectText(t, fmt.Sprint(undone, err), "the nftables table inet kiln", "start that and try again")
	expectText(t, bare.Shell("nft list tables"), "!kiln")
}
