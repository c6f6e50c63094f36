package vswitch

import "github.com/ovn-org/libovsdb/ovsdb"

// EnsureBridge makes a learning bridge exist. One that does stays as it is.
func EnsureBridge(name, datapathType string) Edit {
	return func(t *transaction) error {
		if t.host == nil {
			return errNoHostRow
		}
		if t.bridge(name) != nil {
			return nil
		}
		own := t.insertPort(Port{Name: name, Type: "internal"})
		created := t.insert(bridgeTable, ovsdb.Row{"name": name, "ports": own, "datapath_type": datapathType})
		t.mutate(rowID{hostTable, t.host.UUID}, ovsdb.Mutation{Column: "bridges", Mutator: ovsdb.MutateOperationInsert, Value: created})
		return nil
	}
}
