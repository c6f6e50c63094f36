package vswitch

import "github.com/ovn-org/libovsdb/ovsdb"

// Bridges returns all, by name.
func (db *DB) Bridges() map[string]Bridge {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.mirror.bridgeValues()
}

func (m *mirror) bridgeValues() map[string]Bridge {
	bridges := make(map[string]Bridge, len(m.bridges))
	for _, b := range m.bridges {
		isSecure := valueOf(b.FailMode) == secure
		bridges[b.Name] = Bridge{Name: b.Name, DatapathType: b.DatapathType, ExternalIDs: b.ExternalIDs, IsSecure: isSecure}
	}
	return bridges
}

// EnsureUplinkBridge makes a learning bridge exist that holds an interface, and has its MAC.
func EnsureUplinkBridge(b Bridge, uplink, mac string) Edit {
	return func(t *transaction) error {
		settings := map[string]string{"hwaddr": mac}
		if t.host == nil {
			return errNoHostRow
		} else if row := t.bridge(b.Name); row != nil {
			t.changeKeys(rowID{bridgeTable, row.UUID}, "other_config", row.OtherConfig, Keys{Set: settings})
			t.changeKeys(rowID{bridgeTable, row.UUID}, "external_ids", row.ExternalIDs, Keys{Set: b.ExternalIDs})
			return EnsurePort(Port{Name: uplink, Bridge: b.Name})(t)
		}
		ports := ovsdb.OvsSet{GoSet: []any{t.insertPort(Port{Name: b.Name, Type: "internal"}), t.insertPort(Port{Name: uplink})}}
		created := t.insert(bridgeTable, ovsdb.Row{
			"name": b.Name, "ports": ports, "datapath_type": b.DatapathType, "other_config": wireMap(settings),
			"external_ids": wireMap(b.ExternalIDs),
		})
		t.mutate(rowID{hostTable, t.host.UUID}, ovsdb.Mutation{Column: "bridges", Mutator: ovsdb.MutateOperationInsert, Value: created})
		return nil
	}
}

// RemoveBridge removes a bridge with its ports, if it exists.
func RemoveBridge(name string) Edit {
	return func(t *transaction) error {
		if row := t.bridge(name); row != nil && t.host != nil {
			t.touched[rowID{bridgeTable, row.UUID}] = true
			t.mutate(rowID{hostTable, t.host.UUID},
				ovsdb.Mutation{Column: "bridges", Mutator: ovsdb.MutateOperationDelete, Value: ovsdb.UUID{GoUUID: row.UUID}})
		}
		return nil
	}
}
