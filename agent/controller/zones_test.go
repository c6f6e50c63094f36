package controller

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"kiln/agent/controller/owned"
	"kiln/agent/derive/derivetest"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// newZones returns a manager, and then a zone for each name, on one store.
func newZones(t *testing.T, names []string, declared ...objects.Object) (all []*fixture, settle func()) {
	manager := newFixture(t, declared...)
	manager.scope, all = Scope{IsManager: true}, []*fixture{manager}
	manager.restart()
	for i, name := range names {
		manager.addHost(name, fmt.Sprint("192.0.2.", 1+i))
		zone := &fixture{t: t, north: derivetest.NewDatabase(nb.Schema()), store: manager.store, scope: Scope{Zone: name}}
		zone.restart()
		all = append(all, zone)
	}
	return all, func() {
		for range 4 {
			for _, f := range all {
				f.settle()
			}
		}
	}
}

func podOn(node, name, subnet string) *objects.Pod {
	return &objects.Pod{
		Spec: objects.PodSpec{NodeName: node}, Meta: objects.Meta{
			Name: name, Namespace: "ns", Annotations: map[string]string{objects.AnnotationSubnet: subnet},
		},
	}
}

func TestZonesGiveNoAddressTwice(t *testing.T) {
	names := []string{"a", "b", "c"}
	all, settle := newZones(t, names, subnet("blue", "10.0.0.0/26,fd00::/120"))
	r, store := rand.New(rand.NewPCG(1, 1)), all[0].store
	for step := range 600 {
		switch f, name := all[r.IntN(len(all))], fmt.Sprint("p", r.IntN(90)); r.IntN(10) {
		case 0:
			f.restart()
		case 1:
			f.north = derivetest.NewDatabase(nb.Schema())
		case 2:
			f.remove(name)
		case 3, 4, 5:
			f.round()
		default:
			_, _ = store.Create(t.Context(), podOn(names[r.IntN(4)%3], name, "blue"))
		}
		if step%100 == 99 {
			settle()
		}
		holders := map[netip.Addr]string{}
		for _, pod := range objects.ListOf[*objects.Pod](store.View(), objects.KindPod) {
			port, _ := pod.Port()
			for _, ip := range port.IPs() {
				if holders[ip] != "" || !ipam.IsWithin(ip, store.View().Node(pod.Spec.NodeName).Status.Zone.Blocks["blue"]) {
					t.Fatalf("step %d: %s has %v, which is outside its blocks, or also that of %q", step, pod.Name, ip, holders[ip])
				}
				holders[ip] = pod.Name
			}
		}
		if step == 599 && len(holders) < 2*50 {
			t.Errorf("only %d addresses were given", len(holders))
		}
	}
}

func TestALocalPodCostsTheSameAmongFewAndManyZones(t *testing.T) {
	cost := func(others int) string {
		all, settle := newZones(t, []string{"a"})
		for i := range others {
			all[0].addHost(fmt.Sprint("h", i), fmt.Sprint("192.0.2.", 10+i))
		}
		settle()
		zone := all[1]
		measure := func(pod *objects.Pod) (runs, writes uint64) {
			runs, writes = zone.controller.engine.Steps(), zone.controller.sink.Written()
			zone.add(pod)
			zone.settle()
			return zone.controller.engine.Steps() - runs, zone.controller.sink.Written() - writes
		}
		for i := range others {
			far, ip := podOn(fmt.Sprint("h", i), fmt.Sprint("far", i), ""),
				zone.store.View().Node(fmt.Sprint("h", i)).Status.Zone.Blocks[objects.DefaultSubnet][0].Addr().Next().Next()
			far.Annotations = objects.Port{
				Subnet: objects.DefaultSubnet, MAC: owned.MACOf(far.Name), Addresses: []objects.Address{
					{IP: netip.PrefixFrom(ip, 16), Gateway: netip.MustParseAddr("10.16.0.1")},
				},
			}.Annotations()
			if _, writes := measure(far); writes != 0 {
				t.Errorf("a far Pod that nothing selects costs %d writes", writes)
			}
		}
		measure(podOn("a", "first", ""))
		return fmt.Sprint(measure(podOn("a", "second", "")))
	}
	if few, many := cost(2), cost(40); few != many || strings.HasSuffix(few, " 0") {
		t.Errorf("runs and writes are %s among few, and %s among many", few, many)
	}
}

func TestAnAuditNamesTheObjectAndTheRow(t *testing.T) {
	all, settle := newZones(t, []string{"a"})
	zone := all[1]
	zone.add(podOn("a", "web", ""))
	settle()
	audit := func() (found []string) {
		for _, d := range Audit(Config{Settings: zone.controller.Settings, Objects: zone.store}, zone.north.Data,
			ovsdb.NewSnapshot(sb.Schema()), zone.store.View().Objects) {
			found = append(found, fmt.Sprint(d.IDs.Get(objects.OwnerKey), " ", d.Table, " ", d.Name, ": ", d.What))
		}
		return found
	}
	if found := audit(); len(found) > 0 {
		t.Errorf("a sound zone differs: %q", found)
	}
	for port := range nb.LogicalSwitchPortTable.All(zone.north.Data) {
		if port.Name() == "web.ns" && zone.north.Transact(t.Context(),
			ovsdb.Update("Logical_Switch_Port", port.UUID(), nb.LogicalSwitchPortTable.Type.Is("localport"))) != nil {
			t.Fatal("the fault cannot be planted")
		}
	}
	if found := audit(); !slices.Equal(found, []string{"Pod/ns/web Logical_Switch_Port web.ns: its columns differ"}) {
		t.Errorf("it finds %q", found)
	}
}
