package node

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

func startRules(problems derivetest.Problems) *rules {
	n := newRules(identity{name: "here"}, problems)
	n.settings.Set(rows.Only{}, settings{identity: n.identity, encapIP: netip.MustParseAddr("192.0.2.1"), encapTypes: []string{geneve}, announced: map[string]string{}})
	return n
}

func settle(n *rules, data *ovsdb.Snapshot) {
	n.sb.Pull(data)
	n.engine.Settle(time.Now())
}

// randomChange may be refused by the database, which is as good as no change.
func randomChange(r *rand.Rand) []ovsdb.Op {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	d, p := r.Int64N(4), r.Int64N(12)
	datapath, port, flow := id(fmt.Sprint("d", d)), fmt.Sprint("p", p), id(fmt.Sprint("f", r.IntN(10)))
	binding, lf, group := sb.PortBindingTable, sb.LogicalFlowTable, id(fmt.Sprint("g", d))
	// Ports from 6 up are patches, in pairs.
	kind := map[bool]string{true: "patch"}[p >= 6]
	addPort := []ovsdb.Op{ovsdb.Insert(binding.Name, id(port), binding.LogicalPort.Is(port), binding.Datapath.Is(datapath), binding.TunnelKey.Is(p+1),
		binding.Type.Is(kind), binding.Options.Is(map[string]string{"peer": fmt.Sprint("p", p^1)}))}
	addFlow := []ovsdb.Op{ovsdb.Insert(lf.Name, flow, lf.LogicalDatapath.Is(datapath), lf.Pipeline.Is("ingress"), lf.Priority.Is(r.Int64N(3)),
		lf.Match.Is(pick(`inport == "`+port+`"`, `is_chassis_resident("`+port+`")`, "ip4.src == $set && 9 < tcp.dst < 999", "nonsense")),
		lf.Actions.Is(pick("next;", `outport = "`+port+`"; output;`)))}
	changes := [][]ovsdb.Op{
		addPort, addPort, addFlow, addFlow, {ovsdb.Delete(binding.Name, id(port))}, {ovsdb.Delete(lf.Name, flow)},
		{ovsdb.Insert("Datapath_Binding", datapath, sb.DatapathBindingTable.TunnelKey.Is(d+1), sb.DatapathBindingTable.ExternalIDs.Is(map[string]string{"name": fmt.Sprint(d)})),
			ovsdb.Insert("Multicast_Group", group, sb.MulticastGroupTable.Datapath.Is(datapath), sb.MulticastGroupTable.TunnelKey.Is(32768))},
		{ovsdb.Mutate("Multicast_Group", group, "ports", ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(id(port))))},
		{ovsdb.Update(binding.Name, id(port), binding.PortSecurity.Is(pick("02:00:00:00:00:01 10.0.0.1 fd00::1", "02:00:00:00:00:02", "bad")))},
		{ovsdb.DeleteWhere("Address_Set"), ovsdb.Insert("Address_Set", ovsdb.NewUUID(), sb.AddressSetTable.Name.Is("set"),
			sb.AddressSetTable.Addresses.Is("10.0.0.1", "10.0.0.2", "10.0.0.3", fmt.Sprint("10.0.1.", p)))},
	}
	return changes[r.IntN(len(changes))]
}

// monitored returns what a server would send under the conditions.
func monitored(data *ovsdb.Snapshot, where ovsdb.Where) *ovsdb.Snapshot {
	edit := data.Edit()
	for table, conditions := range where {
		for row := range data.Rows(table) {
			if !slices.ContainsFunc(conditions, func(c ovsdb.Condition) bool { return c.Matches(row) }) {
				edit.Delete(row.Table(), row.UUID())
			}
		}
	}
	return edit.Done()
}

// The fresh node sees only the rows that it asks for, so this also shows that
// those are enough.
func TestAFreshNodeWithNarrowMonitorsHasTheSameFlows(t *testing.T) {
	spared, conjunctions := 0, 0
	for seed := range uint64(6) {
		r, db, problems := rand.New(rand.NewPCG(seed, 0)), derivetest.NewDatabase(sb.Schema()), derivetest.Problems{}
		n := startRules(problems)
		for step := range 100 {
			for range 3 {
				_ = db.Transact(t.Context(), randomChange(r)...)
			}
			if device := fmt.Sprint("tap", r.IntN(3)); r.IntN(3) == 0 {
				n.interfaces.Delete(device)
			} else {
				n.interfaces.Set(device, vswitch.Interface{Name: device, OFPort: uint32(step + 1), ExternalIDs: map[string]string{portNameKey: fmt.Sprint("p", r.IntN(6))}})
			}
			settle(n, db.Data)

			fresh := startRules(derivetest.Problems{})
			fresh.interfaces.Replace(maps.Collect(n.interfaces.All()))
			for user, zone := range n.zones.All() {
				fresh.bridgeIDs.Set(zonePrefix+user, fmt.Sprint(zone.ID))
			}
			var seen *ovsdb.Snapshot
			for range 10 {
				seen = monitored(db.Data, fresh.where())
				settle(fresh, seen)
			}
			if !maps.Equal(maps.Collect(n.flows.All()), maps.Collect(fresh.flows.All())) || strings.Contains(problems.String(), "internal") {
				t.Fatalf("seed %d, step %d: %d flows, and %d afresh; problems:\n%v", seed, step, n.flows.Len(), fresh.flows.Len(), problems)
			}
			spared += db.Data.Len("Logical_Flow") - seen.Len("Logical_Flow")
			for _, flow := range n.flows.All() {
				conjunctions += strings.Count(flow.actions, "\x23\x20\x00\x22")
			}
		}
	}
	if spared < 100 || conjunctions < 100 {
		t.Errorf("the conditions spared only %d flows, and %d had conjunctions", spared, conjunctions)
	}
}
