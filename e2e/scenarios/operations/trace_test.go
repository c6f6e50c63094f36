package operations

import (
	"bytes"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"kiln/agent/trace"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// traced returns what a trace expects a client to hear from a workload's Serve, and its summaries.
func traced(l *lab.Lab, h *lab.Host, query string) (answers []string, summaries string) {
	var result trace.Result
	l.Check(json.Unmarshal([]byte(h.Kiln("trace -o json "+query)), &result))
	for _, p := range result.Paths {
		name, _, _ := strings.Cut(p.Port, ".")
		answer := map[trace.Verdict]string{
			trace.Delivered: fmt.Sprint(name, " sees ", p.From.Addr()), trace.Dropped: "silence", trace.Rejected: "refused",
		}[p.Verdict]
		answers, summaries = append(answers, answer), summaries+p.Summary+"\n"
	}
	return answers, summaries
}

func TestTracesOfObjectsAgreeWithPackets(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	service := func(name string, n int, app string) string {
		return fixture.Object("Service", "default/"+name,
			fmt.Sprintf("clusterIP: 10.96.0.%d, selector: {app: %s}, ports: [{port: 80}]", n, app))
	}
	hosts := l.Cluster(fixture.DualStack("natOutgoing: true")+service("front", 1, "web")+service("empty", 2, "none")+service("self", 3,
		"db")+
		fixture.Object("Subnet", "shut", "cidrBlock: 10.1.0.0/24, private: true, namespaces: [shut]")+fixture.Object("Vpc", "apart",
		"")+fixture.Object("Subnet",
		"far", "vpc: apart, cidrBlock: 10.2.0.0/24, namespaces: [far]")+
		fixture.Object("NetworkPolicy", "default/deny-all", "podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: "+
			"{matchLabels: {app: web}}}], ports: [{port: 80}]}]")+
		fixture.Object("AdminNetworkPolicy", "guard", "priority: 1, subject: {namespaces: {}}, egress: [{name: no-81, action: Deny, to: "+
			"[{networks: [0.0.0.0/0]}], ports: [{portNumber: {protocol: TCP, port: 81}}]}]"), "a", "b")
	a, b := hosts[0], hosts[1]
	pods := map[string]*lab.Workload{
		"default/web": a.Pod("default/web", "web", ""), "default/web2": b.Pod("default/web2", "web", ""),
		"default/db": b.Pod("default/db", "db", ""),
		"shut/vault": a.Pod("shut/vault", "", ""), "far/island": a.Pod("far/island", "", ""),
	}
	for _, w := range pods {
		w.Serve(80)
		w.Serve(81)
		w.Serve(82)
	}
	ipOf := func(name string, family int) string { return pods[name].IPs()[family].String() }
	a.Stock("ovn-nbctl --no-leader-only --wait=hv sync")
	for _, c := range []struct{ query, service, summary string }{
		{
			"default/web default/db tcp 80", "tcp " + ipOf("default/db", 0) + ":80",
			"delivered to Pod default/db on b, allowed by NetworkPolicy default/deny-all (ingress[0])",
		},
		{"default/web default/db tcp 80 -6", "tcp [" + ipOf("default/db", 1) + "]:80", "delivered to Pod default/db"},
		{
			"default/web default/db tcp 82", "tcp " + ipOf("default/db", 0) + ":82",
			"dropped by NetworkPolicy default/deny-all (no ingress rule allows it)",
		},
		{
			"default/web default/web2 tcp 81", "tcp " + ipOf("default/web2", 0) + ":81",
			"dropped by AdminNetworkPolicy guard (egress[0] no-81)",
		},
		{"default/web default/web2 udp 81", "udp " + ipOf("default/web2", 0) + ":81", "delivered to Pod default/web2"},
		{"default/db default/front tcp 80", "tcp 10.96.0.1:80", "delivered to Pod default/web on a"},
		{"default/web service/default/front tcp 80", "tcp 10.96.0.1:80", "delivered to Pod default/web2 on b"},
		{"default/web 10.96.0.2 tcp 80", "tcp 10.96.0.2:80", "rejected by Service default/empty, which has no backend"},
		{"default/web shut/vault tcp 80", "tcp " + ipOf("shut/vault", 0) + ":80", "dropped by Subnet shut (it is private)"},
		{"far/island default/web tcp 80", "tcp " + ipOf("default/web", 0) + ":80", "dropped by the router apart, which has no route"},
		{"default/web 10.16.9.9 tcp 80", "tcp 10.16.9.9:80", "no port has the address"},
	} {
		answers, summaries := traced(l, a, c.query)
		fixture.ExpectText(t, summaries, c.summary)
		pods[strings.Fields(c.query)[0]].Hears(c.service, answers...)
	}
	fixture.ExpectText(t, a.Kiln("trace default/web 203.0.113.9"), "delivered to Node a on a")
	fixture.ExpectText(t, a.Kiln("trace default/web 10.16.0.1"), "answered by the router")
	fixture.ExpectText(t, b.Kiln("trace -v "+ipOf("default/web", 0)+" default/db tcp 80"), "switch ovn-default on a", "by tunnel to b",
		"ls_in_l2_lkup")
	fixture.ExpectText(t, refusal(t, a, "trace default/web default/nobody"),
		`there is no Pod, Node, Service or logical port "default/nobody"`)

	t.Log("topology and flows")
	fixture.ExpectText(t, a.Kiln("topology"),
		"router apart (Vpc apart)\n└── switch far (Subnet far) 10.2.0.1/24\n    └── port island.far (Pod "+
			"far/island)")
	fixture.ExpectText(t, a.Kiln("topology -o dot"), `"router apart" -- "switch far"`)
	flows := a.Kiln("flows b")
	fixture.ExpectText(t, flows, "for NetworkPolicy default/deny-all", "# Port_Binding db.default")
	expectSameFlows(t, b, flows)

	t.Log("capture")
	fixture.ExpectText(t, refusal(t, a, "capture default/db"), "no interface of the host a has it")
	finish := pods["default/web"].KeepPinging(pods["default/web2"].IPs()[0])
	b.Kiln("capture default/web2 --count 6 -w " + b.Path("out.pcap"))
	finish()
	content, err := os.ReadFile(b.Path("out.pcap"))
	l.Check(err)
	pcap, err := pcapgo.NewReader(bytes.NewReader(content))
	l.Check(err)
	var seen string
	for p := range gopacket.NewPacketSource(pcap, layers.LinkTypeEthernet).Packets() {
		seen += p.String()
	}
	fixture.ExpectText(t, seen, "EchoRequest", "EchoReply")

	t.Log("as a plugin of kubectl")
	l.Check(os.Symlink(lab.Binary(), a.Path("kubectl-ko")))
	ko := func(args ...string) string {
		out, err := l.Try("", []string{"KILN_RUN_DIR=" + a.Dir, "PATH=" + filepath.Dir(lab.StockProgram("ovn-nbctl"))},
			a.Path("kubectl-ko"), args...)
		l.Check(err)
		return out
	}
	fixture.ExpectText(t, ko("nbctl", "--bare", "ls-list")+ko("--sb", "unix:"+b.Path("ovnsb_db.sock"), "sbctl", "show")+ko("vsctl",
		"list-br")+ko("ofctl", "dump-aggregate", "br-int"), "(shut)", "Chassis b", "br-phy", "flow_count")
	fixture.ExpectText(t, ko("status", "b")+ko("trace", "default/web", "default/db"), "b is ready", "dropped by NetworkPolicy")
}

// expectSameFlows has Open vSwitch read what `kiln flows` prints, and compares that with what it holds.
func expectSameFlows(t *testing.T, h *lab.Host, printed string) {
	// Those two are abridged, and ovs-ofctl reads a Geneve option only with a switch's table of them.
	abridged := regexp.MustCompile(`(?m)^.*(controller|learn|tun_metadata).*\n?`)
	read := h.Stock("ovs-ofctl -O OpenFlow15 parse-flows %s", h.Write("printed", abridged.ReplaceAllString(printed, "")))
	cookie := regexp.MustCompile(`cookie=0x\w+`)
	canonical := func(text string) (flows []string) {
		for line := range strings.Lines(text) {
			if at := strings.Index(line, "actions="); at >= 0 {
				flows = append(flows, cookie.FindString(strings.Replace(line, "cookie:", "cookie=", 1))+" "+
					strings.TrimSuffix(strings.TrimSpace(line[at:]), "drop"))
			}
		}
		return flows
	}
	held := strings.Join(canonical(regexp.MustCompile(`note:[0-9a-f.]+,?`).ReplaceAllString(h.Flows(), "")), "\n") + "\n"
	for _, flow := range canonical(read) {
		if !strings.Contains(held, flow+"\n") {
			t.Fatalf("the bridge lacks %s", flow)
		}
	}
	if n := len(canonical(read)); n < 100 {
		t.Errorf("only %d flows were read", n)
	}
}

func TestTracesOfRowsAgreeWithPackets(t *testing.T) {
	t.Parallel()
	for _, northd := range []lab.Maker{lab.Kiln, lab.Stock} {
		t.Run(string(northd), func(t *testing.T) {
			t.Parallel()
			s := fixture.Tiers{DB: lab.Kiln, Northd: northd, HV1: lab.Kiln, HV2: lab.Kiln}.Build(t)
			a, b, _ := fixture.Edge(s)
			s.NB("lrp-set-gateway-chassis r-ext hv1 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24 -- --name=shut acl-add blue to-lport 5 " +
				"'udp.dst == 80' reject " +
				"-- lr-policy-add r 5 'ip4.dst == 172.16.0.7' drop -- lb-add web 10.9.0.1:80 10.0.0.1:80 tcp -- ls-lb-add blue web")
			s.Sync()
			for _, c := range []struct {
				from                    *lab.Workload
				query, service, summary string
			}{
				{b, "a tcp 80", "tcp 10.0.0.1:80", "delivered to port a on hv1"},
				{b, "a udp 80", "udp 10.0.0.1:80", "rejected by ACL shut"},
				{b, "web tcp 80", "tcp 10.9.0.1:80", "delivered to port a"},
				{a, "web tcp 80", "tcp 10.9.0.1:80", "delivered to port a"},
				{b, "172.16.0.7 tcp 80", "tcp 172.16.0.7:80", "dropped by Logical_Router_Policy"},
			} {
				answers, summaries := traced(s.Lab, s.Host, c.from.Name+" "+c.query)
				fixture.ExpectText(t, summaries, c.summary)
				c.from.Hears(c.service, answers...)
			}
			fixture.ExpectText(t, s.Kiln("trace b 172.16.0.100 tcp 80"), "by tunnel to hv1", "source changed to 172.16.0.1",
				"delivered to the physical network ext on hv1")
			b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
			fixture.ExpectText(t, s.Kiln("topology"), "gateway on hv1 of hv1", "localnet ext-net")
		})
	}
}
