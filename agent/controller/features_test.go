package controller

import (
	"fmt"
	"os"
	"path/filepath"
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
		if words[0] != "kubeovn.io/v1" {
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
	for _, pod := range [][3]string{{"other", "", "10.16.0.3"}, {"a", "few", "10.16.0.2"}, {"b", "few", "SubnetFull"}, {"c", "none", "InvalidRequest"}} {
		f.add(&objects.Pod{Meta: objects.Meta{Name: pod[0], Namespace: "ns", Annotations: map[string]string{objects.AnnotationIPPool: pod[1]}}})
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
		f.add(&objects.Pod{Meta: objects.Meta{Name: "db-0", Namespace: "ns", Annotations: map[string]string{objects.AnnotationStatefulSet: "db"}}})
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
	if err := f.north.Transact(t.Context(), ovsdb.Insert("Address_Set", ovsdb.NewUUID(), nb.AddressSetTable.Name.Is("foreign"))); err != nil {
		t.Fatal(err)
	}
	before := f.rows()
	f.load("kubeovn.io/v1 Subnet blue {cidrBlock: '10.0.0.0/24,fd00::/64', private: true, enableDHCP: true, gatewayType: centralized, gatewayNode: host}",
		"v1 Service web {selector: {app: web}, ports: [{port: 80}]}",
		"networking.k8s.io/v1 NetworkPolicy web {podSelector: {}, ingress: [{from: [{podSelector: {}}], ports: [{port: http}, {port: 80}]}]}")
	node := &objects.Node{Meta: objects.Meta{Name: "host"}}
	f.add(node)
	f.add(&objects.Pod{Meta: objects.Meta{Name: "a", Namespace: "ns", Labels: map[string]string{"app": "web"}, Annotations: map[string]string{objects.AnnotationSubnet: "blue"}}})
	f.expect("a", "10.0.0.2,fd00::2")
	if f.restart(); f.round() || len(f.problems) > 0 || f.north.Data.Len("Load_Balancer") != 1 {
		t.Errorf("a fresh controller has something to write, or the Service has no row; problems: %v", f.problems)
	}
	f.remove("a")
	f.declare()
	if err := f.store.Delete(t.Context(), node.Key(), ""); err != nil {
		t.Fatal(err)
	}
	if f.restart(); f.rows() != before || f.north.Data.Len("Address_Set") == 0 {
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
