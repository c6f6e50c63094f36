package controller

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// load declares objects given as "apiVersion kind name spec", all in the namespace ns.
func (f *fixture) load(lines ...string) {
	f.t.Helper()
	dir, text := f.t.TempDir(), ""
	for _, line := range lines {
		words := strings.SplitN(line, " ", 4)
		if objects.Kind(words[1]).Namespaced() {
			words[2] += ", namespace: ns"
		}
		text += fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %s}\n", words[0], words[1], words[2], words[3])
	}
	if err := os.WriteFile(filepath.Join(dir, "all.yaml"), []byte(text), 0o600); err != nil {
		f.t.Fatal(err)
	}
	var source objects.Source
	if faults := manifest.Read(dir).Parse(&source); len(faults) > 0 {
		f.t.Fatal(faults)
	}
	var declared []objects.Object
	for _, d := range source.Manifests {
		declared = append(declared, d.Object)
	}
	f.declare(declared...)
}

func (f *fixture) add(object objects.Object) {
	if _, err := f.store.Create(f.t.Context(), object); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) rows() (n int) {
	f.settle()
	for _, table := range nb.Schema().Tables {
		n += f.north.Data.Len(table.Name)
	}
	return n
}

func TestAFullIPPoolHasNoFallbackAndKeepsOthersOut(t *testing.T) {
	f := newFixture(t)
	f.load("kubeovn.io/v1 IPPool few {subnet: ovn-default, ips: [10.16.0.2]}")
	for _, pod := range [][3]string{
		{"other", "", "10.16.0.3"}, {"a", "few", "10.16.0.2"}, {"b", "few", "SubnetFull"}, {"c", "none", "InvalidRequest"},
	} {
		f.add(&objects.Pod{
			Meta: objects.Meta{Name: pod[0], Namespace: "ns", Annotations: map[string]string{objects.AnnotationIPPool: pod[1]}},
		})
		f.expect(pod[0], pod[2])
	}
	f.remove("a")
	f.expect("b", "10.16.0.2")
}

func TestAStatefulSetsPodKeepsItsAddress(t *testing.T) {
	f := newFixture(t)
	set := &objects.StatefulSet{Meta: objects.Meta{Name: "db", Namespace: "ns"}}
	set.Spec.Replicas = 1
	f.add(set)
	for range 2 {
		f.add(&objects.Pod{
			Meta: objects.Meta{Name: "db-0", Namespace: "ns", Annotations: map[string]string{objects.AnnotationStatefulSet: "db"}},
		})
		f.expect("db-0", "10.16.0.2")
		f.remove("db-0")
		f.restart()
		f.create("thief", "", "10.16.0.2")
		f.expect("thief", "AddressInUse")
	}
	if err := f.store.Delete(t.Context(), set.Key(), ""); err != nil {
		t.Fatal(err)
	}
	f.expect("thief", "10.16.0.2")
}

func TestARestartWritesNothingAndAllRowsGoWithTheirObjects(t *testing.T) {
	f := newFixture(t)
	if err := f.north.Transact(t.Context(),
		ovsdb.Insert("Address_Set", ovsdb.NewUUID(), nb.AddressSetTable.Name.Is("foreign"))); err != nil {
		t.Fatal(err)
	}
	before := f.rows()
	f.load("kubeovn.io/v1 Subnet blue {cidrBlock: '10.0.0.0/24,fd00::/64', private: true, enableDHCP: true, gatewayType: centralized, "+
		"gatewayNode: host}",
		"v1 Service web {selector: {app: web}, ports: [{port: 80}]}",
		"networking.k8s.io/v1 NetworkPolicy web {podSelector: {}, ingress: [{from: [{podSelector: {}}], ports: [{port: http}, "+
			"{port: 80}]}]}")
	node := &objects.Node{Meta: objects.Meta{Name: "host"}}
	f.add(node)
	f.add(&objects.Pod{
		Meta: objects.Meta{
			Name: "a", Namespace: "ns", Labels: map[string]string{"app": "web"},
			Annotations: map[string]string{objects.AnnotationSubnet: "blue"},
		},
	})
	f.expect("a", "10.0.0.2,fd00::2")
	f.restart()
	if f.round() || len(f.problems) > 0 || f.north.Data.Len("Load_Balancer") != 1 {
		t.Errorf("a fresh controller has something to write, or the Service has no row; problems: %v", f.problems)
	}
	f.remove("a")
	f.declare()
	if err := f.store.Delete(t.Context(), node.Key(), ""); err != nil {
		t.Fatal(err)
	}
	f.restart()
	if f.rows() != before || f.north.Data.Len("Address_Set") == 0 {
		t.Errorf("there are %d rows, and were %d", f.rows(), before)
	}
}

func TestRowsGrowAsNodesPlusSubnets(t *testing.T) {
	rows := func(nodes, subnets int) int {
		f := newFixture(t)
		var lines []string
		for i := range subnets {
			lines = append(lines, fmt.Sprintf("kubeovn.io/v1 Subnet s%d {cidrBlock: 10.1.%[1]d.0/24, natOutgoing: true}", i))
		}
		f.load(lines...)
		for i := range nodes {
			f.add(&objects.Node{Meta: objects.Meta{Name: fmt.Sprint("h", i)}})
		}
		return f.rows()
	}
	if few, many := rows(6, 1)-rows(1, 1), rows(6, 6)-rows(1, 6); few != many || few == 0 {
		t.Errorf("five Nodes take %d rows beside one Subnet, and %d beside six", few, many)
	}
}

func (f *fixture) addHost(name, address string) {
	f.add(&objects.Node{Meta: objects.Meta{Name: name, Labels: map[string]string{objects.EgressLabel: ""}, Annotations: map[string]string{
		objects.AnnotationChassis: name, objects.AnnotationAddresses: address, objects.AnnotationNetworks: address + "/24",
		objects.AnnotationProviders: `{"ext": ""}`,
	}}})
}

func TestTheEdgeOutlastsARestartAndLeavesNothingBehind(t *testing.T) {
	f := newFixture(t)
	f.addHost("one", "192.0.2.1")
	f.addHost("two", "192.0.2.2")
	f.create("a", "", "")
	f.add(&objects.Pod{Meta: objects.Meta{Name: "router", Namespace: "gw"}, Spec: objects.PodSpec{NodeName: "two", HostNetwork: true}})
	before := f.rows()
	f.load("kubeovn.io/v1 Vlan flat {provider: ext}", "kubeovn.io/v1 Subnet external {cidrBlock: 172.20.0.0/24, vlan: flat}",
		"kubeovn.io/v1 Vpc red {enableExternal: true}", "kubeovn.io/v1 Subnet inner {vpc: red, default: true, cidrBlock: 10.1.0.0/24, "+
			"natOutgoing: true, enableMulticastSnoop: true}",
		"kubeovn.io/v1 VpcEgressGateway out {vpc: red, replicas: 2, trafficPolicy: Local, externalSubnet: external, policies: [{snat: "+
			"true, subnets: [inner]}]}",
		"k8s.ovn.org/v1 EgressIP fixed {egressIPs: [192.0.2.50, 192.0.2.51], namespaceSelector: {}}",
		"k8s.ovn.org/v1 EgressFirewall default {egress: [{type: Allow, to: {dnsName: a.example}}]}",
		"k8s.ovn.org/v1 EgressQoS default {egress: [{dscp: 1}]}",
		"k8s.ovn.org/v1 AdminPolicyBasedExternalRoute hops {from: {namespaceSelector: {}}, nextHops: {dynamic: [{podSelector: {}, "+
			"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gw}}}]}}")
	f.settle()
	for key, want := range map[objects.Key]string{
		objects.KindEgressIP.Named("fixed"): "192.0.2.50,192.0.2.51 one,two", objects.KindExternalRoute.Named("hops"): "hops 192.0.2.2 ",
		objects.KindEgressGateway.At("ns/out"): "Ready",
	} {
		if got := strings.Join(objects.Cells(f.store.View().Objects.Get(key)), " "); !strings.Contains(got, want) {
			t.Errorf("%v shows %q, not %q", key, got, want)
		}
	}
	f.restart()
	if f.round() || len(f.problems) > 0 {
		t.Errorf("a fresh controller has something to write; problems: %v", f.problems)
	}
	f.declare()
	if f.rows() != before || len(f.store.View().Objects.List(objects.KindVlan)) > 0 {
		t.Errorf("there are %d rows, and were %d; or the Vlan is left", f.rows(), before)
	}
}

func TestNodesOutsideOVNGetANetworkAndNoPort(t *testing.T) {
	f := newFixture(t)
	before := f.rows() - f.north.Data.Len("Address_Set")
	for _, node := range [][3]string{
		{"a", "10.132.0.0/24", "[10.132.0.0/24]"}, {"b", "", "[10.132.1.0/24]"}, {"c", "", "[]"}, {"d", "10.16.5.0/24", "[]"},
		{"e", "10.132.1.128/25", "[]"},
	} {
		f.add(&objects.Node{
			Meta: objects.Meta{
				Name: node[0], Labels: map[string]string{"os": "windows"},
				Annotations: map[string]string{objects.AnnotationHybridSubnet: node[1]},
			},
		})
		f.add(&objects.Pod{Meta: objects.Meta{Name: node[0], Namespace: "ns"}, Spec: objects.PodSpec{NodeName: node[0]}})
		f.settle()
		if fmt.Sprint(f.store.View().Node(node[0]).Status.HybridNetworks) != node[2] {
			t.Errorf("%s has %+v, not %s", node[0], f.store.View().Node(node[0]).Status, node[2])
		}
		f.restart()
	}
	if sets := f.north.Data.Len("Address_Set"); f.rows() != before+sets {
		t.Errorf("there are %d rows beside the address sets, and were %d", f.rows()-sets, before)
	}
}

func TestAddressesAsPeopleTypeThemGiveTheSameRows(t *testing.T) {
	clean := []string{
		"kubeovn.io/v1 Subnet blue {cidrBlock: '10.0.0.0/24,fd0a::/64', gateway: '10.0.0.9,fd0a::f', excludeIps: ['fd0a::1..fd0a::a'], " +
			"private: true, allowSubnets: ['fd0b::/64'], " +
			"enableDHCP: true, dhcpV4Options: 'lease_time=60,mtu=1300', gatewayType: centralized, gatewayNode: 'host,other', acls: " +
			"[{direction: to-lport, priority: 5, action: drop, match: 'ip6.src == fd0a::b'}]}",
		"kubeovn.io/v1 Vpc ovn-cluster {staticRoutes: [{cidr: 'fd0c::/64', nextHopIP: 'fd0a::c'}], policyRoutes: [{priority: 5, match: " +
			"'ip6.dst == fd0d::/64', action: reroute, nextHopIP: 'fd0a::c,fd0a::d'}]}",
		"kubeovn.io/v1 IPPool few {subnet: blue, ips: ['10.0.0.32/28', 'fd0a::f0..fd0a::ff'], namespaces: [ns]}",
		"v1 Service web {clusterIPs: ['fd0e::a'], externalIPs: ['fd0f::a'], selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}",
		"networking.k8s.io/v1 NetworkPolicy web {podSelector: {}, ingress: [{from: [{ipBlock: {cidr: 'fd0b::/64', except: " +
			"['fd0b::a000/120']}}], ports: [{port: 8080}]}]}",
		"k8s.ovn.org/v1 EgressFirewall default {egress: [{type: Deny, to: {cidrSelector: 'fd0f::/64'}}]}",
		"k8s.ovn.org/v1 EgressQoS default {egress: [{dscp: 5, dstCIDR: 'fd0f::/64'}]}",
	}
	f := newFixture(t)
	f.load(clean...)
	f.add(&objects.Node{Meta: objects.Meta{Name: "host"}})
	f.add(&objects.Pod{
		Meta: objects.Meta{
			Name: "a", Namespace: "ns", Labels: map[string]string{"app": "web"},
			Annotations: map[string]string{objects.AnnotationSubnet: "blue"},
		},
	})
	f.expect("a", "10.0.0.32,fd0a::f0")
	before, problems := f.north.Data, f.problems.String()

	var typed []string
	for _, line := range clean {
		line = regexp.MustCompile(`fd0[0-9a-f:]+`).ReplaceAllStringFunc(line, strings.ToUpper)
		typed = append(typed, strings.NewReplacer(",", ", ", "8080", `"8080"`, "::/", ":0:0::/").Replace(line))
	}
	f.load(typed...)
	f.settle()
	for _, table := range nb.Schema().Tables {
		if table.Name == nb.CoppTable.Table.Name {
			continue // a policy's record has its spec as it was typed, and makes no flow
		}
		for change := range ovsdb.Changes(before, f.north.Data, table.Name) {
			t.Errorf("%s: %v became %v", table.Name, change.Old, change.New)
		}
	}
	if f.problems.String() != problems {
		t.Errorf("the problems were %q, and are %q", problems, f.problems)
	}
}

func TestAPodCannotTakeThePortOfANodeOrASubnet(t *testing.T) {
	f := newFixture(t)
	f.create("node-late", "", "")
	f.expect("node-late", "10.16.0.2")
	f.addHost("early.ns", "192.0.2.1")
	f.addHost("late.ns", "192.0.2.2")
	overlay := "kubeovn.io/v1 Subnet blue.ns {cidrBlock: 10.1.0.0/24}"
	f.load(overlay, "kubeovn.io/v1 Vlan flat {provider: ext}", "kubeovn.io/v1 Subnet ns {cidrBlock: 172.20.0.0/24, vlan: flat}")
	for _, name := range []string{"node-early", "node-late", "localnet", "ovn-cluster-blue"} {
		f.create(name, "", "")
		f.expect(name, "Conflict")
	}
	owners := map[string]string{}
	for port := range nb.LogicalSwitchPortTable.All(f.north.Data) {
		owners[port.Name()] = port.ExternalIDs().Get(objects.OwnerKey)
	}
	for port, want := range map[string]string{
		"node-early.ns": "Node/early.ns", "node-late.ns": "Node/late.ns", "localnet.ns": "Subnet/ns", "ovn-cluster-blue.ns": "",
	} {
		if owners[port] != want {
			t.Errorf("the switch port %s is for %q, not %q", port, owners[port], want)
		}
	}
	f.load(overlay)
	f.expect("localnet", "10.16.0.3")
}

func TestAnAnnotationWithAnUnknownValueIsReported(t *testing.T) {
	for value, want := range map[string]string{
		"true": "", "false": "",
		"True": `not implemented, and without effect: ovn.kubernetes.io/port_security: "True" (expected true or false)`,
	} {
		blue := subnet("blue", "10.0.0.0/24")
		blue.Annotations = map[string]string{objects.AnnotationPortSecurity: value}
		f := newFixture(t, blue)
		f.settle()
		if got := f.store.View().Subnet("blue").Status.Conditions.Get(objects.ConditionSupported).Message; got != want {
			t.Errorf("with %q the Subnet says %q, not %q", value, got, want)
		}
	}
}
