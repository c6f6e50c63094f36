package restored

import (
	"kiln/agent/chassis"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// KeepEncryption returns what gives a backup of the Northbound or the Southbound today's setting and keys,
// so that a restore neither puts the tunnels in clear nor takes them down.
func KeepEncryption(live, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	switch live.Schema().Name {
	case nb.Name:
		return keepSetting(live, backup, nb.NBGlobalTable.Table.Name)
	case sb.Name:
		ops = keepSetting(live, backup, sb.SBGlobalTable.Name)
	default:
		return nil
	}
	t := sb.ChassisTable
	today := map[string]sb.Chassis{}
	for c := range t.All(live) {
		today[c.Name()] = c
	}
	for old := range t.All(backup) {
		now, exists := today[old.Name()]
		announcement := now.OtherConfig().Get(chassis.EncryptionKey)
		if exists && announcement != old.OtherConfig().Get(chassis.EncryptionKey) {
			ops = append(ops, setKey(old.Row, "other_config", chassis.EncryptionKey, announcement),
				ovsdb.Update(t.Table.Name, old.UUID(), t.TransportZones.Is(now.TransportZones().Slice()...)))
		}
	}
	return ops
}

func keepSetting(live, backup *ovsdb.Snapshot, table string) (ops []ovsdb.Op) {
	options := ovsdb.MapColumn[string, string]("options")
	for now := range live.Rows(table) {
		for old := range backup.Rows(table) {
			for _, key := range []string{chassis.EncryptionOption, chassis.KeyGenerationOption} {
				if value := options.Of(now).Get(key); value != "" {
					ops = append(ops, setKey(old, "options", key, value))
				}
			}
			// Both tables have the column.
			if (sb.SBGlobal{Row: now}).IPsec() {
				ops = append(ops, ovsdb.Update(table, old.UUID(), sb.SBGlobalTable.IPsec.Is(true)))
			}
		}
	}
	return ops
}

// setKey removes the key if the value is empty.
func setKey(row *ovsdb.Row, column, key, value string) ovsdb.Op {
	var add ovsdb.Datum
	if value != "" {
		add = ovsdb.MapOf(ovsdb.Pair{Key: ovsdb.AtomOf(key), Value: ovsdb.AtomOf(value)})
	}
	return ovsdb.Mutate(row.Table().Name, row.UUID(), column, ovsdb.SetOf(ovsdb.AtomOf(key)), add)
}
