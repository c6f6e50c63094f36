package node

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/node/flows"
	"kiln/agent/node/lastview"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

func TestAFlowThatOutgrowsItsLimitKeepsItsSetsOrCloses(t *testing.T) {
	db, binding, flow, set := derivetest.NewDatabase(sb.Schema()), sb.PortBindingTable, sb.LogicalFlowTable, sb.AddressSetTable
	commit := func(ops ...ovsdb.Op) {
		if err := db.Transact(t.Context(), ops...); err != nil {
			t.Fatal(err)
		}
	}
	// Each member of the set takes a flow for each of its bits to leave out.
	const match = `outport == "guarded" && ip6.src != $some`
	commit(ovsdb.Insert("Datapath_Binding", id("d"), sb.DatapathBindingTable.TunnelKey.Is(1)),
		ovsdb.Insert(binding.Name, id("guarded"), binding.LogicalPort.Is("guarded"), binding.Datapath.Is(id("d")), binding.TunnelKey.Is(1)),
		ovsdb.Insert(binding.Name, id("other"), binding.LogicalPort.Is("other"), binding.Datapath.Is(id("d")), binding.TunnelKey.Is(2)),
		ovsdb.Insert(set.Table.Name, id("some"), set.Name.Is("some"), set.Addresses.Is("fd00::1")),
		ovsdb.Insert(flow.Name, id("f"), flow.LogicalDatapath.Is(id("d")), flow.Pipeline.Is("egress"), flow.Match.Is(match),
			flow.Actions.Is("drop;")))

	dir := t.TempDir()
	var problems derivetest.Problems
	start := func() (*node, *bench) {
		problems = derivetest.Problems{}
		b := startRules(problems)
		b.Interfaces.Set("tap", vswitch.Interface{Name: "tap", OFPort: 1, ExternalIDs: map[string]string{flows.PortNameKey: "other"}})
		b.Interfaces.Set("tap2", vswitch.Interface{Name: "tap2", OFPort: 2, ExternalIDs: map[string]string{flows.PortNameKey: "guarded"}})
		n := &node{Config: Config{DataDir: dir, Log: slog.New(slog.DiscardHandler)}, Rules: b.Rules, lastView: lastview.In(dir, "here")}
		n.loadKept()
		return n, b
	}
	expect := func(n *node, b *bench, wantFlows int, wantProblem string) {
		t.Helper()
		settle(b, db.Data)
		n.keepLastGood(db.Data)
		settle(b, db.Data)
		n.saveKept()
		n.lastGood = db.Data
		count := 0
		for key := range b.installed {
			if key.Table == lflow.Egress.Table(0) {
				count++
			}
		}
		_, isHeld := n.Unguarded.Peek(flows.GuardedPort{Datapath: id("d"), Key: 1})
		if count != wantFlows || !strings.Contains(problems.String(), wantProblem) || isHeld != (wantProblem != "") ||
			n.Unguarded.Len() > 1 {
			t.Errorf("%d flows, %d ports are held, and the problems are:\n%v", count, n.Unguarded.Len(), problems)
		}
	}
	n, b := start()
	expect(n, b, 128, "")

	var many []string
	for i := range 2000 {
		many = append(many, fmt.Sprintf("%x::1", 16*i))
	}
	commit(ovsdb.Update(set.Table.Name, id("some"), set.Addresses.Is(many...)))
	expect(n, b, 128, "its last good flows stay")
	n, b = start()
	expect(n, b, 128, "its last good flows stay")

	_ = os.Remove(filepath.Join(dir, keptFile))
	n, b = start()
	expect(n, b, 1, "all that it may apply to is dropped")
	commit(ovsdb.Update(set.Table.Name, id("some"), set.Addresses.Is("::/1")))
	expect(n, b, 1, "")
}
