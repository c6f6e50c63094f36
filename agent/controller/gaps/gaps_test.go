package gaps

import (
	"strings"
	"testing"
	"time"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// after returns the gaps after one round in which a kind cannot be followed.
func after(north *ovsdb.Snapshot, kind objects.Kind, extent objects.Extent) *Gaps {
	e := derive.New(derivetest.Problems{})
	f := feed.New(e)
	g := New(e, f, nil, nil)
	found := map[objects.Kind]objects.Gap{kind: {Extent: extent, Cause: "it is forbidden"}}
	f.Gaps.Replace(found)
	g.Pull(north, found)
	e.Settle(time.Now())
	return g
}

func TestNewPodsWaitOnlyForAKindThatMayGovernThem(t *testing.T) {
	db := derivetest.NewDatabase(nb.Schema())
	owner := owned.ExternalIDs.Is(owned.By(objects.KindEgressGateway.At("shop/out")))
	if err := db.Transact(t.Context(), ovsdb.Insert(nb.LogicalRouterTable.Table.Name, ovsdb.NewUUID(), owner)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		kind             objects.Kind
		extent           objects.Extent
		isInDoubt, waits bool
	}{
		{kind: objects.KindAdminPolicy, extent: objects.Unknown, isInDoubt: true, waits: true},
		{kind: objects.KindAdminPolicy, extent: objects.Absent},
		{kind: objects.KindEgressIP, extent: objects.Unknown, isInDoubt: true},
		{kind: objects.KindEgressGateway, extent: objects.Absent, isInDoubt: true, waits: true},
		{kind: objects.KindNamespace, extent: objects.Stale, waits: true},
	} {
		g := after(db.Data, c.kind, c.extent)
		why, waits := g.PodsWait.Peek(rows.Only{})
		if g.DoubtsAny(c.kind) != c.isInDoubt || waits != c.waits || waits && !strings.HasSuffix(why.Message, "it is forbidden") {
			t.Errorf("%+v: the doubt is %v, and the refusal %+v", c, g.DoubtsAny(c.kind), why)
		}
	}
}

func TestNoPatchTakesAwayWhatAnUnlistedKindMayHaveGiven(t *testing.T) {
	g := after(nil, objects.KindEndpointSlice, objects.Unknown)
	ip := objects.KindIP.Named("web.shop")
	for _, c := range []struct {
		patch objects.Patch
		goes  bool
	}{
		{patch: objects.Patch{Key: ip, Put: &objects.IP{}}, goes: true},
		{patch: objects.Patch{Key: ip, UID: "u", Remove: true}},
		{patch: objects.Patch{Key: objects.KindService.At("shop/web")}},
		{patch: objects.Patch{Key: objects.PodKey("shop", "web")}, goes: true},
		{patch: objects.Patch{Key: objects.KindNode.Named("a"), Annotations: map[string]string{"note": ""}}},
		{patch: objects.Patch{Key: objects.KindNode.Named("a"), Annotations: map[string]string{"note": "new"}}, goes: true},
	} {
		_, goes := g.Trim(c.patch)
		if goes != c.goes {
			t.Errorf("%+v: got %v", c, goes)
		}
	}
}

func TestAKindThatIsNotServedIsInDoubtByARowOfAnyTable(t *testing.T) {
	for _, table := range []string{"Address_Set", "Port_Group", "Load_Balancer", "Logical_Switch"} {
		db := derivetest.NewDatabase(nb.Schema())
		owner := owned.ExternalIDs.Is(owned.By(objects.KindEgressQoS.At("shop/default")))
		if err := db.Transact(t.Context(), ovsdb.Insert(table, ovsdb.NewUUID(), owner)); err != nil {
			t.Fatal(err)
		}
		if !after(db.Data, objects.KindEgressQoS, objects.Absent).DoubtsAny(objects.KindEgressQoS) {
			t.Errorf("a row of %s raises no doubt", table)
		}
		if after(db.Data, objects.KindEgressIP, objects.Absent).DoubtsAny(objects.KindEgressIP) {
			t.Errorf("a row of %s raises doubt of another kind", table)
		}
	}
}

func TestADoubtEndsWithTheLastRowOfItsKind(t *testing.T) {
	const kind = objects.KindEgressQoS
	db := derivetest.NewDatabase(nb.Schema())
	apply := func(op ovsdb.Op) {
		if err := db.Transact(t.Context(), op); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"one", "two"} {
		apply(ovsdb.Insert("Logical_Switch", ovsdb.NewUUID(), owned.ExternalIDs.Is(owned.By(kind.At(name+"/default")))))
	}
	g := after(db.Data, kind, objects.Absent)
	for _, remains := range []bool{true, false} {
		apply(ovsdb.Delete("Logical_Switch", g.evidence[0].UUID()))
		g.Pull(db.Data, g.checked)
		g.engine.Settle(time.Now())
		if g.DoubtsAny(kind) != remains {
			t.Fatalf("with %d rows, the doubt is %v", db.Data.Len("Logical_Switch"), !remains)
		}
	}
}
