package northd

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

var seeds = flag.Int("seeds", 8, "how many sequences of random changes to try")

type fixture struct {
	t            *testing.T
	north, south *derivetest.Database
	problems     derivetest.Problems
	northd       *northd
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, north: derivetest.NewDatabase(nb.Schema()), south: derivetest.NewDatabase(sb.Schema())}
	f.restart()
	return f
}

func (f *fixture) restart() {
	f.problems = derivetest.Problems{}
	f.northd = newNorthd(f.problems)
}

// settle returns how many transactions it took.
func (f *fixture) settle() int {
	f.t.Helper()
	before := f.north.Writes + f.south.Writes
	for range 10 {
		f.northd.compute(f.north.Data, f.south.Data)
		if err := f.northd.write(f.t.Context(), f.north, f.south); err != nil {
			f.t.Fatal(err)
		}
		if f.northd.toSB.Clean() && f.northd.toNB.Clean() {
			return f.north.Writes + f.south.Writes - before
		}
	}
	f.t.Fatal("northd does not come to rest")
	return 0
}

func (f *fixture) apply(ops ...ovsdb.Op) {
	f.t.Helper()
	if err := f.north.Transact(f.t.Context(), ops...); err != nil {
		f.t.Fatal(err)
	}
}

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

func addSwitch(name string) ovsdb.Op {
	return ovsdb.Insert("Logical_Switch", id(name), nb.LogicalSwitchTable.Name.Is(name))
}

func addChild(table, parent, column, childTable, name string, fields ...ovsdb.Field) []ovsdb.Op {
	return []ovsdb.Op{
		ovsdb.Insert(childTable, id(name), fields...),
		ovsdb.Mutate(table, id(parent), column, ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(id(name)))),
	}
}

func addPort(on, name string, fields ...ovsdb.Field) []ovsdb.Op {
	return addChild("Logical_Switch", on, "ports", "Logical_Switch_Port", name, append(fields, nb.LogicalSwitchPortTable.Name.Is(name))...)
}

// randomChange may be refused by the database, which is as good as no change.
func randomChange(r *rand.Rand) []ovsdb.Op {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	some := func(prefix string, n int) string { return fmt.Sprint(prefix, r.IntN(n)) }
	lsp, lrp, route := nb.LogicalSwitchPortTable, nb.LogicalRouterPortTable, nb.LogicalRouterStaticRouteTable
	key := map[string]string{"requested-tnl-key": pick("", "1", "2", "3", "70000"), "router-port": some("rp", 4)}
	portFields := []ovsdb.Field{
		lsp.Type.Is(pick("", "", "", "router", "router", "localnet")), lsp.Options.Is(key), lsp.Enabled.Is(r.IntN(6) > 0),
		lsp.Addresses.Is(pick("unknown", "router", "nonsense"), some("02:00:00:00:00:0", 9)+some(" 10.0.0.", 9)+some(" fd00::", 9)),
	}
	remove := func(table, parent, column, child string) []ovsdb.Op {
		return []ovsdb.Op{ovsdb.Mutate(table, id(parent), column, ovsdb.SetOf(ovsdb.AtomOf(id(child))), ovsdb.Datum{})}
	}
	sw, router, port := some("s", 3), some("r", 2), some("p", 10)
	group, aclFields := some("g", 2), []ovsdb.Field{
		nb.ACLTable.Direction.Is(pick("from-lport", "to-lport")), nb.ACLTable.Tier.Is(r.Int64N(4)),
		nb.ACLTable.Action.Is(pick("allow-related", "allow-stateless", "reject", "pass")),
		nb.ACLTable.Match.Is(pick("outport == @g0 || ip4.src == $set", "tcp", "1) || (1")),
	}
	changes := [][]ovsdb.Op{
		{addSwitch(sw)}, {addSwitch(sw)}, {ovsdb.Insert("Logical_Router", id(router), nb.LogicalRouterTable.Name.Is(router))},
		{ovsdb.Delete(pick("Logical_Switch", "Logical_Router"), id(pick(sw, router)))},
		{
			ovsdb.Update("Logical_Router", id(router), nb.LogicalRouterTable.Enabled.Is(r.IntN(4) > 0),
				nb.LogicalRouterTable.Options.Is(key)),
		},
		addPort(sw, port, portFields...), addPort(sw, port, portFields...), addPort(sw, port, portFields...),
		{ovsdb.Update(lsp.Table.Name, id(port), portFields[r.IntN(4)])},
		{ovsdb.Update(lsp.Table.Name, id(port), lsp.Name.Is(pick(some("p", 10), some("rp", 4))))},
		remove("Logical_Switch", sw, "ports", port),
		append(remove("Logical_Switch", sw, "ports", port), addPort(some("s", 3), port)[1]),
		addChild("Logical_Router", router, "ports", lrp.Table.Name, some("rp", 4), lrp.Name.Is(some("rp", 4)),
			lrp.Peer.IsOrUnset(pick("", "", "rp1")),
			lrp.MAC.Is(some("02:00:00:00:01:0", 9)), lrp.Networks.Is(some("10.0.", 2)+".1/24", "fd00::1/64")),
		remove("Logical_Router", router, "ports", some("rp", 4)),
		addChild("Logical_Router", router, "static_routes", route.Name, some("route", 6),
			route.IPPrefix.Is(pick("0.0.0.0/0", "9.9.9.9", "fd09::/64")),
			route.Nexthop.Is(pick("10.0.0.5", "10.0.1.5", "fd00::5", "discard"))),
		remove("Logical_Router", router, "static_routes", some("route", 6)),
		addChild("Logical_Switch", sw, "acls", "ACL", some("acl", 6), aclFields...),
		addChild("Port_Group", group, "acls", "ACL", some("acl", 6), aclFields...),
		{ovsdb.Update("ACL", id(some("acl", 6)), aclFields...)},
		{ovsdb.Insert("Port_Group", id(group), nb.PortGroupTable.Name.Is(group))},
		{ovsdb.Update("Port_Group", id(group), nb.PortGroupTable.Ports.Is(id(port), id(some("p", 10))))},
		{ovsdb.Delete("Port_Group", id(group)), ovsdb.DeleteWhere("Address_Set"),
			ovsdb.Insert("Address_Set", ovsdb.NewUUID(), nb.AddressSetTable.Name.Is(pick("set", "g0_ip4")),
				nb.AddressSetTable.Addresses.Is(some("10.0.0.", 9)))},
	}
	return changes[r.IntN(len(changes))]
}

func TestAFreshNorthdAgreesAfterAnyChanges(t *testing.T) {
	for seed := range uint64(*seeds) {
		r, f := rand.New(rand.NewPCG(seed, 0)), newFixture(t)
		for step := range 100 {
			for range 1 + r.IntN(4) {
				_ = f.north.Transact(t.Context(), randomChange(r)...)
			}
			f.expectSameAsFresh(seed, step)
		}
	}
}

func (f *fixture) expectSameAsFresh(seed uint64, step int) {
	f.t.Helper()
	before := f.south.Data
	f.settle()
	fresh := *f
	fresh.restart()
	if fresh.settle() != 0 {
		f.t.Fatalf("seed %d, step %d: a fresh northd has something to write", seed, step)
	}
	if text := f.problems.String(); strings.Contains(text, "internal error") || strings.Contains(text, "refuses") ||
		f.problems.Count() > fresh.problems.Count() {
		f.t.Fatalf("seed %d, step %d: problems:\n%v\nfresh:\n%v", seed, step, f.problems, fresh.problems)
	}
	for change := range ovsdb.Changes(before, f.south.Data, sb.LogicalFlowTable.Name) {
		if change.New == nil {
			continue
		}
		flow := sb.LogicalFlowTable.View(change.New)
		_, matchErr := lflow.ParseMatch(flow.Match())
		if _, actionErr := lflow.ParseActions(flow.Actions()); matchErr != nil || actionErr != nil {
			f.t.Fatalf("%s => %s: %v, %v", flow.Match(), flow.Actions(), matchErr, actionErr)
		}
	}
}

func TestWhatOthersBreakIsRepaired(t *testing.T) {
	f := newFixture(t)
	f.apply(append([]ovsdb.Op{addSwitch("s")}, addPort("s", "p")...)...)
	f.settle()
	flows := f.south.Data.Len("Logical_Flow")
	for row := range f.south.Data.Rows("Logical_Flow") {
		_ = f.south.Transact(t.Context(), ovsdb.Delete("Logical_Flow", row.UUID()))
	}
	_ = f.south.Transact(t.Context(), ovsdb.Insert("FDB", id("stale"), sb.FDBTable.DPKey.Is(1), sb.FDBTable.PortKey.Is(9)),
		ovsdb.Insert("FDB", id("kept"), sb.FDBTable.MAC.Is("m"), sb.FDBTable.DPKey.Is(1), sb.FDBTable.PortKey.Is(1)))
	f.settle()
	if data := f.south.Data; data.Len("Logical_Flow") != flows || data.Len("FDB") != 1 || data.Row("FDB", id("kept")) == nil {
		t.Errorf("%d of %d flows and %d FDB rows are there", data.Len("Logical_Flow"), flows, data.Len("FDB"))
	}
}

func TestABadRowIsNamedAndStopsNoOther(t *testing.T) {
	f, lsp := newFixture(t), nb.LogicalSwitchPortTable
	f.apply(addSwitch("s"))
	f.apply(addPort("s", "bad", lsp.Addresses.Is("02:00:00:00:00:01 10.0.0.300"),
		lsp.Options.Is(map[string]string{"vif-plug-type": "representor"}))...)
	f.apply(addPort("s", "good", lsp.Addresses.Is("02:00:00:00:00:02 10.0.0.2"))...)
	f.settle()
	want := `Logical_Switch_Port "bad": addresses: "10.0.0.300" is not an IP address` + "\n" +
		`Logical_Switch_Port "bad": not implemented, and without effect: options:vif-plug-type`
	if f.problems.String() != want || f.south.Data.Len("Port_Binding") != 2 {
		t.Errorf("%d bindings, and the problems:\n%v", f.south.Data.Len("Port_Binding"), f.problems)
	}
	f.apply(ovsdb.Update(lsp.Table.Name, id("bad"), lsp.Addresses.Is(), lsp.Options.Is(nil)))
	f.settle()
	if len(f.problems) > 0 {
		t.Errorf("after the repair:\n%v", f.problems)
	}
}

func TestAnOptionOfTheWrongFormIsNamed(t *testing.T) {
	for value, want := range map[string]string{
		"True": "", "yes": `Logical_Switch "s": other_config:mcast_snoop "yes" is without effect: expected true or false`,
	} {
		f := newFixture(t)
		f.apply(addSwitch("s"), ovsdb.Update("Logical_Switch", id("s"),
			nb.LogicalSwitchTable.OtherConfig.Is(map[string]string{"mcast_snoop": value})))
		f.settle()
		rows := slices.Collect(sb.IPMulticastTable.All(f.south.Data))
		if snoops, _ := rows[0].Enabled(); snoops != (want == "") || f.problems.String() != want {
			t.Errorf("with %q, snooping is %t, and the problems are:\n%v", value, snoops, f.problems)
		}
	}
}

func TestADHCPOptionOfTheWrongFormIsNamed(t *testing.T) {
	for value, isNamed := range map[string]bool{"True": false, "yes": true} {
		f, table := newFixture(t), nb.DHCPOptionsTable
		f.apply(ovsdb.Insert(table.Name, id("o"), table.CIDR.Is("fd00::/64"),
			table.Options.Is(map[string]string{"dhcpv6_stateless": value})))
		f.settle()
		if strings.Contains(f.problems.String(), "expected true or false") != isNamed {
			t.Errorf("with %q the problems are:\n%v", value, f.problems)
		}
	}
}
