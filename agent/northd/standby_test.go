package northd

import (
	"fmt"
	"runtime"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAStandbyStaysFlatAndCanTakeOver(t *testing.T) {
	const batch, rounds = 100, 30
	f, standby := newFixture(t), newNorthd(derivetest.Problems{})
	f.apply(addSwitch("s"))
	step := func(ops []ovsdb.Op) {
		f.apply(ops...)
		standby.compute(f.north.Data, f.south.Data)
		f.settle()
		standby.compute(f.north.Data, f.south.Data)
	}
	churn := func(first, last int) {
		for round := first; round < last; round++ {
			var add []ovsdb.Op
			for i := range batch {
				address := nb.LogicalSwitchPortTable.Addresses.Is(fmt.Sprintf("02:00:00:00:%02x:%02x 10.0.%d.%d", round, i, round, i))
				add = append(add, addPort("s", fmt.Sprint("p", round, "-", i), address)...)
			}
			step(add)
			step([]ovsdb.Op{ovsdb.Update("Logical_Switch", id("s"), nb.LogicalSwitchTable.Ports.Is())})
		}
	}
	churn(0, 10)
	before := liveHeap()
	churn(10, 10+rounds)
	if each := (liveHeap() - before) / (batch * rounds); each > 60 {
		t.Errorf("%d bytes are kept for each port that came and went", each)
	}

	step(addPort("s", "old"))
	f.apply(append(addPort("s", "new"), ovsdb.Update("Logical_Switch", id("s"), nb.LogicalSwitchTable.Ports.Is(id("new"))))...)
	f.northd = standby
	f.settle()
	if differences := Audit(f.north.Data, f.south.Data); len(differences) > 0 {
		t.Errorf("after the takeover: %+v", differences)
	}
}
