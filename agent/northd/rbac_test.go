package northd

import (
	"testing"

	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func TestAnOperatorsRowsInTheSouthboundStay(t *testing.T) {
	f, role, permission := newFixture(t), sb.RBACRoleTable, sb.RBACPermissionTable
	own, extra, stocks, chassis, auditor := ovsdb.NewUUID(), ovsdb.NewUUID(), ovsdb.NewUUID(), ovsdb.NewUUID(), ovsdb.NewUUID()
	err := f.south.Transact(t.Context(),
		ovsdb.Insert(permission.Name, own, permission.TableColumn.Is("Chassis"), permission.Update.Is("external_ids")),
		ovsdb.Insert(permission.Name, extra, permission.TableColumn.Is("DNS")),
		ovsdb.Insert(permission.Name, stocks, permission.TableColumn.Is("FDB")),
		ovsdb.Insert(role.Table.Name, auditor, role.Name.Is("auditor"), role.Permissions.Is(map[string]ovsdb.UUID{"Chassis": own})),
		ovsdb.Insert(role.Table.Name, chassis, role.Name.Is(chassisRole),
			role.Permissions.Is(map[string]ovsdb.UUID{"Chassis": own, "DNS": extra, "FDB": stocks})),
		ovsdb.Insert(sb.SBGlobalTable.Name, ovsdb.NewUUID(), sb.SBGlobalTable.Options.Is(map[string]string{probeOption: "5000"})))
	if err != nil {
		t.Fatal(err)
	}
	f.settle()
	f.restart()
	if writes := f.settle(); writes > 0 {
		t.Errorf("a restart wrote %d times", writes)
	}
	data := f.south.Data
	granted := role.View(data.Row(role.Table.Name, chassis)).Permissions()
	if row := permission.View(data.Row(permission.Name, own)); row.Update().Len() != 1 || data.Row(role.Table.Name, auditor) == nil {
		t.Error("the operator's role or its permission was changed")
	}
	if granted.Get("DNS") != extra || granted.Get("Chassis") == own || granted.Len() != len(chassisRights)+1 {
		t.Errorf("a chassis has the permissions %v", granted)
	}
	if !permission.View(data.Row(permission.Name, stocks)).InsertDelete() || data.Len(permission.Name) != len(chassisRights)+2 {
		t.Error("the row of an earlier northd was not taken over")
	}
	for global := range sb.SBGlobalTable.All(data) {
		if global.Options().Get(probeOption) != "5000" {
			t.Errorf("the options are %v", global.Options())
		}
	}
}
