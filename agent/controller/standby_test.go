package controller

import (
	"fmt"
	"runtime"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

func TestAStandbyAndAManagerStayFlat(t *testing.T) {
	const batch, rounds = 50, 30
	f := newFixture(t)
	standby := newController(derivetest.Problems{}, false, f.controller.Settings)
	manager := newController(derivetest.Problems{}, false, Settings{Scope: Scope{IsManager: true}})
	step := func() {
		f.settle()
		standby.compute(f.north.Data, nil, f.store.View().Objects)
		manager.compute(nil, nil, f.store.View().Objects)
	}
	for round := range 10 + rounds {
		for i := range batch {
			f.create(fmt.Sprint("p", round, "-", i), "", "")
		}
		step()
		for i := range batch {
			f.remove(fmt.Sprint("p", round, "-", i))
		}
		step()
	}
	// What each holds is what the heap loses with it, apart from the store's growing history.
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	withAll := heap()
	runtime.KeepAlive(standby)
	withoutStandby := heap()
	runtime.KeepAlive(manager)
	withoutManager := heap()
	f.controller = nil
	active := withoutManager - heap()
	runtime.KeepAlive(f)
	for name, held := range map[string]int{"standby": withAll - withoutStandby, "manager": withoutStandby - withoutManager} {
		if each := (held - active) / (batch * rounds); each > 60 {
			t.Errorf("the %s keeps %d bytes for each Pod that came and went", name, each)
		}
	}
}

func TestPortsAreRequestedForTheChassisOfTheirNode(t *testing.T) {
	f := newFixture(t)
	for _, object := range []objects.Object{
		&objects.Node{Meta: objects.Meta{Name: "a", Annotations: map[string]string{objects.AnnotationChassis: "id-of-a"}}},
		&objects.Node{Meta: objects.Meta{Name: "victim", Annotations: map[string]string{objects.AnnotationChassis: "a"}}},
		&objects.Pod{Meta: objects.Meta{Name: "here", Namespace: "ns"}, Spec: objects.PodSpec{NodeName: "a"}},
		&objects.Pod{Meta: objects.Meta{Name: "early", Namespace: "ns"}, Spec: objects.PodSpec{NodeName: "b"}},
	} {
		if _, err := f.store.Create(t.Context(), object); err != nil {
			t.Fatal(err)
		}
	}
	f.settle()
	got := map[string]string{}
	for port := range nb.LogicalSwitchPortTable.All(f.north.Data) {
		got[port.Name()] = port.Options().Get("requested-chassis")
	}
	if got["node-a"] != "id-of-a" || got["here.ns"] != "id-of-a" || got["early.ns"] != "b" || got["node-victim"] != "victim" {
		t.Errorf("the ports are requested for %v", got)
	}
}
