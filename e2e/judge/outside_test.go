package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/trace"
	"kiln/e2e/judge"
)

// storyOf tells each way of a packet in one line: its events, its end, and the addresses with which it arrives.
func storyOf(c *judge.Cluster, from, to string, port uint16) string {
	var ways []string
	for _, path := range c.Trace(judge.Packet{From: from, To: to, Port: port}) {
		words := []string{path.Summary}
		if path.Verdict == trace.Delivered {
			words = append(words, fmt.Sprintf("as %v to %v", path.From.Addr(), path.To))
		}
		for _, step := range path.Steps {
			if step.Event != "" {
				words = append(words, step.Event+" @"+step.Chassis)
			}
		}
		ways = append(ways, strings.Join(words, "; "))
	}
	return strings.Join(ways, "\n")
}

func withPublicRange(t *testing.T) *judge.Cluster {
	c := withPublicNetwork(t, judge.Central)
	c.Apply(subnet("external", "cidrBlock: '172.20.0.0/24,fd20::/64', vlan: flat, excludeIps: [172.20.0.50..172.20.0.60]"))
	c.Pod("red/db", "b", prefix+"ip_address: '10.1.0.6,fd01::6'")
	return c
}

func TestAClientOutsideReachesAVpcsPublicAddresses(t *testing.T) {
	c := withPublicRange(t)
	for _, number := range []int{50, 51, 52, 60} {
		c.Apply(object(objects.KindOvnEip, fmt.Sprint("a", number), fmt.Sprintf("v4Ip: 172.20.0.%d, v6Ip: 'fd20::%[1]d'", number)))
	}
	c.Apply(object(objects.KindOvnFip, "db", "ovnEip: a50, ipName: db.red"),
		object(objects.KindOvnFip, "theirs", "ovnEip: a60, ipName: web.blue"),
		object(objects.KindOvnDnatRule, "web", "ovnEip: a51, ipName: web.red, externalPort: '8080', internalPort: '80'"))
	expect(t, storyOf(c, outside, "172.20.0.50", 80), "delivered to Pod red/db on b", "as "+outside+" to 10.1.0.6:80",
		"in by localnet.external @a", "by OvnFip db")
	expect(t, storyOf(c, "2001:db8:9::1", "fd20::50", 80), "delivered to Pod red/db on b", "to [fd01::6]:80")
	expect(t, storyOf(c, "172.20.0.1", "172.20.0.60", 80), "delivered to Pod blue/web on a")
	expect(t, storyOf(c, outside, "172.20.0.51", 8080), "delivered to Pod red/web on a", ":80;", "by OvnDnatRule web")
	c.Allows(outside, "172.20.0.50")
	c.Blocks(outside, "172.20.0.51")
	expect(t, storyOf(c, outside, "172.20.0.52", 80), "dropped: no router or port on the physical network ext has")

	t.Log("from another Vpc, and from its own")
	expect(t, storyOf(c, "blue/web", "172.20.0.50", 80), "delivered to Pod red/db on b", "as 172.20.0.60")
	expect(t, storyOf(c, "red/web", "172.20.0.50", 80), "delivered to Pod red/db on b", "as 172.20.0.")

	t.Log("a distributed address is dialled at its Pod's host")
	c.Apply(object(objects.KindOvnFip, "db", "ovnEip: a50, ipName: db.red, type: distributed"))
	expect(t, storyOf(c, outside, "172.20.0.50", 80), "delivered to Pod red/db on b", "in by localnet.external @b")
	expect(t, storyOf(c, "blue/web", "172.20.0.50", 80), "delivered to Pod red/db on b", "by the physical network ext to b")

	t.Log("a security group sees the real client")
	c.Apply(group("door", ingress(groupRule(1, "allow", outside))))
	c.Pod("red/db", "b", inGroups("door"))
	c.Allows(outside, "172.20.0.50")
	c.Blocks("192.0.2.99", "172.20.0.50")
}

func TestAClientOutsideReachesANATGatewaysAddresses(t *testing.T) {
	c := withPublicRange(t)
	address := func(number int) string {
		spec := fmt.Sprint("natGwDp: gw, externalSubnet: external, v4ip: 172.20.0.", number)
		return object(objects.KindIptablesEIP, fmt.Sprint("a", number), spec)
	}
	forward := func(name, inner string) string {
		spec := "eip: a51, externalPort: '8080', internalPort: '80', type: share, internalIp: " + inner
		return object(objects.KindIptablesDnatRule, name, spec)
	}
	c.Apply(vpc("red", "namespaces: [red]"),
		object(objects.KindNATGateway, "gw", "vpc: red, subnet: red-net, externalSubnets: [external], internalSubnets: [red-net]"),
		address(50), address(51), object(objects.KindIptablesFIPRule, "db", "eip: a50, internalIp: 10.1.0.6"),
		forward("db", "10.1.0.6"), forward("web", c.Address("red/web")))
	expect(t, storyOf(c, outside, "172.20.0.50", 80), "delivered to Pod red/db on b", "in by localnet.external", "by IptablesFIPRule db")
	expect(t, storyOf(c, outside, "172.20.0.51", 8080), "delivered", "to Pod red/db on b", "to Pod red/web on a")
	c.Blocks(outside, "172.20.0.51")
	c.Delete(objects.KindIptablesFIPRule.Named("db"))
	c.Blocks(outside, "172.20.0.50")
}
