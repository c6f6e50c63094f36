package vswitch

import (
	"fmt"

	"github.com/ovn-org/libovsdb/ovsdb"
)

// AddAccessPort gives the host an interface in one VLAN of a bridge. A port that has the name already stays as it is.
func AddAccessPort(port Port, tag int, mac string) Edit {
	return func(t *transaction) error {
		bridge := t.bridge(port.Bridge)
		if bridge == nil {
			return fmt.Errorf("add port %s: there is no bridge %s", port.Name, port.Bridge)
		}
		if _, exists := t.joined[port.Name]; exists {
			return nil
		}
		iface := t.insert(interfaceTable, ovsdb.Row{
			"name": port.Name, "type": "internal", "mac": mac, "mtu_request": port.MTU, "external_ids": wireMap(port.ExternalIDs),
		})
		created := t.insert(portTable, ovsdb.Row{"name": port.Name, "interfaces": iface, "tag": tag})
		t.mutate(rowID{bridgeTable, bridge.UUID}, ovsdb.Mutation{Column: "ports", Mutator: ovsdb.MutateOperationInsert, Value: created})
		return nil
	}
}
