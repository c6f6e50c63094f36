package judge_test

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
	"kiln/ovsdb/nb"
)

// foreignIP is as Kube-OVN labels it.
func foreignIP(pod, address string) string {
	return fmt.Sprintf(`{kind: IP, metadata: {name: %s.ns, labels: {ovn.kubernetes.io/subnet: small, ovn.kubernetes.io/node-name: a,
		small: ''}}, spec: {podName: %[1]s, namespace: ns, subnet: small, ipAddress: %s, macAddress: '02:00:00:00:00:07'}}`, pod, address)
}

const smallSubnet = "{kind: Subnet, metadata: {name: small}, spec: {cidrBlock: 10.1.0.0/16, namespaces: [ns]}}"

func TestAForeignIPObjectStaysAndReservesItsAddress(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(smallSubnet)
		first := c.Pod("ns/probe", "a", "")
		c.Delete(objects.PodKey("ns", "probe"))
		if c.Get(objects.KindIP.Named("probe.ns")) != nil {
			t.Error("kiln's own IP object has outlasted its Pod")
		}
		c.Apply(foreignIP("absent", first))
		c.LoseDatabases()
		if got := c.Pod("ns/other", "a", ""); got == first {
			t.Errorf("the reserved %s was given out", got)
		}
		expect(t, c.Pod("ns/thief", "a", "ovn.kubernetes.io/ip_address: "+first), string(objects.ReasonAddressInUse))
		expect(t, c.Get(objects.KindIP.Named("absent.ns")).(*objects.IP).Spec.IPAddress, first)
		c.Delete(objects.KindIP.Named("absent.ns"))
		expect(t, c.Addresses("ns/thief"), first)
	})
}

func TestThePodOfAForeignIPObjectGetsItsAddress(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply(smallSubnet, foreignIP("db-0", "10.1.0.77"), foreignIP("given", "10.1.0.78"))
	expect(t, c.Pod("ns/db-0", "b", ""), "10.1.0.77")
	expect(t, c.Get(objects.PodKey("ns", "db-0")).Metadata().Annotations[objects.AnnotationMACAddress], "02:00:00:00:00:07")
	c.Delete(objects.PodKey("ns", "db-0"))
	expect(t, c.Pod("ns/db-0", "a", ""), "10.1.0.77")

	c.Apply("{kind: IP, metadata: {name: given.ns, labels: {kiln/adopted: 'true'}}, spec: {subnet: small, ipAddress: 10.1.0.78}}")
	if c.Get(objects.KindIP.Named("given.ns")) != nil {
		t.Error("an IP object that was given to kiln stays without a Pod")
	}
}

func TestASubnetKeepsItsGatewaysMAC(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply("{kind: Subnet, metadata: {name: red, annotations: {kiln/gateway-mac: '02:00:00:00:00:99'}}, spec: {cidrBlock: 10.1.0.0/24}}",
		"{kind: Subnet, metadata: {name: bad, annotations: {kiln/gateway-mac: 'ff:00:00:00:00:99'}}, spec: {cidrBlock: 10.2.0.0/24}}")
	north, _ := c.Databases()
	ports := nb.LogicalRouterPortTable
	expect(t, ports.MAC.Of(north.Find(ports.Table.Name, ports.Name.Equals("ovn-cluster-red"))), "02:00:00:00:00:99")
	expect(t, c.Problems(), `Subnet "bad"`, "is no unicast MAC")
	c.Pod("ns/near", "a", "ovn.kubernetes.io/logical_switch: red")
	c.Pod("ns/far", "b", "")
	c.Allows("ns/near", "ns/far")
}
