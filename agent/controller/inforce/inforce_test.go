package inforce

import (
	"testing"
	"time"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/enforcement"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

func TestAnObjectIsNotReadyWhileAHostLacksIt(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	nodes := derive.NewInput[string, *objects.Node](e, "Node")
	endpoints := derive.NewInput[objects.Key, *endpoint.Endpoint](e, "endpoint")
	reports := New(e, feed.New(e), site.Central(), nil, endpoints.Table, nil, nil)
	ready := derive.Map(nodes.Table, "ready", func(r *derive.Run, _ string, n *objects.Node) (objects.Condition, bool) {
		accepted := objects.Conditions{{Type: objects.ConditionReady, Status: objects.True}}
		return reports.Amend(r, n, accepted).Get(objects.ConditionReady), true
	})
	node := objects.Node{Meta: objects.Meta{Name: "a"}}
	nodes.Set("a", &node)
	// It also stores the condition, as the controller would.
	expect := func(standings map[string]enforcement.Standing, want string) {
		t.Helper()
		reports.Hear(&enforcement.News{Standings: standings})
		e.Settle(time.Now())
		got, _ := ready.Peek("a")
		if got.Message != want || (got.Status == objects.True) != (want == "") {
			t.Errorf("got %+v, not %q", got, want)
		}
		next := node
		next.Status.Conditions = objects.Conditions{got}
		nodes.Set("a", &next)
	}
	faulty := enforcement.Standing{Faults: map[objects.Key]string{node.Key(): "no room"}}
	stalled := enforcement.Standing{Obstacle: "it is down", Since: time.Unix(1, 0)}
	expect(nil, "")
	expect(map[string]enforcement.Standing{"c": faulty}, "not in force on the host c: no room")
	// The host that is named stays so, which saves a write.
	expect(map[string]enforcement.Standing{"b": faulty, "c": faulty}, "not in force on the host c: no room")
	expect(map[string]enforcement.Standing{"a": stalled}, "not in force on the host a: it is down")
	expect(map[string]enforcement.Standing{"b": stalled}, "")
}
