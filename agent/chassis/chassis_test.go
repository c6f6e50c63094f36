package chassis_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/agent/chassis"
	"kiln/agent/derive/derivetest"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

func commit(t *testing.T, db *derivetest.Database, ops ...ovsdb.Op) {
	t.Helper()
	if err := db.Transact(t.Context(), ops...); err != nil {
		t.Fatal(err)
	}
}

// twoChassis has a workload and a gateway port on a, and b stands by for the latter.
func twoChassis(t *testing.T) *derivetest.Database {
	t.Helper()
	db := derivetest.NewDatabase(sb.Schema())
	host := sb.ChassisTable
	port := sb.PortBindingTable
	var ops []ovsdb.Op
	for name, ip := range map[string]string{"a": "192.0.2.1", "b": "192.0.2.2"} {
		ops = append(ops,
			ovsdb.Insert("Encap", id(ip), sb.EncapTable.Type.Is("geneve"), sb.EncapTable.IP.Is(ip)),
			ovsdb.Insert("Chassis", id(name), host.Name.Is(name), host.Hostname.Is("twin"), host.Encaps.Is(id(ip)),
				host.ExternalIDs.Is(map[string]string{chassis.NodeKey: "node-" + name})),
			ovsdb.Insert("HA_Chassis", id("ha-"+name), sb.HAChassisTable.Chassis.Is(id(name))))
	}
	commit(t, db, append(ops,
		ovsdb.Insert("SB_Global", id("global"), sb.SBGlobalTable.NBCfg.Is(5)),
		ovsdb.Insert("Chassis_Private", id("private"), sb.ChassisPrivateTable.Name.Is("a"), sb.ChassisPrivateTable.NBCfg.Is(3)),
		ovsdb.Insert("HA_Chassis_Group", id("group"), sb.HAChassisGroupTable.HAChassis.Is(id("ha-a"), id("ha-b"))),
		ovsdb.Insert("Datapath_Binding", id("d"), sb.DatapathBindingTable.TunnelKey.Is(1)),
		ovsdb.Insert("Port_Binding", id("web"), port.LogicalPort.Is("web"), port.Datapath.Is(id("d")), port.TunnelKey.Is(1),
			port.Chassis.Is(id("a"))),
		ovsdb.Insert("Port_Binding", id("out"), port.LogicalPort.Is("cr-out"), port.Datapath.Is(id("d")), port.TunnelKey.Is(2),
			port.Chassis.Is(id("a")), port.Type.Is("chassisredirect"), port.HAChassisGroup.Is(id("group"))))...)
	return db
}

func TestAChassisIsFoundByANameThatOnlyItHas(t *testing.T) {
	data := twoChassis(t).Data
	for name, want := range map[string]string{"a": "a", "node-b": "b"} {
		found, err := chassis.Find(data, name)
		if err != nil || found.Name() != want {
			t.Errorf("%s finds %q: %v", name, found.Name(), err)
		}
	}
	for name, want := range map[string]string{"twin": "found 2", "c": "found 0"} {
		_, err := chassis.Find(data, name)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", name, err, want)
		}
	}
}

func TestAGatewayPortIsStrandedWhileItsOnlyHeirIsDrained(t *testing.T) {
	db := twoChassis(t)
	drain := func(reason chassis.Reason, want chassis.Load) {
		t.Helper()
		commit(t, db, chassis.SetID(chassis.Named(db.Data, "b").Row, chassis.DrainedKey, string(reason)))
		diff := cmp.Diff(want, chassis.LoadOf(db.Data, chassis.Named(db.Data, "a")))
		if diff != "" {
			t.Errorf("with the reason %q (-want +got):\n%s", reason, diff)
		}
	}
	drain(chassis.ByOperator, chassis.Load{Stranded: []string{"out"}, Workloads: []string{"web"}})
	drain(chassis.NotDrained, chassis.Load{Movable: []string{"out"}, Workloads: []string{"web"}})
}

func TestTheListDescribesTheChassisThatARemovalLeaves(t *testing.T) {
	db := twoChassis(t)
	commit(t, db, chassis.Removal("b")...)
	want := []chassis.Summary{
		{Name: "a", Hostname: "twin", Node: "node-a", EncapIPs: []string{"192.0.2.1"}, Agent: "other", Ports: 1, GatewayPorts: 1, Lag: 2},
	}
	diff := cmp.Diff(want, chassis.List(db.Data))
	if diff != "" {
		t.Errorf("the list differs (-want +got):\n%s", diff)
	}
}
