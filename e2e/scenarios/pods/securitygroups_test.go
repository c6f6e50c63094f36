package pods

import (
	"fmt"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// groupRules returns one for each IP family. The other end is a group, or else anywhere.
func groupRules(rule, remote string) string {
	var rules []string
	for version, anywhere := range map[string]string{"ipv4": "0.0.0.0/0", "ipv6": "'::/0'"} {
		end := "remoteType: address, remoteAddress: " + anywhere
		if remote != "" {
			end = "remoteType: securityGroup, remoteSecurityGroup: " + remote
		}
		rules = append(rules, fmt.Sprintf("{ipVersion: %s, %s, %s}", version, rule, end))
	}
	return strings.Join(rules, ", ")
}

const allowWeb = "priority: 5, policy: allow, protocol: tcp, portRangeMin: 80, portRangeMax: 81"

func TestSecurityGroups(t *testing.T) { fixture.InBothModes(t, checkSecurityGroups) }

func checkSecurityGroups(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("enableDHCP: true") + fixture.Object("Subnet", "other", "cidrBlock: 10.1.0.0/16, namespaces: [other]") +
		fixture.Object("SecurityGroup", "app", "egressRules: ["+groupRules("priority: 1, policy: allow", "")+"]")
	hosts := l.Cluster(base, "a", "b")
	const in = `"ovn.kubernetes.io/security_groups": `
	app, web := hosts[0].Pod("ns/app", "", in+`"app"`), hosts[1].Pod("ns/web", "", in+`"web"`)
	stranger, distant := hosts[0].Pod("ns/stranger", "", ""), hosts[0].Pod("other/distant", "", "")
	for _, port := range []int{80, 81, 82} {
		web.Serve(port)
	}
	stranger.Serve(80)
	dial := func(from, to *lab.Workload, port uint16, passes bool) {
		t.Helper()
		for i, ip := range to.IPs() {
			answer := "silence"
			if passes {
				answer = to.Name + " sees " + from.IPs()[i].String()
			}
			from.Hears(fixture.At(ip, port), answer)
		}
	}
	if got := app.Ask(fixture.At(web.IPs()[0], 80)); got != "silence" {
		t.Errorf("before its group exists, a member answers %q", got)
	}
	hosts[0].AwaitOutput("get pod web -n ns", `no SecurityGroup "web" is in force`)

	rules := groupRules(allowWeb, "app") + ", " + groupRules("priority: 5, policy: allow, protocol: icmp", "")
	fixture.Publish(hosts, base+fixture.Object("SecurityGroup", "web", "ingressRules: ["+rules+"]"))
	dial(app, web, 81, true)
	dial(app, web, 82, false)
	dial(stranger, web, 80, false)
	dial(web, stranger, 80, false)
	dial(app, stranger, 80, true)
	stranger.Pings(web.IPs()[0].String(), web.IPs()[1].String())
	fixture.ExpectText(t, hosts[1].Kiln("trace ns/web "+stranger.IPs()[0].String()+" tcp 80"), "no security group allows it")

	t.Log("DHCP passes, but its ports lead nowhere else")
	fixture.ExpectText(t, fixture.AskDHCPv4(web, dhcpv4.MessageTypeDiscover), web.IPs()[0].String())
	for to, passes := range map[*lab.Workload]bool{stranger: true, distant: false} {
		if got := web.DeliversBetween(68, to, 67); got != passes {
			t.Errorf("a datagram of DHCP gets to %s: %v", to.Name, got)
		}
	}

	t.Log("of two rules with one priority, the one that drops counts")
	rules += ", " + groupRules("priority: 5, policy: deny, protocol: tcp, portRangeMin: 81, portRangeMax: 81", "")
	fixture.Publish(hosts, base+fixture.Object("SecurityGroup", "web", "ingressRules: ["+rules+"]"))
	dial(app, web, 81, false)
	dial(app, web, 80, true)

	t.Log("a group goes only after its last member")
	fixture.Publish(hosts, base)
	hosts[0].AwaitOutput("get securitygroup web", "Terminating")
	dial(app, web, 80, true)
	hosts[1].Detach(web)
	fixture.AwaitText(l, func() string { return hosts[0].Kiln("get securitygroups") }, "app", "!web")
}

func (s *kubeSite) checkASecurityGroup() {
	s.Log("a security group, from the API server")
	s.k.Apply(fixture.Object("SecurityGroup", "web", "ingressRules: ["+groupRules(allowWeb, "clients")+"]") +
		fixture.Object("SecurityGroup", "clients", "egressRules: ["+groupRules(allowWeb, "web")+"]"))
	member := s.start(s.two, "member", "ovn.kubernetes.io/security_groups: web")
	member.Serve(80)
	s.k.Await("get sg web -o yaml", "ingressLastSyncSuccess: true")
	s.client.Hears(fixture.At(member.IPs()[0], 80), "silence")
	s.k.Kubectl("annotate pod client ovn.kubernetes.io/security_groups=clients")
	s.client.Hears(fixture.At(member.IPs()[0], 80), sighting(member, s.client))
	s.k.Kubectl("delete sg web clients --wait=false")
	s.k.Await("get sg web -o yaml", "Terminating")
	s.k.Kubectl("annotate pod client member ovn.kubernetes.io/security_groups-")
	fixture.AwaitText(s.lab, func() string { return s.k.Kubectl("get sg -o name") }, "!security")
}
