package judge_test

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
	"kiln/ovsdb"
)

var (
	anyName  = regexp.MustCompile(`"[a-z]\w+":`)
	anyValue = regexp.MustCompile(`:("[^"]*"|\d+|true|false)`)
)

// damagesOf returns a spec with each field misspelt, with each value of a wrong type, and cut short.
func damagesOf(spec string) (all []string) {
	for _, at := range anyName.FindAllStringIndex(spec, -1) {
		// Any name is right for a label.
		if !strings.HasSuffix(spec[:at[0]], `"matchLabels":{`) {
			all = append(all, spec[:at[0]+2]+spec[at[0]+1:])
		}
	}
	for _, at := range anyValue.FindAllStringIndex(spec, -1) {
		all = append(all, spec[:at[0]]+":[{}]"+spec[at[1]:])
	}
	return append(all, spec[:len(spec)/2])
}

func changedRows(before, after []*ovsdb.Snapshot) (tables []string) {
	for i := range before {
		for _, table := range before[i].Schema().Tables {
			for c := range ovsdb.Changes(before[i], after[i], table.Name) {
				if table.Name != "NB_Global" {
					tables = append(tables, fmt.Sprint(cmp.Or(c.Old, c.New).Table().Name, " old: ", c.Old != nil, " new: ", c.New != nil))
				}
			}
		}
	}
	return tables
}

// expectKept damages each object in every way, with a restart after some.
func expectKept(t *testing.T, c *judge.Cluster, manifests ...string) {
	t.Helper()
	c.ChecksReach = false
	c.Apply(manifests...)
	for _, manifest := range manifests {
		whole, _ := judge.Parse(manifest)
		for i, spec := range damagesOf(whole.Spec) {
			if ready := c.Ready(whole.Key); ready != "Ready" {
				t.Fatalf("%v is %s", whole.Key, ready)
			}
			before := c.Northbounds()
			damaged := whole
			damaged.Spec = spec
			c.Store(damaged)
			c.Settle()
			if i%4 == 0 {
				c.Restart()
			}
			changed := changedRows(before, c.Northbounds())
			if len(changed) > 0 || c.Ready(whole.Key) == "Ready" {
				t.Errorf("%v with %s\nis %s, and changes %q", whole.Key, spec, c.Ready(whole.Key), changed)
			}
			c.Store(whole)
			c.Settle()
		}
	}
}

func TestADamagedEditOfATenantsCloudChangesNoRow(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	c.Apply(vpc("green", "namespaces: [green]"), subnet("green-net", "default: true, cidrBlock: 10.3.0.0/24, vpc: green"),
		object(objects.KindService, "kube-system/kube-dns", "selector: {app: dns}, ports: [{port: 53, protocol: UDP}]"))
	c.Pod("kube-system/dns", "a", "")
	expectKept(t, c,
		object(objects.KindOvnEip, "one", "v4Ip: 172.20.0.50, externalSubnet: external"),
		object(objects.KindOvnEip, "two", "v4Ip: 172.20.0.52"),
		object(objects.KindOvnFip, "fip", "ovnEip: two, ipName: web.blue"),
		object(objects.KindOvnSnatRule, "snat", "ovnEip: one, vpcSubnet: red-net"),
		object(objects.KindOvnDnatRule, "ssh", "ovnEip: one, ipName: web.red, protocol: udp, externalPort: '22', internalPort: '22'"),
		object(objects.KindRouterLBRule, "web", "ovnEip: one, vpc: red, namespace: red, "+webPorts),
		object(objects.KindSwitchLBRule, "red", "vip: 192.0.2.80, namespace: red, sessionAffinity: ClientIP, "+webPorts),
		object(objects.KindVip, "gate", "subnet: red-net, namespace: red, v4ip: 10.1.0.50, selector: ['app: web']"),
		object(objects.KindQoSPolicy, "slow", "bindingType: EIP, bandwidthLimitRules: [{name: in, direction: ingress, rateMax: '1'}]"),
		object(objects.KindNATGateway, "gw", "vpc: green, subnet: green-net, lanIp: 10.3.0.254, externalSubnets: [external]"),
		object(objects.KindIptablesEIP, "gw", "natGwDp: gw, externalSubnet: external, v4ip: 172.20.0.51, qosPolicy: slow"),
		object(objects.KindIptablesEIP, "whole", "natGwDp: gw, externalSubnet: external"),
		object(objects.KindIptablesSnatRule, "gw", "eip: gw, internalCIDR: 10.3.0.0/24"),
		object(objects.KindIptablesFIPRule, "gw", "eip: whole, internalIp: 10.3.0.5"),
		object(objects.KindIptablesDnatRule, "gw", "eip: gw, internalIp: 10.3.0.6, protocol: udp, externalPort: '22', internalPort: '22'"),
		object(objects.KindVpcDNS, "red", "vpc: red, subnet: red-net"),
		object(objects.KindIPPool, "pool", "subnet: red-net, ips: [10.1.0.60], namespaces: [red]"),
	)
}

func TestADamagedEditOfARestrictionOrAWayChangesNoRow(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		c.Apply(group("group", ""))
		c.Pod("ns/grouped", "a", inGroups("group"))
		c.Apply("{kind: Node, metadata: {name: a, labels: {k8s.ovn.org/egress-assignable: ''}, " +
			"annotations: {" + objects.AnnotationNetworks + ": 198.51.100.1/24}}}")
		const ours = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ns}}"
		expectKept(t, c,
			group("group", ingress(groupRule(1, "drop", "10.2.0.0/24"))+egress(groupRule(2, "allow", "group"))+"namespaces: [ns]"),
			object(objects.KindClusterPolicy, "deny", "tier: Admin, priority: 1, "+toWeb+"ingress: [{action: Deny, "+strangers+"}]"),
			object(objects.KindBaselinePolicy, "default", toWeb+"ingress: [{action: Deny, "+strangers+"}]"),
			object(objects.KindEgressQoS, "ns/default", "egress: [{dscp: 46, dstCIDR: 203.0.113.0/24}]"),
			addressPool("lan", "addresses: [198.51.100.50-198.51.100.51], autoAssign: true, namespaces: [ns]"),
			object(objects.KindEgressIP, "out", "egressIPs: [198.51.100.70], "+ours),
		)
	})
}
