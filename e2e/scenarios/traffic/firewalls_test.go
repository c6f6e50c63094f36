package traffic

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"kiln/agent/health"
	"kiln/datapath/firewall"
	"kiln/datapath/host"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

// A servingHost has a Pod behind a node port, and a machine outside.
type servingHost struct {
	*lab.Host
	lab          *lab.Lab
	web, outside *lab.Workload
}

var webService = fixture.DualStack("natOutgoing: true") + fixture.Object("Service", "ns/web",
	`clusterIPs: [10.96.0.1, "fd00:96::1"], type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080, nodePort: 30001}]`)

func newServingHost(t *testing.T) servingHost {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster(webService, "a")[0]
	s := servingHost{Host: h, lab: l, outside: fixture.OutsideOf(l), web: h.Pod("ns/web", "web", "")}
	s.web.Serve(8080)
	h.Itself().Serve(81)
	s.expectServing()
	return s
}

func (s servingHost) expectServing() {
	s.web.Hears("tcp 198.51.100.2:80", "outside sees 198.51.100.1")
	s.web.Hears("tcp [2001:db8:1::2]:80", "outside sees 2001:db8:1::1")
	s.outside.Hears("tcp 198.51.100.1:30001", "web sees 198.51.100.2")
	s.outside.Hears("tcp [2001:db8:1::1]:30001", "web sees 2001:db8:1::2")
	s.web.Hears("tcp 198.51.100.1:81", fmt.Sprint("a sees ", s.web.IPs()[0]))
	s.Itself().Hears("tcp 10.96.0.1:80", "web sees 100.64.0.2")
}

// remedy waits for faults about some chains, and does what all faults say.
func (s servingHost) remedy(run func(script string) string, chains ...string) {
	fixture.AwaitDiagnosis(s.lab, s.Host, true, chains...)
	fixture.AwaitText(s.lab, func() string { return s.Kiln("status") }, chains...)
	var problems []health.Problem
	for _, role := range fixture.Must(s.Status()).Roles {
		problems = append(problems, role.Problems...)
	}
	for _, p := range problems {
		_, script, hasRemedy := strings.Cut(p.Message, "run: ")
		if !hasRemedy {
			s.lab.Check(fmt.Errorf("no remedy: %+v", p))
		}
		run(script)
	}
	fixture.AwaitHealth(s.lab, s.Host)
	s.expectServing()
}

func systemOf(t *testing.T, h *lab.Host) *lab.System {
	_, err := os.Stat(lab.HostPrograms())
	if err != nil {
		stock.Missing(t, "ufw, firewalld and NetworkManager are not unpacked", "sudo e2e/setup/host-programs")
	}
	return h.System()
}

const dockerRules = `
iptables-nft -N DOCKER-USER
iptables-nft -A FORWARD -j DOCKER-USER
iptables-nft -A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
iptables-nft -A FORWARD -i docker0 -j ACCEPT
iptables-nft -t nat -A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE
iptables-nft -P FORWARD DROP
ip6tables-nft -P FORWARD DROP`

func TestForwardingBesideDocker(t *testing.T) {
	s := newServingHost(t)
	other := s.lab.Cable("side", s.Host).Outsider("other", "203.0.113.2/24").Via("203.0.113.1")
	s.IP("addr add 203.0.113.1/24 dev eth1")
	s.outside.IP("route add 203.0.113.0/24 via 198.51.100.1")
	other.Hears("tcp 198.51.100.2:80", "outside sees 203.0.113.2")
	rules := func() string { return s.Shell("iptables-nft -S FORWARD; ip6tables-nft -S FORWARD") }
	if strings.Contains(rules(), "kiln") {
		t.Errorf("kiln writes rules that nothing needs:\n%s", rules())
	}

	s.Shell(dockerRules)
	s.expectServing()
	other.Hears("tcp 198.51.100.2:80", "silence")
	fixture.ExpectText(t, rules(), `-A FORWARD -i ovn0 -m comment --comment "kiln: from Pods" -j ACCEPT`,
		"-m connmark --mark 0x100000/0x100000")

	t.Log("iptables can save, restore and delete them, and they come back once")
	s.Shell(`iptables-nft-save | iptables-nft-restore; ip6tables-nft -F
iptables-nft -D FORWARD -o ovn0 -m comment --comment "kiln: to Pods" -j ACCEPT`)
	s.expectServing()
	if strings.Count(rules(), "kiln:") != 6 {
		t.Errorf("expected three rules of each family:\n%s", rules())
	}

	t.Log("an operator's drop counts, also if it is appended")
	s.Shell("iptables-nft -A FORWARD -d 198.51.100.2 -p udp --dport 80 -j DROP")
	fixture.AwaitText(s.lab, rules, "-j DROP\n-A FORWARD -i ovn0")
	s.web.Hears("udp 198.51.100.2:80", "silence")
	s.web.Hears("udp [2001:db8:1::2]:80", "outside sees 2001:db8:1::1")
	fixture.AwaitHealth(s.lab, s.Host)

	t.Log("then nothing is written: a route's repair shows that an audit has run")
	audit := func() string {
		s.IP("route flush table all 10.96.0.1/32")
		fixture.AwaitText(s.lab, func() string { return s.IP("route show table all") }, "10.96.0.1 ")
		return s.Shell("nft -a list ruleset | grep -o 'handle [0-9]*'")
	}
	audit()
	before := audit()
	if audit() != before {
		t.Error("kiln keeps rewriting rules")
	}
}

func TestFirewallsThatKilnCannotOpen(t *testing.T) {
	s := newServingHost(t)
	s.Shell(`iptables-legacy -P FORWARD DROP; ip6tables-nft -A FORWARD -j REJECT
nft 'table inet mine {
  chain input { type filter hook input priority 0; policy drop; ct state vmap { established: accept, invalid: drop }; iif lo accept
    meta l4proto { icmp, ipv6-icmp } accept; tcp dport { 22, 6000-7000 } accept; }
  chain output { type filter hook output priority 0; ct state new oifname != { lo, mgmt } meta l4proto tcp drop; }
}'`)
	s.web.Hears("tcp 198.51.100.2:80", "silence")
	s.outside.Hears("tcp [2001:db8:1::1]:30001", "refused")
	s.web.Hears("tcp 198.51.100.1:81", "silence")
	s.remedy(s.Shell, "iptables-legacy's table filter, chain FORWARD", "table ip6 filter, chain FORWARD",
		"table inet mine, chain input", "table inet mine, chain output")
}

func TestUFW(t *testing.T) {
	s := newServingHost(t)
	system := systemOf(t, s.Host)
	system.Run("ufw allow 22/tcp; ufw --force enable")
	s.web.Hears("tcp 198.51.100.1:81", "silence")
	s.remedy(system.Run, "table ip filter, chain INPUT", "table ip6 filter, chain INPUT", "ufw prepend allow in on ovn0")
	system.Run("ufw reload")
	s.expectServing()
	s.outside.Hears("tcp 198.51.100.1:81", "silence")
}

func TestFirewalld(t *testing.T) {
	s := newServingHost(t)
	system := systemOf(t, s.Host)
	system.Start("firewalld", "firewalld --nofork --nopid --log-target=console")
	s.lab.Await(func() error { _, err := system.Try("firewall-cmd --state"); return err })
	s.web.Hears("tcp 198.51.100.2:80", "silence")
	s.remedy(system.Run, "table inet firewalld, chain filter_FORWARD", "table inet firewalld, chain filter_INPUT")
	s.outside.Hears("tcp 198.51.100.1:81", "silence")
}

// kubeProxyRules have kube-proxy's shape. They mark all for masquerading, and lead to a backend that has gone.
const kubeProxyRules = `iptables-nft-restore --noflush <<END
*nat
:KUBE-SERVICES -
:KUBE-SVC -
:KUBE-POSTROUTING -
-I PREROUTING -j KUBE-SERVICES
-I OUTPUT -j KUBE-SERVICES
-I POSTROUTING -j KUBE-POSTROUTING
-A KUBE-SERVICES -d 10.96.0.1 -p tcp --dport 80 -j KUBE-SVC
-A KUBE-SERVICES -m addrtype --dst-type LOCAL -p tcp -m multiport --dports 30001,30002 -j KUBE-SVC
-A KUBE-SVC -j MARK --or-mark 0x4000
-A KUBE-SVC -p tcp -j DNAT --to-destination 198.51.100.2:80
-A KUBE-POSTROUTING -m mark --mark 0x4000/0x4000 -j MASQUERADE --random-fully
-A KUBE-POSTROUTING -o ovn0 -j MASQUERADE
COMMIT
*filter
:KUBE-SERVICES -
:KUBE-FORWARD -
-I OUTPUT -m conntrack --ctstate NEW -j KUBE-SERVICES
-I FORWARD -m conntrack --ctstate NEW -j KUBE-SERVICES
-I FORWARD -j KUBE-FORWARD
-A KUBE-SERVICES -d 10.96.0.9 -p tcp --dport 80 -j REJECT
-A KUBE-FORWARD -m conntrack --ctstate INVALID -j DROP
-A KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT
-A KUBE-FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
COMMIT
END`

func TestKubeProxysRulesChangeNoVerdict(t *testing.T) {
	s := newServingHost(t)
	s.Shell(kubeProxyRules)
	s.outside.Hears("tcp 198.51.100.1:30002", "outside sees 198.51.100.1")
	s.expectServing()
	s.Itself().Hears("tcp 198.51.100.1:30001", "web sees 100.64.0.2")
	fixture.AwaitHealth(s.lab, s.Host)

	t.Log("it stopped while the Service had no endpoints")
	s.Shell("iptables-nft -A KUBE-SERVICES -d 10.96.0.1 -p tcp --dport 80 -j REJECT")
	s.Itself().Hears("tcp 10.96.0.1:80", "refused")
	s.remedy(s.Shell, "table ip filter, chain KUBE-SERVICES")
}

// The kernel is the judge of what kiln reads in others' rules, here for a tunnel's packet.
func TestFirewallRulesAreReadAsTheKernelRunsThem(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h, peer := l.Host("a"), l.Host("peer").Itself()
	h.Itself().Serve(6081)
	blamed := func() (chains []firewall.Chain) {
		l.Check(h.Do(func() error {
			link, _ := host.LinkNamed("mgmt")
			ruleset, err := firewall.Read("kiln")
			for _, c := range ruleset.Chains {
				from, to := netip.MustParsePrefix("198.51.100.2/32"), netip.MustParsePrefix("198.51.100.1/32")
				if fixture.Must(c.Drops(firewall.Packet{Hook: firewall.Input, In: link, From: from, To: to, Protocol: 17, Port: 6081})) {
					chains = append(chains, c)
				}
			}
			return err
		}))
		return chains
	}
	var scripts []string
	for _, rule := range []string{
		"udp dport 6081 accept", "udp dport 6082 accept", "tcp dport 6081 accept", "udp dport != 6000-7000 accept",
		"udp dport > 6080 accept", "udp dport { 1-6080, 6082-65535 } accept", "udp dport { 22, 6081-6090 } accept",
		"udp dport != { 22, 53 } accept",
		"ip saddr 198.51.100.0/30 accept", "ip saddr 198.51.100.4/30 accept", "ip6 saddr ::/0 accept", `iifname "mg*" accept`,
		"iif lo accept",
		"ip saddr . udp dport { 198.51.100.2 . 6081 } accept", "ip saddr . udp dport { 198.51.100.3 . 6081 } accept",
		"iifname vmap { mgmt: goto yes, lo: drop }", "iifname vmap { lo: goto yes }", "jump back; accept",
		"ct state new limit rate 1000/second accept",
		"ct state established,related accept", "ct status dnat accept", "meta mark 1 accept", "fib daddr type local accept",
	} {
		scripts = append(scripts, fmt.Sprintf(
			"nft 'table inet t { chain yes { accept; }; chain back { return; }; "+
				"chain in { type filter hook input priority 0; %s; reject; }; }'", rule))
	}
	for _, program := range []string{"iptables-nft", "iptables-legacy"} {
		for _, rule := range []string{
			"-p udp --dport 6081", "-p udp ! --dport 6081", "-p tcp", "-p udp -m multiport --dports 22,6000:6100",
			"-p udp -m multiport --dports 22,80:90",
			"-i mg+", "! -i mgmt", "-s 198.51.100.0/24", "! -s 198.51.100.0/24", "-d 198.51.100.9", "-m state --state NEW",
			"-m conntrack --ctstate ESTABLISHED,DNAT", "-m conntrack ! --ctstate INVALID", "-m mark --mark 1", "-m connmark ! --mark 1",
		} {
			scripts = append(scripts, fmt.Sprintf(
				"%s -N own; %[1]s -A own %s -j ACCEPT; %[1]s -A INPUT; %[1]s -A INPUT -j own; %[1]s -A INPUT -j REJECT", program, rule))
		}
	}
	for _, script := range scripts {
		h.Shell("nft flush ruleset; iptables-legacy -F; iptables-legacy -X; echo 0 >/proc/sys/net/ipv4/icmp_ratemask; " + script)
		chains, answer := blamed(), peer.Ask("udp 198.51.100.1:6081")
		if (len(chains) == 0) != strings.Contains(answer, "sees") {
			t.Errorf("%s: the peer gets %q, and kiln blames %v", script, answer, chains)
		}
		for _, c := range chains {
			h.Shell(c.Remedy(firewall.Opening{UDPPort: 6081}))
			fixture.ExpectText(t, fmt.Sprint(peer.Ask("udp 198.51.100.1:6081"), blamed()), "a sees 198.51.100.2[]")
		}
	}
}
