package judge_test

import (
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

// Earlier releases stored any value of the right JSON type in these fields.
func TestABadHostOptionLeavesTheRestInForce(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		const hop = "externalEgressGateway: 198.51.100.9, "
		key := objects.KindSubnet.Named("odd")
		c.Apply(subnet("odd", "cidrBlock: 10.1.0.0/24, externalEgressGateway: nowhere"))
		c.Pod("ns/odd", "a", prefix+"logical_switch: odd")
		c.Pod("ns/usual", "b", "")
		for settings, want := range map[string]string{
			"externalEgressGateway: nowhere":            `"nowhere" is not an IP address`,
			"externalEgressGateway: 'fd09::1'":          "cidrBlock lacks its IP family",
			"externalEgressGateway: 10.1.0.9":           "it is inside the Subnet",
			hop + "natOutgoing: true":                   "does not go with natOutgoing",
			hop + "policyRoutingPriority: 32766":        "is not from 1 to 32764",
			hop + "policyRoutingPriority: -1.5":         "is not from 1 to 32764",
			hop + "policyRoutingTableID: 255":           "the table 255 is reserved",
			hop + "policyRoutingTableID: 7012353":       "the table 7012353 is reserved",
			hop + "policyRoutingTableID: 4294967550":    "is not from 1 to 4294967295",
			hop + "policyRoutingTableID: 100":           "Ready",
			"u2oFeatures: {overlayOnlyRouting: true}":   "needs u2oInterconnection",
			"u2oFeatures: {overlayOnlyRouting: [sure]}": "takes true or false",
			"u2oFeatures: {}":                           "Ready",
		} {
			c.Apply(subnet("odd", "cidrBlock: 10.1.0.0/24, "+settings))
			if got := c.Ready(key); !strings.Contains(got, want) {
				t.Errorf("with %s, it is %s", settings, got)
			}
			c.Allows("ns/usual", "ns/odd")
		}

		c.Apply(object(objects.KindProviderNetwork, "ext", "defaultInterface: eth1, vlanInterfaces: [10], excludeNodes: [a, b, c]"))
		provider := c.Get(objects.KindProviderNetwork.Named("ext")).(*objects.ProviderNetwork)
		if got := c.Ready(provider.Key()); provider.Status.InForce == nil || !strings.Contains(got, "is not a name like eth1.10") {
			t.Errorf("the ProviderNetwork is %s, with %v in force", got, provider.Status.InForce)
		}
	})
}
