package derivetest_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func TestAProblemStandsUntilAllWhoRaisedItHaveClearedIt(t *testing.T) {
	problems := derivetest.Problems{}
	problems.Raise("b", "bad")
	problems.Raise("b", "bad")
	problems.RaiseNotice("a", "odd")
	problems.Clear("b", "bad")
	if problems.String() != "a: odd (notice)\nb: bad" || problems.Count() != 2 {
		t.Errorf("%d stand: %v", problems.Count(), problems)
	}
	problems.Clear("b", "bad")
	problems.ClearNotice("a", "odd")
	if len(problems) > 0 {
		t.Errorf("these are left: %v", problems)
	}
}

func TestARefusedTransactionCountsAndChangesNothing(t *testing.T) {
	db := derivetest.NewDatabase(nb.Schema())
	insert := func(name string) ovsdb.Op {
		return ovsdb.Insert("Address_Set", ovsdb.NewUUID(), nb.AddressSetTable.Name.Is(name))
	}
	if err := db.Transact(t.Context(), insert("a")); err != nil {
		t.Fatal(err)
	}
	err := db.Transact(t.Context(), insert("b"), insert("a"))
	if err == nil || db.Writes != 2 || db.Data.Len("Address_Set") != 1 {
		t.Errorf("%d rows after %d writes: %v", db.Data.Len("Address_Set"), db.Writes, err)
	}
}

func TestAScramblerReachesRowsThatNeedAParentAndUsesItsWords(t *testing.T) {
	db := derivetest.NewDatabase(nb.Schema())
	scrambler := derivetest.Scrambler{
		Rand: rand.New(rand.NewPCG(1, 2)), Schema: nb.Schema(), Tables: []string{"Logical_Switch", "Logical_Switch_Port"},
		Words: map[string]string{"name": "switch", "Logical_Switch_Port.name": "p#, q"},
	}
	seen := map[string]bool{}
	for range 2000 {
		_ = db.Transact(t.Context(), scrambler.Change(db.Data)...) // a refusal is as good as no change
		for port := range nb.LogicalSwitchPortTable.All(db.Data) {
			seen[port.Name()] = true
		}
	}
	names := slices.Sorted(maps.Keys(seen))
	if !slices.Equal(names, []string{"p0", "p1", "p2", "p3", "q"}) {
		t.Errorf("the ports were named %q", names)
	}
}
