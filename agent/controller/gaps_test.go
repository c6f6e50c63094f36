package controller

import (
	"iter"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/store/storetest"
)

// lacking is a snapshot of a store that has not been able to list one kind.
type lacking struct {
	objects.Snapshot
	kind   objects.Kind
	extent objects.Extent
}

func (l lacking) Gaps() map[objects.Kind]objects.Gap {
	return map[objects.Kind]objects.Gap{l.kind: {Extent: l.extent, Cause: "the server says no"}}
}

func (l lacking) Changes(since objects.Snapshot, _ ...objects.Kind) iter.Seq[objects.Change] {
	earlier, _ := since.(lacking)
	changes := slices.Collect(l.Snapshot.Changes(earlier.Snapshot))
	return slices.Values(slices.DeleteFunc(changes, func(c objects.Change) bool { return c.Key.Kind == l.kind }))
}

func (l lacking) Get(key objects.Key) objects.Object {
	if key.Kind == l.kind {
		return nil
	}
	return l.Snapshot.Get(key)
}

func (f *fixture) settleWithout(kind objects.Kind, extent objects.Extent) {
	for range 6 {
		f.controller.compute(f.north.Data, nil, lacking{Snapshot: f.store.View().Objects, kind: kind, extent: extent})
		if err := f.controller.write(f.t.Context(), f.north, nil, f.store); err != nil {
			f.t.Fatal(err)
		}
	}
}

func TestAKindThatWasNeverListedIsNotTakenForEmpty(t *testing.T) {
	const admin = "policy.networking.k8s.io/v1alpha1 AdminNetworkPolicy deny "
	for _, kind := range objects.Kinds() {
		if kind.IsEssential() {
			continue
		}
		f := newFixture(t)
		f.load(
			"v1 Service web {type: LoadBalancer, ports: [{port: 80}]}",
			"kiln.internal/v1 LoadBalancerPool lan {addresses: [172.21.0.16/28]}",
			"networking.k8s.io/v1 NetworkPolicy web {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}",
			admin+"{priority: 1, subject: {namespaces: {}}, egress: [{action: Deny, to: [{networks: [192.0.2.0/24]}]}]}",
			"policy.networking.k8s.io/v1beta1 ClusterNetworkPolicy allow "+
				"{tier: Admin, priority: 2, subject: {namespaces: {}}, egress: [{action: Accept, to: [{networks: [192.0.0.0/8]}]}]}",
			"k8s.ovn.org/v1 EgressFirewall default {egress: [{type: Deny, to: {cidrSelector: '::/0'}}]}",
			"k8s.ovn.org/v1 EgressQoS default {egress: [{dscp: 7}]}",
			"kubeovn.io/v1 ProviderNetwork wire {defaultInterface: eth1}",
			"kubeovn.io/v1 Vlan ten {id: 10, provider: wire}",
			"kubeovn.io/v1 Subnet outside {cidrBlock: 172.20.0.0/24, vlan: ten}",
			"kubeovn.io/v1 VpcEgressGateway out {externalSubnet: outside, selectors: [{podSelector: {}}]}",
			"kubeovn.io/v1 SecurityGroup web {allowSameGroupTraffic: true, ingressRules: "+
				"[{ipVersion: ipv4, priority: 1, policy: allow, remoteType: securityGroup, remoteSecurityGroup: web}]}",
			"kubeovn.io/v1 OvnEip held {externalSubnet: outside}",
			"kubeovn.io/v1 VpcNatGateway gw {vpc: ovn-cluster, subnet: ovn-default, externalSubnets: [outside]}",
			"kubeovn.io/v1 IptablesEIP public {natGwDp: gw, externalSubnet: outside}",
			"k8s.ovn.org/v1 EgressIP fixed {egressIPs: [172.21.0.9], namespaceSelector: {}}",
		)
		f.add(&objects.EndpointSlice{
			Meta: objects.Meta{Name: "web", Namespace: "ns", Labels: map[string]string{objects.ServiceLabel: "web"}},
			Spec: objects.Endpoints{
				Endpoints: []objects.Endpoint{{Addresses: []string{"10.16.0.2"}}},
				Ports:     []objects.EndpointPort{{Port: 80}},
			},
		})
		f.add(&objects.Node{Meta: objects.Meta{Name: "host"}})
		f.create("old", "", "")
		f.add(&objects.Pod{
			Meta: objects.Meta{Name: "member", Namespace: "ns", Annotations: map[string]string{objects.AnnotationSecurityGroups: "web"}},
			Spec: objects.PodSpec{NodeName: "host"},
		})
		f.settle()
		before, records := f.north.Data, f.store.View().Objects
		f.restart()
		f.settleWithout(kind, objects.Unknown)
		for _, table := range nb.Schema().Tables {
			for change := range ovsdb.Changes(before, f.north.Data, table.Name) {
				t.Errorf("without %s, a row of %s goes from %v to %v", kind, table.Name, change.Old, change.New)
			}
		}
		for change := range f.store.View().Objects.Changes(records) {
			if change.Key.Kind == objects.KindIP || change.Key.Kind == objects.KindPod {
				t.Errorf("without %s, %v is changed", kind, change.Key)
			}
		}
		if !strings.Contains(f.problems.String(), "the kind "+string(kind)+": it cannot be listed") {
			t.Errorf("without %s, the problems are %q", kind, f.problems)
		}

		f.create("new", "", "")
		f.settleWithout(kind, objects.Unknown)
		refusal, waits := f.store.View().Pod("ns", "new").Status.Refusal()
		mustWait := kind.Restricts() || slices.Contains([]objects.Kind{
			objects.KindEgressGateway, objects.KindSecurityGroup, objects.KindOvnEip, objects.KindNATGateway, objects.KindIptablesEIP,
		}, kind)
		if waits != mustWait || waits && refusal.Reason != objects.ReasonKindUnknown {
			t.Errorf("without %s, a new Pod has %+v", kind, refusal)
		}
		f.settle()
		if _, hasPort := f.store.View().Pod("ns", "new").Port(); !hasPort || strings.Contains(f.problems.String(), "the kind") {
			t.Errorf("with %s back, the new Pod has no port, or the problems are %q", kind, f.problems)
		}
	}
}

func TestAKindThatIsNotServedIsEmptyOnlyIfItHasNoRows(t *testing.T) {
	f := newFixture(t)
	f.load("k8s.ovn.org/v1 EgressFirewall default {egress: [{type: Deny, to: {cidrSelector: 0.0.0.0/0}}]}")
	f.create("old", "", "")
	rows := f.rows()
	f.restart()
	f.settleWithout(objects.KindEgressFirewall, objects.Absent)
	if f.north.Data.Len("ACL") == 0 || !strings.Contains(f.problems.String(), "the kind EgressFirewall: what its objects made stays") {
		t.Errorf("the firewall's rows are gone, or the problems are %q", f.problems)
	}
	if f.rows() != rows {
		t.Error("the rows differ once the kind is back")
	}
	f.restart()
	f.create("new", "", "")
	f.settleWithout(objects.KindAdminPolicy, objects.Absent)
	if _, hasPort := f.store.View().Pod("ns", "new").Port(); !hasPort || len(f.problems) > 0 {
		t.Errorf("a kind that was never in use keeps a Pod waiting, or gives the problems %q", f.problems)
	}
}

func TestAStoredSpecThatDoesNotDecodeChangesNoRow(t *testing.T) {
	database := storetest.New(t, kilndb.Schema())
	f := newFixture(t)
	f.store = embedded.Open(database.Open)
	defer f.store.Close()
	conn := database.Open(ovsdb.Subscription{Database: kilndb.Name, Tables: []string{"Object"}})
	defer conn.Close()
	f.load(
		"kubeovn.io/v1 Vpc shop {policyRoutes: [{priority: 9, match: 'ip4.dst == 10.9.0.1', action: drop}]}",
		"kubeovn.io/v1 Subnet blue {vpc: shop, cidrBlock: '10.0.0.0/24,fd00::/64', private: true, namespaces: [ns]}",
		"networking.k8s.io/v1 NetworkPolicy web {podSelector: {}, ingress: [{ports: [{port: 80}]}]}",
		"v1 Service web {selector: {app: web}, ports: [{port: 80}]}",
	)
	f.create("a", "blue", "")
	f.settle()
	before, table := f.north.Data, kilndb.ObjectTable
	for _, spec := range []string{`not JSON`, `{"ingress": 7, "private": 7, "ports": 7, "policyRoutes": 7}`} {
		for row := range table.All(conn.View().Data) {
			if err := conn.Transact(t.Context(), ovsdb.Update("Object", row.UUID(), table.Spec.Is(spec))); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 {
			f.settle()
			for _, table := range nb.Schema().Tables {
				for change := range ovsdb.Changes(before, f.north.Data, table.Name) {
					t.Errorf("with %s, a row of %s goes from %v to %v", spec, table.Name, change.Old, change.New)
				}
			}
			for _, subject := range []string{`Vpc "shop"`, `Subnet "blue"`, `NetworkPolicy "ns/web"`, `Service "ns/web"`} {
				if !strings.Contains(f.problems.String(), subject+": spec") {
					t.Errorf("%s is not among the problems %q", subject, f.problems)
				}
			}
			f.restart()
		}
	}
}
