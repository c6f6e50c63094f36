package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func TestAPodHasOnlyThePublicAddressesThatAreOpenToIt(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	own, _, _ := strings.Cut(c.Get(objects.KindVpc.Named("blue")).(*objects.Vpc).Status.ExternalIPs[0], ",")
	for number := range 2 {
		c.Apply(annotated(objects.KindOvnEip, fmt.Sprint("a", number), "kiln/namespaces: red", fmt.Sprint("v4Ip: 172.20.0.5", number)))
	}
	c.Pod("blue/thief", "a", prefix+"eip: 172.20.0.50")
	c.Pod("red/floating", "a", prefix+"eip: 172.20.0.50")
	c.Pod("red/late", "a", prefix+"eip: 172.20.0.50")
	c.Pod("red/one", "a", prefix+"snat: 172.20.0.51")
	c.Pod("red/two", "b", prefix+"snat: 172.20.0.51")
	expectSource(t, c, "red/floating", "172.20.0.50")
	expectSource(t, c, "red/one", "172.20.0.51")
	expectSource(t, c, "red/two", "172.20.0.51")
	expectSource(t, c, "blue/thief", own)
	expect(t, c.Problems(), "", "lists blue in the annotation", `"red/floating" takes 172.20.0.50`)
}

func TestARuleThatCarriesNothingIsNotReady(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Apply(subnet("closed", "vpc: red, cidrBlock: 10.2.0.0/24, private: true"),
		subnet("tabled", "vpc: red, cidrBlock: 10.3.0.0/24, routeTable: own"), subnet("led", "vpc: red, cidrBlock: 10.4.0.0/24"),
		object(objects.KindEgressGateway, "red/out", "vpc: red, externalSubnet: external, policies: [{snat: true, subnets: [led]}]"),
		object(objects.KindVip, "moving", "subnet: red-net, v4ip: 10.1.0.77"),
		object(objects.KindOvnEip, "inside", "externalSubnet: red-net"))
	expect(t, c.Ready(objects.KindOvnEip.Named("inside")), "SubnetInvalid", "no physical network")
	for i, rule := range []struct{ target, reason, part string }{
		{"vpc: red, v4Ip: 10.1.0.9", "Ready", ""},
		{"ipType: vip, ipName: moving", "Ready", ""},
		{"ipType: vip, ipName: none", "VipNotFound", "none"},
		{"vpc: red, v4Ip: 192.0.2.8", "NeverApplies", "no Subnet or route"},
		{"vpc: red, v4Ip: 10.1.0.1", "NeverApplies", "gateway"},
		{"vpc: red, v4Ip: 10.2.0.9", "NeverApplies", "private"},
		{"vpc: red, v4Ip: 10.3.0.9", "NeverApplies", "routes nothing"},
		{"vpc: red, v4Ip: 10.4.0.9", "Conflict", "red/out"},
	} {
		name := fmt.Sprint("r", i)
		c.Apply(object(objects.KindOvnEip, name, ""), object(objects.KindOvnFip, name, "ovnEip: "+name+", "+rule.target))
		expect(t, c.Ready(objects.KindOvnFip.Named(name)), rule.reason, rule.part)
	}
}

func TestAQoSPolicyStaysWhileItIsInUse(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	gateway, address := objects.KindNATGateway.Named("gw"), objects.KindIptablesEIP.Named("one")
	policy := objects.KindQoSPolicy.Named("slow")
	c.Apply(object(gateway.Kind, "gw", "vpc: red, subnet: red-net, externalSubnets: [external], qosPolicy: slow"),
		object(address.Kind, "one", "natGwDp: gw, externalSubnet: external, qosPolicy: slow"))
	expect(t, c.Ready(address), "QoSPolicyNotFound")
	limit := func(rule string) string {
		c.Apply(object(policy.Kind, "slow", "bindingType: EIP, bandwidthLimitRules: [{name: in, direction: ingress, "+rule+"}]"))
		return c.Ready(policy)
	}
	expect(t, limit("rateMax: '0.5'"), "Ready")
	expect(t, c.Ready(address), "Ready")
	expect(t, c.Ready(gateway), "Invalid", "is for EIP")
	for _, bad := range []string{"rateMax: '0'", "rateMax: NaN", "rateMax: 1e99", "rateMax: '1', matchValue: 'from 10.0.0.0/8'"} {
		expect(t, limit(bad), "Invalid", "last valid spec")
	}
	c.Delete(policy)
	if rows := c.Rows("QoS"); rows != 1 {
		t.Errorf("there are %d limits, not one", rows)
	}
	c.Delete(address)
	if c.Get(policy) != nil || c.Rows("QoS") > 0 {
		t.Error("the policy outlasts its user")
	}
}

func TestANorthGatewayNeedsAnOperatorsTrust(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Pod("ns/firewall", "b", prefix+"ip_address: 10.16.7.7")
	c.Pod("ns/web", "a", prefix+"north_gateway: 10.16.7.7")
	expectReached(t, c, "ns/web", outside, 80, "node-a")
	expect(t, c.Problems(), "", "kiln/trusted")
	c.Apply(annotated(objects.KindSubnet, "ovn-default", prefix+"port_security: 'false'", "cidrBlock: '10.16.0.0/16,fd00:16::/64'"),
		annotated(objects.KindNamespace, "ns", "kiln/trusted: 'true'", ""))
	expectReached(t, c, "ns/web", outside, 80, "firewall")
	expectReached(t, c, "ns/web", hostA, 80, "node-a")
}

func TestTheDefaultVpcsPortCarriesOnlyWhatARuleTranslates(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Apply(vpc(objects.DefaultVpc, "enableExternal: true"), object(objects.KindOvnEip, "web", "v4Ip: 172.20.0.50, v6Ip: 'fd20::50'"),
		object(objects.KindOvnFip, "web", "ovnEip: web, ipName: floating.ns"))
	c.Pod("ns/floating", "b", "")
	c.Pod("ns/plain", "b", "")
	expect(t, c.Ready(objects.KindOvnFip.Named("web")), "Ready")
	expectSource(t, c, "ns/floating", "172.20.0.50")
	expectSource(t, c, "ns/floating", "fd20::50")
	expectReached(t, c, "ns/plain", outside, 80, "node-b")
	expectReached(t, c, "ns/floating", hostA, 80, "node-a")
	c.Allows("172.20.0.1", "172.20.0.50")
}
