package cobaltcore

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

func decode[T any](format string, args ...any) (value T) {
	if err := json.Unmarshal(fmt.Appendf(nil, format, args...), &value); err != nil {
		panic(err)
	}
	return value
}

const isReady = `"status": {"conditions": [{"type": "Ready", "status": "True"}]}`

func newWorld() world {
	w := world{
		classes: map[string]*class{}, centrals: map[string]centralObject{}, nodes: map[string]nodeObject{},
		assignments: map[string]assignment{}, pods: map[string]podObject{}, daemonSets: map[string]daemonSet{},
	}
	for _, name := range []string{"east", "west"} {
		w.centrals[name] = decode[centralObject](`{"status": {"clientSecretName": %q, "southbound": {"internalDbAddress": "ssl:%[1]s:6642"},
			"northbound": {"internalDbAddress": "ssl:%[1]s:6641"}}}`, name)
	}
	return w
}

// addClass makes one that selects its own name as a label, and is younger than all before it.
func (w world) addClass(name, central, more string) {
	object := decode[chassisObject](`{"metadata": {"name": %q, "finalizers": [%q]},
		"spec": {"centralRef": {"name": %q}, "nodeSelector": {%[1]q: ""}%[4]s}}`, name, finalizer, central, more)
	object.Metadata.Created = time.Unix(int64(len(w.classes)), 0)
	w.classes[name] = readClass(object, false)
}

func (w world) label(node string, labels ...string) {
	n := decode[nodeObject](`{"metadata": {"labels": {}}, %s}`, isReady)
	for _, label := range labels {
		n.Metadata.Labels[label] = ""
	}
	w.nodes[node] = n
}

// step carries out a plan, and describes what the Node n then has. The host answers unless it is silent.
func (w world) step(said *report) string {
	p := w.plan()
	clear(w.assignments)
	o, isAssigned := p["n"]
	if !isAssigned {
		return "none"
	}
	w.assignments["n"] = assignment{Spec: o, Status: said}
	if o.Leaving {
		return "leaves " + o.Class
	}
	return o.Class + " at " + o.Central.Southbound
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANodeStaysWithOneOVNChassisAndLeavesBeforeItChangesItsCentral(t *testing.T) {
	w := newWorld()
	stays, hasLeft := &report{}, &report{HasLeft: true}
	w.addClass("old", "east", "")
	w.addClass("young", "east", "")
	w.addClass("far", "west", "")
	w.label("n", "young")
	expect(t, w.step(stays), "young at ssl:east:6642")
	w.label("n", "young", "old")
	expect(t, w.step(stays), "young at")
	expect(t, w.checkSelection(w.classes["old"], w.plan()).reason, "Conflict")
	w.label("n", "old")
	expect(t, w.step(stays), "old at")
	delete(w.centrals, "east")
	expect(t, w.step(stays), "old at ssl:east:6642")
	w.label("n", "far")
	expect(t, w.step(stays), "leaves old")
	expect(t, w.step(hasLeft), "leaves old")
	expect(t, w.step(nil), "none")
	expect(t, w.step(nil), "far at ssl:west:6642")

	t.Log("a host that has never answered has nothing to undo")
	w.label("n")
	expect(t, w.step(nil), "leaves far")
	expect(t, w.step(nil), "none")

	t.Log("of two that come at once the older wins, and a deleted Node is not waited for")
	w.addClass("younger", "west", "")
	w.label("n", "younger", "far")
	expect(t, w.step(stays), "far at")
	delete(w.nodes, "n")
	expect(t, w.step(stays), "none")
}

func TestABadOVNChassisIsNamedAndChangesNothing(t *testing.T) {
	mappings := func(a, b string) string {
		return fmt.Sprintf(`, "bridgeMappings": [{"physicalNetwork": "a", "bridge": "br-a"}, {"physicalNetwork": %q, "bridge": %q}]`, a, b)
	}
	for more, want := range map[string]string{
		`, "encapType": "gre"`:              "spec.encapType",
		`, "remoteProbeIntervalMs": -1`:     "spec.remoteProbeIntervalMs",
		`, "remoteProbeIntervalMs": "soon"`: "remoteProbeIntervalMs",
		`, "gateway": {}`:                   "spec.gateway.nodeSelector",
		`, "gateway": {"selector": {}}`:     "selector",
		`, "gateways": {}`:                  "spec.gateways is no field",
		`, "targetClusterRef": {}`:          "not supported",
		mappings("a", "br-b"):               "repeats",
		mappings("b", "br-a"):               "repeats",
		mappings("b:x,c", "br-b"):           "[1].physicalNetwork",
		mappings("b", "br-int"):             "integration bridge",
	} {
		w := newWorld()
		w.addClass("c", "east", mappings("b", "br-b"))
		w.label("n", "c")
		w.step(&report{})
		before := w.plan()["n"]
		w.addClass("c", "east", more)
		w.label("n")
		w.label("other", "c")
		if p := w.plan(); len(p) != 1 || len(before.BridgeMappings) != 2 || !p["n"].equal(before) {
			t.Errorf("%s gives %+v", more, p)
		}
		expect(t, w.statusOf(w.classes["c"], w.plan(), nil, time.Now()).Conditions[0].Message, want)
	}
}

func TestPodsAreReplacedOneAtATime(t *testing.T) {
	w := newWorld()
	p := plan{}
	for _, node := range []string{"a", "b", "dead"} {
		w.label(node)
		p[node] = orders{Central: central{Name: "east", Secret: "new"}}
	}
	w.nodes["dead"] = nodeObject{}
	sets := daemonSetsFor(p, PodSpec{}, &PodSpec{})
	wanted := sets["kiln-chassis-east"]
	w.daemonSets = sets
	current := wanted.Spec.Template.Metadata.Annotations[podKey]
	run := func(node, template, status string) {
		w.pods[node] = decode[podObject](`{"metadata": {"name": %q, "labels": %s, "annotations": {%q: %q}},
			"spec": {"nodeName": %[1]q}, %[5]s}`,
			node, textOf(wanted.Metadata.Labels), podKey, template, status)
	}
	const isNotReady = `"status": {}`
	for _, c := range []struct {
		a, aStatus, bStatus string
		want                []string
	}{
		{"old", isReady, isReady, []string{"a"}},
		{current, isNotReady, isReady, nil},
		{current, isReady, isReady, []string{"b"}},
		{"old", isReady, isNotReady, []string{"b"}},
	} {
		run("a", c.a, c.aStatus)
		run("b", "old", c.bStatus)
		if got := w.podsToReplace(wanted); !slices.Equal(got, c.want) {
			t.Errorf("%+v replaces %v", c, got)
		}
	}
}

func TestMappingsOfOthersStayOnASharedHost(t *testing.T) {
	ids := map[string]string{mappingsKey: "lan:br-lan,old:br-old", ownMappingsKey: "old:br-old"}
	wanted := []mapping{{"lan", "br-x"}, {"new", "br-new"}}
	keys, conflict := mappingKeys(ids, wanted, true)
	expect(t, fmt.Sprint(keys.Set[mappingsKey], ";", conflict), "lan:br-lan,new:br-new;lan:br-x is left out")
	keys, conflict = mappingKeys(ids, wanted, false)
	expect(t, fmt.Sprint(keys.Set[mappingsKey], ";", conflict), "lan:br-x,new:br-new;<nil>")
}

func TestVXLANIsRefusedOnlyWithKilnsOwnCentral(t *testing.T) {
	const spec = `{"spec": {"centralRef": {"name": "east"}, "nodeSelector": {"a": ""}, "encapType": %q}}`
	for _, c := range []struct {
		encapType     string
		hasOwnCentral bool
		reason        string
	}{{"vxlan", true, "Unsupported"}, {"vxlan", false, ""}, {"geneve", true, ""}} {
		fault := readClass(decode[chassisObject](spec, c.encapType), c.hasOwnCentral).fault
		if fault.reason != c.reason {
			t.Errorf("%+v: %+v", c, fault)
		}
	}
}
