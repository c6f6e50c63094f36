package restored_test

import (
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/restored"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func commit(t *testing.T, db *derivetest.Database, ops ...ovsdb.Op) {
	t.Helper()
	if err := db.Transact(t.Context(), ops...); err != nil {
		t.Fatal(err)
	}
}

func withChassis(t *testing.T) *derivetest.Database {
	t.Helper()
	south := derivetest.NewDatabase(sb.Schema())
	encap := ovsdb.NewUUID()
	commit(t, south, ovsdb.Insert("Encap", encap, sb.EncapTable.Type.Is("geneve")),
		ovsdb.Insert("Chassis", ovsdb.NewUUID(), sb.ChassisTable.Encaps.Is(encap)))
	return south
}

func TestANorthboundIsMarkedOnlyIfTheMarkWillBeTakenAway(t *testing.T) {
	south := withChassis(t).Data
	north := derivetest.NewDatabase(nb.Schema())
	global := func() nb.NBGlobal { return nb.NBGlobal{Row: north.Data.Row("NB_Global", ovsdb.UUID{1})} }
	commit(t, north, ovsdb.Insert("NB_Global", ovsdb.UUID{1}))
	if len(restored.Mark(north.Data, north.Data, south)) > 0 {
		t.Error("it is marked without a controller")
	}
	owner := nb.LogicalRouterTable.ExternalIDs.Is(map[string]string{objects.OwnerKey: "Vpc/blue"})
	commit(t, north, ovsdb.Insert("Logical_Router", ovsdb.NewUUID(), owner))
	if len(restored.Mark(north.Data, north.Data, ovsdb.NewSnapshot(sb.Schema()))) > 0 {
		t.Error("it is marked without a chassis")
	}

	commit(t, north, restored.Mark(north.Data, north.Data, south)...)
	stale := restored.Unmark(global())
	commit(t, north, restored.Mark(north.Data, north.Data, south)...)
	commit(t, north, stale...)
	if global().Options().Get(restored.Option) == "" {
		t.Error("the end of one restore took the mark of the next")
	}
	commit(t, north, restored.Unmark(global())...)
	if global().Options().Get(restored.Option) != "" {
		t.Error("the mark stays")
	}
}

func TestAGuardFailsOnceALaterRestoreHasCome(t *testing.T) {
	live := withChassis(t)
	datapath := ovsdb.NewUUID()
	commit(t, live, ovsdb.Insert("Datapath_Binding", datapath, sb.DatapathBindingTable.TunnelKey.Is(1)),
		ovsdb.Insert("Logical_Flow", ovsdb.NewUUID(), sb.LogicalFlowTable.LogicalDatapath.Is(datapath),
			sb.LogicalFlowTable.Pipeline.Is("ingress")))
	backup := derivetest.NewDatabase(sb.Schema())
	commit(t, backup, restored.Mark(live.Data, backup.Data, live.Data)...)
	var guard []ovsdb.Op
	for global := range sb.SBGlobalTable.All(backup.Data) {
		guard = restored.Guard(global)
	}
	commit(t, backup, guard...)
	commit(t, backup, restored.Mark(live.Data, backup.Data, live.Data)...)
	if backup.Transact(t.Context(), guard...) == nil {
		t.Error("the guard passes a mark that it has not seen")
	}
}
