package restored_test

import (
	"testing"

	"kiln/agent/chassis"
	"kiln/agent/derive/derivetest"
	"kiln/agent/restored"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func TestABackupGetsTodaysEncryption(t *testing.T) {
	north := func(setting string, ipsec bool) *derivetest.Database {
		db := derivetest.NewDatabase(nb.Schema())
		options := nb.NBGlobalTable.Options.Is(map[string]string{chassis.EncryptionOption: setting, "other": setting})
		commit(t, db, ovsdb.Insert("NB_Global", ovsdb.UUID{1}, options, nb.NBGlobalTable.IPsec.Is(ipsec)))
		return db
	}
	backup := north("false", false)
	commit(t, backup, restored.KeepEncryption(north("true", true).Data, backup.Data)...)
	global := nb.NBGlobal{Row: backup.Data.Row("NB_Global", ovsdb.UUID{1})}
	if options := global.Options(); options.Get(chassis.EncryptionOption) != "true" || options.Get("other") != "false" || !global.IPsec() {
		t.Errorf("it has %v, and ipsec is %t", options.Clone(), global.IPsec())
	}

	live, backup := withChassis(t), withChassis(t)
	for c := range sb.ChassisTable.All(live.Data) {
		commit(t, live, ovsdb.Update("Chassis", c.UUID(), sb.ChassisTable.OtherConfig.Is(map[string]string{chassis.EncryptionKey: "key"})))
	}
	commit(t, backup, restored.KeepEncryption(live.Data, backup.Data)...)
	for c := range sb.ChassisTable.All(backup.Data) {
		if c.OtherConfig().Get(chassis.EncryptionKey) != "key" {
			t.Error("the chassis has lost its key")
		}
	}
}
