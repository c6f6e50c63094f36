package packetin

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func TestTheIndexOfMACsAgreesWithTheDatabase(t *testing.T) {
	r, table := rand.New(rand.NewPCG(1, 1)), sb.FDBTable
	south := ovsdb.NewSnapshot(sb.Schema())
	var index macIndex
	pick := func() (macKey, []ovsdb.Condition) {
		key := macKey{datapath: 1 + r.Int64N(2), mac: fmt.Sprint("02:00:00:00:00:0", r.IntN(3))}
		return key, []ovsdb.Condition{table.MAC.Equals(key.mac), table.DPKey.Equals(key.datapath)}
	}
	for step := range 500 {
		key, where := pick()
		ops := []ovsdb.Op{ovsdb.DeleteWhere(table.Name, where...)}
		if r.IntN(3) > 0 {
			id := ovsdb.DeriveUUID(fmt.Append(nil, step))
			ops = append(ops, ovsdb.Insert(table.Name, id, table.MAC.Is(key.mac), table.DPKey.Is(key.datapath), table.PortKey.Is(1)))
		}
		outcome := ovsdb.Execute(south, ops, ovsdb.Env{})
		if outcome.Err != nil {
			t.Fatal(outcome.Err)
		}
		south = outcome.Data
		key, where = pick()
		got, isKnown := index.find(south, key)
		want := south.Find(table.Name, where...)
		if got.Row != want || isKnown != (want != nil) {
			t.Fatalf("step %d: for %v, got %v and expected %v", step, key, got.Row, want)
		}
	}
}
