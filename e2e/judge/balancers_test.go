package judge_test

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

const webPorts = "selector: ['app: web'], ports: [{port: 8080, targetPort: 80}]"

func TestABalancerServesOnlyItsVpc(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Pod("red/client", "b", "")
	c.Pod("blue/client", "b", "")
	c.Apply(object(objects.KindSwitchLBRule, "red", "vip: 192.0.2.80, namespace: red, "+webPorts))
	for _, upset := range []func(){func() {}, c.Restart, c.LoseDatabases} {
		upset()
		c.Settle()
		expectReached(t, c, "red/client", "192.0.2.80", 8080, "web")
		expectReached(t, c, "blue/client", "192.0.2.80", 8080, "localnet")
	}
	expect(t, rowOf(c, objects.KindSwitchLBRule.Named("red")), `["red","red","192.0.2.80","8080/TCP","1"`)

	c.Apply(object(objects.KindVip, "front", "subnet: red-net, type: switch_lb_vip, v4ip: 10.1.0.80"),
		object(objects.KindOvnEip, "public", "v4Ip: 172.20.0.50"), service("red/own", "clusterIP: 10.96.0.9"))
	for i, rule := range []struct{ annotations, spec, reason, part string }{
		{"", "vip: 192.0.2.80, namespace: blue, " + webPorts, "Ready", ""},
		{"", "vip: 192.0.2.80, namespace: red, selector: ['app: web'], ports: [{port: 8080, protocol: UDP}]", "Ready", ""},
		{"", "vip: 10.1.0.80, namespace: red, " + webPorts, "Ready", ""},
		{prefix + "logical_router: red", "vip: 192.0.2.81, ports: [{port: 80}], endpoints: [" + c.Address("red/web") + "]", "Ready", ""},
		{"", "vip: 192.0.2.80, namespace: red, " + webPorts, "Conflict", `"red" has tcp 192.0.2.80:8080`},
		{"", "vip: " + c.Address("red/client") + ", namespace: red, " + webPorts, "VipNotFound", "switch_lb_vip"},
		{"", "vip: 172.20.0.50, namespace: red, " + webPorts, "AddressInUse", "RouterLBRule"},
		{"", "vip: 10.96.0.9, namespace: red, " + webPorts, "AddressInUse", "red/own"},
		{"", "vip: 10.96.0.8, " + webPorts, "AddressInUse", "range for Services"},
		{"", "vip: " + hostA + ", " + webPorts, "AddressInUse", "Node"},
		{prefix + "logical_router: blue", "vip: 192.0.2.82, namespace: red, " + webPorts, "NotAllowed", "in the Vpc red"},
		{prefix + "logical_router: none", "vip: 192.0.2.82, " + webPorts, "VpcNotFound", "none"},
		{"", "vip: 192.0.2.83, ports: [{port: 80}]", "Invalid", "spec.selector"},
		{"", "vip: 192.0.2.83, selector: [app], ports: [{port: 80}, {port: 80}]", "Invalid", "given twice"},
	} {
		name := fmt.Sprint("r", i)
		c.Apply(annotated(objects.KindSwitchLBRule, name, rule.annotations, rule.spec))
		expect(t, c.Ready(objects.KindSwitchLBRule.Named(name)), rule.reason, rule.part)
	}
	expectReached(t, c, "red/client", "10.1.0.80", 8080, "web")
	expectReached(t, c, "red/client", "192.0.2.81", 80, "web")
	expectReached(t, c, "blue/client", "192.0.2.82", 8080, "rejected")

	t.Log("a Pod that is not ready gets nothing")
	c.Pod("red/web", "a", objects.AnnotationUnready+": 'true'")
	expectReached(t, c, "red/client", "192.0.2.80", 8080, "rejected")
	expectReached(t, c, "blue/client", "192.0.2.80", 8080, "web")
}

func TestABalancerSharesAPublicAddressWithOtherRules(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Pod("red/client", "b", "")
	c.Apply(object(objects.KindOvnEip, "one", "v4Ip: 172.20.0.50"),
		object(objects.KindRouterLBRule, "web", "ovnEip: one, vpc: red, namespace: red, "+webPorts))
	forward := func(port int) string {
		return fmt.Sprintf("ovnEip: one, ipName: web.red, externalPort: '%d', internalPort: '22'", port)
	}
	c.Apply(object(objects.KindOvnDnatRule, "ssh", forward(22)), object(objects.KindOvnDnatRule, "late", forward(8080)),
		object(objects.KindRouterLBRule, "theirs", "ovnEip: one, vpc: blue, namespace: blue, "+webPorts))
	expect(t, c.Ready(objects.KindRouterLBRule.Named("web")), "Ready")
	expect(t, c.Ready(objects.KindOvnDnatRule.Named("ssh")), "Ready")
	expect(t, c.Ready(objects.KindOvnDnatRule.Named("late")), "Conflict", `RouterLBRule "web" forwards tcp 172.20.0.50:8080`)
	expect(t, c.Ready(objects.KindRouterLBRule.Named("theirs")), "Conflict", "in another Vpc")
	expectReached(t, c, "red/client", "172.20.0.50", 8080, "web")
	c.Delete(objects.KindOvnEip.Named("one"))
	expect(t, c.Ready(objects.KindOvnEip.Named("one")), "Terminating")
}
