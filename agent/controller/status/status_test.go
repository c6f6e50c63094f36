package status

import (
	"maps"
	"reflect"
	"testing"
	"time"

	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

func TestARejectionSaysWhatHoldsInstead(t *testing.T) {
	for want, rejection := range map[string]*objects.Rejection{
		"":                         nil,
		"spec: bad; it denies all": {Cause: "bad"},
		"spec: bad; its last valid spec stays in force": {Cause: "bad", IsReverted: true},
	} {
		vpc := &objects.Vpc{Meta: objects.Meta{Rejection: rejection}}
		got := RejectionOf(vpc, "it denies all").At("spec").Condition(objects.ConditionReady)
		if got.Message != want || (got.Status == objects.True) != (rejection == nil) {
			t.Errorf("got %+v, not %q", got, want)
		}
	}
}

func TestOnlyWhatAnObjectLacksIsPatchedAndOnlyByTheSiteThatDecides(t *testing.T) {
	ipIn := func(name, subnet string) *objects.IP {
		spec := objects.IPSpec{Subnet: subnet}
		return &objects.IP{Meta: objects.Meta{Name: name, Labels: spec.Labels()}, Spec: spec}
	}
	patchesAt := func(at site.Site) map[objects.Key]objects.Patch {
		e := derive.New(derivetest.Problems{})
		ips := derive.NewInput[objects.Key, *objects.IP](e, "IP")
		for _, name := range []string{"same", "moved", "stale"} {
			ips.Set(objects.KindIP.Named(name), ipIn(name, "blue"))
		}
		w := NewWriter(e, at, ips.Table, nil, nil)
		derive.Each(rows.Once(e), "wishes", func(r *derive.Run, _ rows.Only, _ struct{}) {
			w.WantIP(r, ipIn("same", "blue"))
			w.WantIP(r, ipIn("moved", "red"))
			w.WantIP(r, ipIn("new", "red"))
			for name, notes := range map[string]map[string]string{"whole": {"a": "1", "b": "2"}, "lacking": {"a": "1"}} {
				node := &objects.Node{Meta: objects.Meta{Name: name, UID: "u", Annotations: notes}}
				w.Patch(r, node, node.Status, objects.Patch{Status: node.Status, Annotations: map[string]string{"a": "1", "b": "2"}})
			}
		})
		patches := w.Close()
		e.Settle(time.Now())
		return maps.Collect(patches.All())
	}
	want := map[objects.Key]objects.Patch{}
	for _, p := range []objects.Patch{
		{Key: objects.KindIP.Named("moved"), Put: ipIn("moved", "red")},
		{Key: objects.KindIP.Named("new"), Put: ipIn("new", "red")},
		{Key: objects.KindIP.Named("stale"), Remove: true},
		{Key: objects.KindNode.Named("lacking"), UID: "u", Annotations: map[string]string{"b": "2"}},
	} {
		want[p.Key] = p
	}
	got := patchesAt(site.Central())
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, not %+v", got, want)
	}
	got = patchesAt(site.ZoneOf("lacking"))
	if len(got) > 0 {
		t.Errorf("a zone writes %+v", got)
	}
}
