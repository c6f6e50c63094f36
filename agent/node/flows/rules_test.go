package flows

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
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

// A bench is the rules, and the flows that they have passed on.
type bench struct {
	*Rules
	flows   map[of.FlowKey]FlowPart
	changes int
}

func startRules(problems derivetest.Problems) *bench { return startRulesAs("here", problems) }

func startRulesAs(name string, problems derivetest.Problems) *bench {
	n := &bench{Rules: New(Identity{Name: name}, problems), flows: map[of.FlowKey]FlowPart{}}
	n.Settings.Set(rows.Only{}, Settings{
		Identity: n.Identity, EncapIP: netip.MustParseAddr("192.0.2.1"), EncapTypes: []string{Geneve}, Announced: map[string]string{},
	})
	return n
}

func settle(n *bench, data *ovsdb.Snapshot) {
	n.South.Pull(data)
	n.Engine.Settle(time.Now())
	n.PassFlows(func(key of.FlowKey, flow FlowPart, exists bool) {
		n.flows[key], n.changes = flow, n.changes+1
		if !exists {
			delete(n.flows, key)
		}
	})
}

// randomChange may be refused by the database, which is as good as no change.
func randomChange(r *rand.Rand) []ovsdb.Op {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	d, p := r.Int64N(4), r.Int64N(12)
	datapath, port, flow := id(fmt.Sprint("d", d)), fmt.Sprint("p", p), id(fmt.Sprint("f", r.IntN(10)))
	binding, lf, group := sb.PortBindingTable, sb.LogicalFlowTable, id(fmt.Sprint("g", d))
	part := fmt.Sprint(d+1, "_group")
	// Ports from 6 up are patches, in pairs.
	kind := map[bool]string{true: "patch"}[p >= 6]
	addPort := []ovsdb.Op{ovsdb.Insert(binding.Name, id(port), binding.LogicalPort.Is(port), binding.Datapath.Is(datapath),
		binding.TunnelKey.Is(p+1),
		binding.Type.Is(kind), binding.Options.Is(map[string]string{"peer": fmt.Sprint("p", p^1)}))}
	addFlow := []ovsdb.Op{ovsdb.Insert(lf.Name, flow, lf.LogicalDatapath.Is(datapath), lf.Pipeline.Is("ingress"),
		lf.Priority.Is(r.Int64N(3)),
		lf.Match.Is(pick(`inport == "`+port+`"`, `is_chassis_resident("`+port+`")`, "ip4.src == $set && 9 < tcp.dst < 999", "nonsense",
			"inport == @group && ip4.dst == $set", "outport == @group && ip4.src == $set && tcp.dst == {1, 2}", "ip4.src == $set")),
		lf.Actions.Is(pick("next;", `outport = "`+port+`"; output;`, fmt.Sprintf("reg0 = select(1,%d);", p+2))))}
	changes := [][]ovsdb.Op{
		addPort, addPort, addFlow, addFlow, {ovsdb.Delete(binding.Name, id(port))}, {ovsdb.Delete(lf.Name, flow)},
		{ovsdb.Insert("Datapath_Binding", datapath, sb.DatapathBindingTable.TunnelKey.Is(d+1),
			sb.DatapathBindingTable.ExternalIDs.Is(map[string]string{"name": fmt.Sprint(d)})),
			ovsdb.Insert("Multicast_Group", group, sb.MulticastGroupTable.Datapath.Is(datapath),
				sb.MulticastGroupTable.TunnelKey.Is(32768))},
		{ovsdb.Mutate("Multicast_Group", group, "ports", ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(id(port))))},
		{
			ovsdb.Update(binding.Name, id(port),
				binding.PortSecurity.Is(pick("02:00:00:00:00:01 10.0.0.1 fd00::1", "02:00:00:00:00:02", "bad"))),
		},
		{ovsdb.DeleteWhere("Address_Set"), ovsdb.Insert("Address_Set", ovsdb.NewUUID(), sb.AddressSetTable.Name.Is("set"),
			sb.AddressSetTable.Addresses.Is("10.0.0.1", "10.0.0.2", "10.0.0.3", fmt.Sprint("10.0.1.", p),
				pick("10.0.0.1", "10.0.2.1", "x")))},
		{ovsdb.Mutate("Port_Group", id(part), "ports", ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(port)))},
		{ovsdb.Insert("Port_Group", id(part), sb.PortGroupTable.Name.Is(part), sb.PortGroupTable.Ports.Is("p0", "p1", "p2", "p6"))},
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
			seen := expectSameAsFresh(t, r, n, db.Data, step)
			if strings.Contains(problems.String(), "internal") {
				t.Fatalf("seed %d, step %d:\n%v", seed, step, problems)
			}
			spared += db.Data.Len("Logical_Flow") - seen.Len("Logical_Flow")
			for _, flow := range n.flows {
				conjunctions += strings.Count(flow.Actions, "\x23\x20\x00\x22")
			}
		}
	}
	if spared < 100 || conjunctions < 100 {
		t.Errorf("the conditions spared only %d flows, and %d had conjunctions", spared, conjunctions)
	}
}

// expectSameAsFresh also plugs or unplugs an interface. It returns what a fresh node asks for.
func expectSameAsFresh(t *testing.T, r *rand.Rand, n *bench, data *ovsdb.Snapshot, step int) (seen *ovsdb.Snapshot) {
	t.Helper()
	if device := fmt.Sprint("tap", r.IntN(3)); r.IntN(3) == 0 {
		n.Interfaces.Delete(device)
	} else {
		n.Interfaces.Set(device, vswitch.Interface{
			Name: device, OFPort: uint32(step + 1), ExternalIDs: map[string]string{PortNameKey: fmt.Sprint("p", r.IntN(6))},
		})
	}
	settle(n, data)

	fresh := startRules(derivetest.Problems{})
	fresh.Interfaces.Replace(maps.Collect(n.Interfaces.All()))
	for user, zone := range n.Zones.All() {
		fresh.BridgeIDs.Set(ZonePrefix+user, fmt.Sprint(zone.ID))
	}
	for range 10 {
		seen = monitored(data, fresh.Where())
		settle(fresh, seen)
	}
	for _, pair := range [][2]*bench{{n, fresh}, {fresh, n}} {
		for key, flow := range pair[0].flows {
			if other := pair[1].flows[key]; other != flow {
				t.Fatalf("step %d: one node (fresh: %t) has a flow of its own in table %d, for %v", step, pair[0] == fresh, key.Table,
					describe(data, flow.Origin))
			}
		}
	}
	if !maps.Equal(maps.Collect(n.Groups.All()), maps.Collect(fresh.Groups.All())) {
		t.Fatalf("step %d: %d groups, and %d afresh", step, n.Groups.Len(), fresh.Groups.Len())
	}
	return seen
}

var southboundWords = map[string]string{
	"tunnel_key": "1#, 2#", "name": "n#", "Chassis.name": "here, hv#", "chassis_name": "here", "Encap.type": "geneve, vxlan",
	"ip": "192.0.2.#, fd00::#, x", "priority": "#",
	"Datapath_Binding.external_ids": "logical-router=x, snat-ct-zone=#, mac_binding_age_threshold=#, interconn-ts=x", "logical_port": "p#",
	"Port_Binding.type": ", , patch, patch, l3gateway, chassisredirect, localnet, localport, virtual, external, remote, vtep",
	"Port_Binding.options": "peer=p#, peer=p#, l3gateway-chassis=here, distributed-port=p#, chassis-redirect-port=p#, " +
		"always-redirect=true, network_name=n, virtual-parents=p#, " +
		"activation-strategy=rarp, ipv6_ra_send_periodic=true, iface-id-ver=#",
	"mac": "02:00:00:00:00:0#, 02:00:00:00:00:0# 10.0.0.#, unknown", "port_security": "02:00:00:00:00:0# 10.0.0.#, x",
	"nat_addresses": "02:00:00:00:00:0# 10.0.0.#, x",
	"parent_port":   "p#", "tag": "1#", "Multicast_Group.tunnel_key": "3277#", "pipeline": "ingress, egress", "table_id": "#",
	"controller_meter": "n#",
	"match":            `1, ip4.src == $n# && 9 < tcp.dst < 9#, outport == @1#_n#, is_chassis_resident("p#"), inport == "p#", x`,
	"actions": `next;, ct_lb_mark(backends=10.0.0.#:80);, ct_snat(10.0.0.#);, set_meter(1#);, log(meter="n#");, reg0 = select(1,2#);, ` +
		`reject { output; };, outport = "p#"; output;, x`,
	"addresses": "10.0.#.#, x", "Port_Group.name": "1#_n#", "Port_Group.ports": "p#",
	"vips": "10.9.0.#:80=10.0.0.#:80, [fd00::9]:8#=[fd00::#]:80, x=y", "protocol": "tcp, udp",
	"dp_key": "1#", "port_key": "1#", "records": "web=10.0.0.#", "address": "239.0.0.#, x", "dst_ip": "10.0.0.#", "src_port": "4915#",
	"disc": "#",
}

func TestNonsenseOfEveryKindGivesTheFlowsThatItWouldAfresh(t *testing.T) {
	tables := strings.Fields(`Datapath_Binding Port_Binding Port_Binding Port_Binding Logical_Flow Logical_Flow Logical_DP_Group ` +
		`Multicast_Group Address_Set Port_Group
		MAC_Binding Static_MAC_Binding FDB DNS Load_Balancer HA_Chassis_Group HA_Chassis IP_Multicast IGMP_Group Service_Monitor BFD ` +
		`Chassis Encap`)
	most := 0
	for seed := range uint64(20) {
		db, problems := derivetest.NewDatabase(sb.Schema()), derivetest.Problems{}
		n, s := startRules(problems), derivetest.Scrambler{
			Rand: rand.New(rand.NewPCG(seed, 1)), Schema: sb.Schema(), Tables: tables, Words: southboundWords,
		}
		for _, name := range []string{"here", "hv0"} {
			_ = db.Transact(t.Context(), ovsdb.Insert("Encap", id(name+"encap"), sb.EncapTable.Type.Is(Geneve), sb.EncapTable.IP.Is(name)),
				ovsdb.Insert("Chassis", id(name), sb.ChassisTable.Name.Is(name), sb.ChassisTable.Encaps.Is(id(name+"encap"))))
		}
		for step := range 30 {
			for range 30 {
				_ = db.Transact(t.Context(), s.Change(db.Data)...)
			}
			// Sound rows give the others something to spoil.
			for range 5 {
				_ = db.Transact(t.Context(), randomChange(s.Rand)...)
			}
			expectSameAsFresh(t, s.Rand, n, db.Data, step)
			if strings.Contains(problems.String(), "internal") {
				t.Fatalf("seed %d, step %d:\n%v", seed, step, problems)
			}
			most = max(most, n.Groups.Len())
		}
	}
	if most <= 2 {
		t.Error("no logical flow ever had a group")
	}
}

func describe(data *ovsdb.Snapshot, id ovsdb.UUID) (text string) {
	for _, table := range data.Schema().Tables {
		if row := data.Row(table.Name, id); row != nil {
			text = table.Name
			for _, column := range table.Columns {
				if value := row.Value(column); !value.Equal(column.Default()) {
					text += fmt.Sprintf(" %s=%v", column.Name, value)
				}
			}
		}
	}
	return text
}
