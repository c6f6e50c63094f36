package controller

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kiln/agent/enforcement"
	"kiln/agent/objects"
)

func isolating(name, app string) *objects.NetworkPolicy {
	policy := &objects.NetworkPolicy{Meta: objects.Meta{Name: name, Namespace: "ns"}}
	policy.Spec.PodSelector.MatchLabels = map[string]string{"app": app}
	return policy
}

func (f *fixture) hear(standings map[string]enforcement.Standing) {
	f.controller.reports.Hear(&enforcement.News{Standings: standings})
	f.settle()
}

// expectReady takes no text for an object that is Ready.
func (f *fixture) expectReady(key objects.Key, text string) {
	f.t.Helper()
	f.settle()
	ready := objects.ConditionsOf(f.store.View().Objects.Get(key)).Get(objects.ConditionReady)
	if (ready.Status == objects.True) != (text == "") || !strings.Contains(ready.Message, text) {
		f.t.Errorf("%v: expected %q, and found %+v", key, text, ready)
	}
}

func TestAHostsFaultCostsOneWriteHoweverManyHostsHaveIt(t *testing.T) {
	service := &objects.Service{Meta: objects.Meta{Name: "web", Namespace: "ns"}}
	service.Spec.Ports = []objects.ServicePort{{Port: 80}}
	other := isolating("other", "web")
	f := newFixture(t, service, other)
	f.expectReady(service.Key(), "")

	fault := enforcement.Standing{Faults: map[objects.Key]string{service.Key(): "the table is full"}}
	standings := map[string]enforcement.Standing{}
	for i := 9; i >= 0; i-- {
		standings[fmt.Sprint("h", i)] = fault
		f.hear(standings)
		f.expectReady(service.Key(), "not in force on the host h9: the table is full")
	}
	f.expectReady(other.Key(), "")
	if f.store.View().Objects.Get(service.Key()).(*objects.Service).Status.Vpc != objects.DefaultVpc {
		t.Error("the other hosts no longer serve it")
	}

	t.Log("a controller that has not heard the hosts yet leaves it so")
	f.restart()
	f.expectReady(service.Key(), "h9")
	f.hear(map[string]enforcement.Standing{enforcement.Northd: fault})
	f.expectReady(service.Key(), "not in force in northd")
	f.hear(nil)
	f.expectReady(service.Key(), "")
}

func TestAStalledHostConcernsOnlyWhatItHasMissed(t *testing.T) {
	old, edited := isolating("old", "web"), isolating("edited", "db")
	late, elsewhere := isolating("late", "web"), isolating("elsewhere", "db")
	f := newFixture(t, old, edited)
	pod := &objects.Pod{
		Meta: objects.Meta{Name: "web", Namespace: "ns", Labels: map[string]string{"app": "web"}},
		Spec: objects.PodSpec{NodeName: "b"},
	}
	if _, err := f.store.Create(t.Context(), pod); err != nil {
		t.Fatal(err)
	}
	f.settle()
	stalled := map[string]enforcement.Standing{"b": {Obstacle: "it hangs", Since: time.Now()}}
	f.hear(stalled)
	f.declare(old, isolating("edited", "web"), late, elsewhere, subnet("empty", "10.1.0.0/24"))
	for range 2 {
		for _, key := range []objects.Key{edited.Key(), late.Key()} {
			f.expectReady(key, "not in force on the host b: it hangs")
		}
		for _, key := range []objects.Key{
			old.Key(), elsewhere.Key(), objects.KindSubnet.Named("empty"), objects.KindSubnet.Named(objects.DefaultSubnet),
		} {
			f.expectReady(key, "")
		}
		f.restart()
		f.hear(stalled)
	}
	f.hear(nil)
	f.expectReady(late.Key(), "")
}
