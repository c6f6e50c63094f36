package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/trace"
	"kiln/e2e/judge"
)

// withPublicNetwork gives the Vpcs red and blue, which have the same addresses, a Pod each and a port on a physical network.
func withPublicNetwork(t *testing.T, mode judge.Mode) *judge.Cluster {
	t.Parallel()
	c := judge.New(t, mode)
	c.Apply(object(objects.KindVlan, "flat", "provider: ext"), subnet("external", "cidrBlock: '172.20.0.0/24,fd20::/64', vlan: flat"))
	for _, name := range []string{"red", "blue"} {
		c.Apply(vpc(name, "enableExternal: true, namespaces: ["+name+"]"),
			subnet(name+"-net", "default: true, natOutgoing: true, cidrBlock: '10.1.0.0/24,fd01::/64', vpc: "+name))
		c.Pod(name+"/web", "a", "")
	}
	return c
}

// expectSource takes no address for a packet that must not leave.
func expectSource(t *testing.T, c *judge.Cluster, from, want string) {
	t.Helper()
	to := outside
	if strings.Contains(want, ":") {
		to = "2001:db8:9::1"
	}
	path := c.Trace(judge.Packet{From: from, To: to, Port: 80, IPv6: to != outside})[0]
	if want == "" && path.Verdict != trace.Dropped || want != "" && (path.Verdict == trace.Dropped || path.From.Addr().String() != want) {
		t.Errorf("%s should leave as %q, but as %v it is %s\n%s", from, want, path.From.Addr(), path.Summary, c.Problems())
	}
}

func addressRow(c *judge.Cluster, name string) string {
	return strings.Join(objects.Cells(c.Get(objects.KindOvnEip.Named(name))), " ")
}

func TestAPublicAddressStaysWithItsObject(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	address := func(name, spec string) string { return object(objects.KindOvnEip, name, spec) }
	c.Apply(address("fixed", "v4Ip: 172.20.0.50, v6Ip: 'fd20::50'"), address("drawn", ""), address("rival", "v4Ip: 172.20.0.50"),
		address("astray", "v4Ip: 192.0.2.1"), object(objects.KindOvnFip, "web", "ovnEip: fixed, ipName: web.red"))
	expect(t, c.Ready(objects.KindOvnEip.Named("rival")), "AddressInUse", "172.20.0.50")
	expect(t, c.Ready(objects.KindOvnEip.Named("astray")), "InvalidRequest", "192.0.2.1")
	expect(t, c.Pod("ns/thief", "a", prefix+"logical_switch: external, "+prefix+"ip_address: 172.20.0.50"), "AddressInUse")
	c.Delete(objects.KindPod.At("ns/thief"))
	drawn := addressRow(c, "drawn")
	expect(t, drawn, "drawn 172.20.0.", "Ready")

	c.Apply(address("fixed", "v4Ip: 172.20.0.51"))
	expect(t, c.Ready(objects.KindOvnEip.Named("fixed")), "InUse", "it keeps 172.20.0.50")
	c.Delete(objects.KindOvnEip.Named("fixed"))
	for _, upset := range []func(){c.Restart, c.LoseDatabases} {
		upset()
		c.Settle()
		expectSource(t, c, "red/web", "172.20.0.50")
		expectSource(t, c, "red/web", "fd20::50")
		expect(t, addressRow(c, "drawn"), drawn)
	}
	c.Delete(objects.KindOvnFip.Named("web"))
	expect(t, addressRow(c, "rival"), "rival 172.20.0.50", "Ready")
}

func TestOfTwoRulesThatWantOneThingTheLaterIsRefused(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	for i, name := range []string{"one", "two", "node"} {
		c.Apply(object(objects.KindOvnEip, name, fmt.Sprintf("v4Ip: 172.20.0.5%d, type: %s", i+1, []string{"nat", "nat", "lsp"}[i])))
	}
	const fip, snat, dnat = objects.KindOvnFip, objects.KindOvnSnatRule, objects.KindOvnDnatRule
	const ssh = "ovnEip: one, vpc: red, v4Ip: 10.1.0.9, externalPort: '22', internalPort: '22'"
	for i, rule := range []struct {
		kind               objects.Kind
		spec, reason, part string
	}{
		{fip, "ovnEip: one, ipName: web.red", "Ready", ""},
		{snat, "ovnEip: one, vpcSubnet: red-net", "Ready", ""},
		{dnat, ssh, "Ready", ""},
		{dnat, ssh + ", protocol: udp", "Ready", ""},
		{snat, "ovnEip: blue-external, vpc: blue, v4IpCidr: 10.1.0.128/25", "Ready", ""},
		{fip, "ovnEip: one, vpc: red, v4Ip: 10.1.0.9", "Conflict", `"r0" takes 172.20.0.51`},
		{fip, "ovnEip: two, ipName: web.red", "Conflict", `"r0" translates`},
		{snat, "ovnEip: two, vpc: red, v4IpCidr: 10.1.0.0/24", "Conflict", `"r1" translates 10.1.0.0/24`},
		{dnat, ssh, "Conflict", `"r2" forwards tcp 172.20.0.51:22`},
		{snat, "ovnEip: one, vpcSubnet: blue-net", "Conflict", "in another Vpc"},
		{snat, "ovnEip: red-external, vpcSubnet: blue-net", "NotAllowed", "of the Vpc red"},
		{fip, "ovnEip: two, vpc: red, ipName: web.blue", "NotAllowed", "in the Vpc blue"},
		{fip, "ovnEip: two, vpc: red, v4Ip: 172.20.0.9", "Overlap", "external"},
		{fip, "ovnEip: node, ipName: web.red", "Invalid", "lsp"},
		{fip, "ovnEip: none, ipName: web.red", "AddressNotFound", "none"},
		{fip, "ovnEip: two, ipName: none.red", "PodNotFound", "none.red"},
		{snat, "ovnEip: two, vpcSubnet: ovn-default", "GatewayNotFound", "enableExternal"},
		{fip, "ovnEip: two, v4Ip: 10.1.0.9", "Invalid", "spec.ipName"},
		{fip, "ovnEip: two, vpc: red, v4Ip: 'fd01::9'", "Invalid", "spec.v4Ip"},
		{dnat, strings.Replace(ssh, "'22'", "'70000'", 1), "Invalid", "spec.externalPort"},
	} {
		name := fmt.Sprint("r", i)
		c.Apply(object(rule.kind, name, rule.spec))
		expect(t, c.Ready(rule.kind.Named(name)), rule.reason, rule.part)
	}
	c.Pod("red/other", "b", "")
	expectSource(t, c, "red/other", "172.20.0.51")
	own := c.Get(objects.KindVpc.Named("blue")).(*objects.Vpc).Status.ExternalIPs[0]
	expectSource(t, c, "blue/web", strings.Split(own, ",")[0])

	t.Log("an older rule's edit takes nothing from one that is in force")
	c.Apply(object(dnat, "r2", ssh+", protocol: udp"))
	expect(t, c.Ready(dnat.Named("r2")), "Conflict", `"r3"`)
	expect(t, c.Ready(dnat.Named("r8")), "Ready")

	t.Log("a rule does not lead to the next holder of its Pod's address")
	before := c.Address("red/web")
	c.Delete(objects.KindPod.At("red/web"))
	c.Pod("red/heir", "a", prefix+"ip_address: "+before)
	expect(t, c.Ready(fip.Named("r0")), "PodNotFound")
}

func TestAnOvnEipFixesTheAddressOfAVpcsPort(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Apply(object(objects.KindOvnEip, "red-external", "type: lrp, v4Ip: 172.20.0.77"), object(objects.KindOvnEip, "odd", "type: lrp"))
	expectSource(t, c, "red/web", "172.20.0.77")
	expect(t, addressRow(c, "red-external"), "red-external 172.20.0.77", "Ready")
	expect(t, c.Ready(objects.KindOvnEip.Named("odd")), "Invalid", "VPC-external")
}

func TestANATGatewayPassesOnlyWhatItTranslates(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	gateway := func(name, spec string) string {
		return object(objects.KindNATGateway, name, "vpc: red, subnet: red-net, externalSubnets: [external], "+spec)
	}
	c.Apply(vpc("red", "namespaces: [red]"), subnet("red-more", "vpc: red, cidrBlock: 10.2.0.0/24"),
		subnet("red-net", "default: true, cidrBlock: '10.1.0.0/24,fd01::/64', vpc: red"),
		gateway("gw", "lanIp: 10.1.0.254, internalSubnets: [red-net, red-more]"),
		object(objects.KindIptablesEIP, "one", "natGwDp: gw, externalSubnet: external, v4ip: 172.20.0.51"))
	c.Pod("red/more", "b", prefix+"logical_switch: red-more")
	expect(t, c.Ready(objects.KindNATGateway.Named("gw")), "Ready")
	expectSource(t, c, "red/more", "")
	c.Apply(object(objects.KindIptablesSnatRule, "more", "eip: one, internalCIDR: 10.2.0.0/24"))
	expectSource(t, c, "red/more", "172.20.0.51")
	expectSource(t, c, "red/web", "")

	for name, want := range map[string][2]string{
		"lanIp: 10.1.0.254":                                 {"AddressInUse", "spec.lanIp"},
		"internalCIDRs: [10.2.0.128/25]":                    {"Conflict", `"gw" leads 10.2.0.128/25 out`},
		"selector: ['role: none']":                          {"NoGateway", "no Node"},
		"routes: [{cidr: 10.7.0.0/16, nextHopIP: 8.8.8.8}]": {"BadNextHop", "spec.routes[0]"},
	} {
		c.Apply(gateway("second", name))
		expect(t, c.Ready(objects.KindNATGateway.Named("second")), want[0], want[1])
		expectSource(t, c, "red/more", "172.20.0.51")
	}
	c.Delete(objects.KindNATGateway.Named("second"))

	t.Log("what is in use goes with its last user")
	c.Delete(objects.KindNATGateway.Named("gw"))
	c.Delete(objects.KindIptablesEIP.Named("one"))
	expectSource(t, c, "red/more", "172.20.0.51")
	c.Delete(objects.KindIptablesSnatRule.Named("more"))
	if c.Get(objects.KindNATGateway.Named("gw")) != nil || c.Problems() != "" {
		t.Errorf("the gateway is left, or there are problems: %s", c.Problems())
	}
}

func TestZonesRefusePublicAddresses(t *testing.T) {
	c := withPublicNetwork(t, judge.Zones)
	for kind, spec := range map[objects.Kind]string{
		objects.KindOvnEip: "", objects.KindOvnFip: "ovnEip: x, ipName: web.red", objects.KindNATGateway: "vpc: red, subnet: red-net",
		objects.KindIptablesEIP: "natGwDp: x", objects.KindIptablesSnatRule: "eip: x, internalCIDR: 10.1.0.0/24",
	} {
		c.Apply(object(kind, "x", spec))
		expect(t, c.Ready(kind.Named("x")), "NotPossibleInZones")
	}
}

func TestARuleKeepsItsAddressWhileItsPodRestarts(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	const fip = objects.KindOvnFip
	c.Apply(object(objects.KindOvnEip, "one", "v4Ip: 172.20.0.51"), object(fip, "older", "ovnEip: one, ipName: late.blue"),
		object(fip, "web", "ovnEip: one, ipName: web.red"))
	c.Pod("blue/late", "a", "")
	c.Delete(objects.KindPod.At("red/web"))
	c.Restart()
	expect(t, c.Ready(fip.Named("web")), "PodNotFound")
	expect(t, c.Ready(fip.Named("older")), "Conflict", `"web"`)
	c.Pod("red/web", "b", prefix+"ip_address: 10.1.0.99")
	expectSource(t, c, "red/web", "172.20.0.51")
	c.Delete(fip.Named("web"))
	expectSource(t, c, "blue/late", "172.20.0.51")
}

func TestARefusedRuleKeepsNothingFromOthers(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	const fip = objects.KindOvnFip
	c.Pod("red/other", "a", "")
	c.Apply(object(objects.KindOvnEip, "one", "v4Ip: 172.20.0.51"), object(objects.KindOvnEip, "two", "v4Ip: 172.20.0.52"),
		object(fip, "a", "ovnEip: one, ipName: web.red, type: distributed"), object(fip, "b", "ovnEip: two, ipName: web.red"),
		object(fip, "c", "ovnEip: two, ipName: other.red"))
	expect(t, c.Ready(fip.Named("b")), "Conflict")
	expectSource(t, c, "red/other", "172.20.0.52")

	t.Log("what keeps a rule from working as it says is named")
	c.Apply(object(objects.KindOvnDnatRule, "ssh", "ovnEip: two, ipName: web.red, externalPort: '22', internalPort: '22'"))
	expect(t, c.Problems(), "", "it is centralized, as a forwarded port")
	c.Apply(object(objects.KindNATGateway, "gw", "vpc: red, subnet: red-net, externalSubnets: [external], internalSubnets: [red-net]"))
	expect(t, c.Ready(fip.Named("c")), "Conflict", `"gw" leads`)
}

func TestANATGatewaySendsFromNoAddressOfOthers(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Apply(vpc("red", "namespaces: [red]"), subnet("twin", "vpc: red, cidrBlock: 172.20.0.128/25"),
		object(objects.KindNATGateway, "gw", "vpc: red, subnet: red-net, externalSubnets: [external], internalSubnets: [red-net, twin]"),
		object(objects.KindIptablesEIP, "one", "natGwDp: gw, externalSubnet: external, v4ip: 172.20.0.51"),
		object(objects.KindIptablesSnatRule, "net", "eip: one, internalCIDR: 10.1.0.0/24"),
		object(objects.KindNATGateway, "usual",
			"vpc: ovn-cluster, subnet: ovn-default, externalSubnets: [external], internalSubnets: [ovn-default]"))
	c.Pod("red/rogue", "a", prefix+"logical_switch: twin")
	expectSource(t, c, "red/rogue", "")
	expectSource(t, c, "red/web", "172.20.0.51")
	expect(t, c.Ready(objects.KindNATGateway.Named("usual")), "NotAllowed", "VpcEgressGateway")
}

func TestATenantsServiceCannotTakeAPublicAddress(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Apply(subnet("external", "cidrBlock: '172.20.0.0/24,fd20::/64', vlan: flat, excludeIps: [172.20.0.50..172.20.0.51]"),
		object(objects.KindOvnEip, "one", "v4Ip: 172.20.0.50"))
	c.Pod("ns/rogue", "a", "")
	c.Pod("far/client", "a", "")
	for _, field := range []string{"externalIPs: [%s]", "clusterIP: %s"} {
		for ip, isFree := range map[string]bool{"172.20.0.50": false, "172.20.0.51": true} {
			c.Apply(service("ns/rogue", "selector: {app: rogue}, "+fmt.Sprintf(field, ip)))
			path := c.Trace(judge.Packet{From: "far/client", To: ip, Port: 80})[0]
			isTaken := path.Port == "rogue.ns"
			if isTaken && !isFree || !isTaken && isFree && strings.HasPrefix(field, "external") {
				t.Errorf("with "+field+", a packet is %s", ip, path.Summary)
			}
			c.Delete(objects.KindService.At("ns/rogue"))
		}
	}
}
