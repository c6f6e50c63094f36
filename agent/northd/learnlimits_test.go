package northd

import (
	"fmt"
	"testing"

	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func TestAPortThatHasLearnedTooMuchForgetsTheOldest(t *testing.T) {
	f, table := newFixture(t), sb.FDBTable
	f.apply(addSwitch("blue"))
	f.apply(append(addPort("blue", "a"), addPort("blue", "b")...)...)
	f.settle()
	learn := func(port, first, last int64) int {
		var ops []ovsdb.Op
		for i := first; i <= last; i++ {
			mac := fmt.Sprintf("02:00:00:00:%02x:%02x", i>>8, i&255)
			ops = append(ops, ovsdb.Insert(table.Name, id(fmt.Sprint(i)), table.MAC.Is(mac), table.DPKey.Is(1), table.PortKey.Is(port),
				table.Timestamp.Is(i)))
		}
		if err := f.south.Transact(t.Context(), ops...); err != nil {
			t.Fatal(err)
		}
		f.settle()
		return f.south.Data.Len(table.Name)
	}
	learn(2, 0, 0)
	if rows := learn(1, 1, mostLearned); rows != 1+mostLearned {
		t.Errorf("%d rows are left of those within the limit", rows)
	}
	has := func(i int) bool { return f.south.Data.Row(table.Name, id(fmt.Sprint(i))) != nil }
	if rows := learn(1, mostLearned+1, mostLearned+1); rows != 1+keptLearned || !has(0) || has(1) || !has(mostLearned+1) {
		t.Errorf("%d rows are left; the other port's: %t, the oldest: %t", rows, has(0), has(1))
	}
}
