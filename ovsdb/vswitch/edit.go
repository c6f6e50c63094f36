package vswitch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/ovn-org/libovsdb/ovsdb"
)

// commitTimeout bounds a write to an ovsdb-server that has hung.
const commitTimeout = 30 * time.Second

// Edit is something that should be true of the database.
type Edit func(*transaction) error

// Keys is a change to a map that leaves its other keys alone.
type Keys struct {
	Set    map[string]string
	Remove []string
}

// Port describes a port with one interface of the same name.
type Port struct {
	Name, Bridge string
	// Type is empty for a network device such as a veth.
	Type string
	// MTU, unless zero, is asked of Open vSwitch.
	MTU int
	// Options and BFD replace the interface's.
	Options, BFD map[string]string
	// ExternalIDs and PortExternalIDs are added to those that the rows have.
	ExternalIDs     map[string]string
	PortExternalIDs map[string]string
}

// Is reports whether an interface is as the port describes it.
func (p Port) Is(i Interface) bool {
	holds := func(all, some map[string]string) bool {
		for key, value := range some {
			if all[key] != value {
				return false
			}
		}
		return true
	}
	return i.Bridge == p.Bridge && i.Type == p.Type && maps.Equal(i.Options, p.Options) && maps.Equal(i.BFD, p.BFD) &&
		holds(i.ExternalIDs, p.ExternalIDs) && holds(i.PortExternalIDs, p.PortExternalIDs)
}

// Apply makes all the edits true in one transaction, and returns once reads
// show them. Each edit sees the database as it was before the call.
func (db *DB) Apply(ctx context.Context, edits ...Edit) error {
	db.writing.Lock()
	defer db.writing.Unlock()
	s, txn, err := db.plan(edits)
	if err != nil || len(txn.ops) == 0 {
		return err
	}
	results, err := db.transact(ctx, txn.ops...)
	if err != nil {
		return fmt.Errorf("write to the Open_vSwitch database: %w", err)
	}
	for i, result := range results {
		if result.UUID.GoUUID != "" {
			txn.touched[rowID{txn.ops[i].Table, result.UUID.GoUUID}] = true
		}
	}
	db.catchUp(s, txn.touched)
	return nil
}

func (db *DB) transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	db.mu.Lock()
	s, down := db.session, db.down
	db.mu.Unlock()
	if down != nil {
		return nil, down
	}
	results, err := exchange(ctx, db, func(ctx context.Context) ([]ovsdb.OperationResult, error) { return s.client.Transact(ctx, ops...) })
	for _, result := range results {
		if result.Error != "" {
			return nil, fmt.Errorf("ovsdb-server refuses it: %s: %s", result.Error, result.Details)
		}
	}
	return results, err
}

func (db *DB) plan(edits []Edit) (*session, *transaction, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.down != nil {
		return nil, nil, db.down
	}
	txn := &transaction{mirror: db.mirror, touched: map[rowID]bool{}}
	for _, edit := range edits {
		if err := edit(txn); err != nil {
			return nil, nil, err
		}
	}
	return db.session, txn, nil
}

// catchUp does not wait for events: the server sends a transaction's updates
// before its reply, so the cache has them.
func (db *DB) catchUp(s *session, rows map[rowID]bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.session == s {
		for row := range rows {
			db.refresh(row.table, row.uuid)
		}
		db.announce()
	}
}

// SetHostIDs changes the external_ids of the Open_vSwitch table.
func SetHostIDs(keys Keys) Edit {
	return func(t *transaction) error {
		if t.host == nil {
			return errNoHostRow
		}
		t.changeKeys(rowID{hostTable, t.host.UUID}, "external_ids", t.host.ExternalIDs, keys)
		return nil
	}
}

var errNoHostRow = errors.New("the Open_vSwitch database is empty: run `ovs-vsctl --no-wait init`")

// SetBridgeIDs changes a bridge's external_ids.
func SetBridgeIDs(name string, keys Keys) Edit {
	return func(t *transaction) error {
		bridge := t.bridge(name)
		if bridge == nil {
			return fmt.Errorf("there is no bridge %s", name)
		}
		t.changeKeys(rowID{bridgeTable, bridge.UUID}, "external_ids", bridge.ExternalIDs, keys)
		return nil
	}
}

// SetInterfaceIDs changes the external_ids of an interface, if it exists.
func SetInterfaceIDs(name string, keys Keys) Edit {
	return func(t *transaction) error {
		if iface, ok := t.joined[name]; ok {
			t.changeKeys(rowID{interfaceTable, iface.uuid}, "external_ids", iface.ExternalIDs, keys)
		}
		return nil
	}
}

// secure is the fail_mode in which a bridge without flows does not act as a learning switch.
const secure = "secure"

// EnsureSecureBridge makes a bridge exist that forwards nothing but by its
// controller's flows. An empty datapathType leaves that as it is.
func EnsureSecureBridge(name, datapathType string) Edit {
	noInBand := map[string]string{"disable-in-band": "true"}
	return func(t *transaction) error {
		if t.host == nil {
			return errNoHostRow
		}
		bridge := t.bridge(name)
		if bridge == nil {
			created := t.insert(bridgeTable, ovsdb.Row{
				"name": name, "ports": t.insertPort(Port{Name: name, Type: "internal"}),
				"datapath_type": datapathType, "fail_mode": secure, "other_config": wireMap(noInBand),
				"external_ids": wireMap(map[string]string{MadeKey: "true"}),
			})
			t.mutate(rowID{hostTable, t.host.UUID}, ovsdb.Mutation{Column: "bridges", Mutator: ovsdb.MutateOperationInsert, Value: created})
			return nil
		}
		id := rowID{bridgeTable, bridge.UUID}
		if valueOf(bridge.FailMode) != secure {
			t.update(id, ovsdb.Row{"fail_mode": secure})
		}
		if datapathType != "" && datapathType != bridge.DatapathType {
			t.update(id, ovsdb.Row{"datapath_type": datapathType})
		}
		t.changeKeys(id, "other_config", bridge.OtherConfig, Keys{Set: noInBand})
		return nil
	}
}

// EnsurePort adds a port, or brings the one of that name into line.
func EnsurePort(port Port) Edit {
	return func(t *transaction) error {
		bridge := t.bridge(port.Bridge)
		if bridge == nil {
			return fmt.Errorf("add port %s: there is no bridge %s", port.Name, port.Bridge)
		}
		have, ok := t.joined[port.Name]
		if !ok {
			created := t.insertPort(port)
			t.mutate(rowID{bridgeTable, bridge.UUID}, ovsdb.Mutation{Column: "ports", Mutator: ovsdb.MutateOperationInsert, Value: created})
			return nil
		}
		if have.Bridge != port.Bridge {
			return fmt.Errorf("add port %s to %s: it is on bridge %s", port.Name, port.Bridge, have.Bridge)
		}
		id := rowID{interfaceTable, have.uuid}
		if have.Type != port.Type || !maps.Equal(have.Options, port.Options) || !maps.Equal(have.BFD, port.BFD) {
			t.update(id, ovsdb.Row{"type": port.Type, "options": wireMap(port.Options), "bfd": wireMap(port.BFD)})
		}
		if port.MTU != 0 && have.MTU != port.MTU {
			t.update(id, ovsdb.Row{"mtu_request": port.MTU})
		}
		t.changeKeys(id, "external_ids", have.ExternalIDs, Keys{Set: port.ExternalIDs})
		t.changeKeys(rowID{portTable, have.portUUID}, "external_ids", have.PortExternalIDs, Keys{Set: port.PortExternalIDs})
		return nil
	}
}

// RemovePort removes the port that holds the named interface, if there is one.
func RemovePort(name string) Edit {
	return func(t *transaction) error {
		if have, ok := t.joined[name]; ok {
			t.mutate(rowID{bridgeTable, have.bridgeUUID},
				ovsdb.Mutation{Column: "ports", Mutator: ovsdb.MutateOperationDelete, Value: ovsdb.UUID{GoUUID: have.portUUID}})
		}
		return nil
	}
}

type rowID struct{ table, uuid string }

func (id rowID) where() []ovsdb.Condition {
	return []ovsdb.Condition{ovsdb.NewCondition("_uuid", ovsdb.ConditionEqual, ovsdb.UUID{GoUUID: id.uuid})}
}

// transaction gathers the operations that edits need, given the mirror.
type transaction struct {
	*mirror
	ops     []ovsdb.Operation
	touched map[rowID]bool
}

func (t *transaction) insert(table string, row ovsdb.Row) ovsdb.UUID {
	name := "row" + strconv.Itoa(len(t.ops))
	t.ops = append(t.ops, ovsdb.Operation{Op: ovsdb.OperationInsert, Table: table, Row: row, UUIDName: name})
	return ovsdb.UUID{GoUUID: name}
}

func (t *transaction) insertPort(port Port) ovsdb.UUID {
	row := ovsdb.Row{
		"name": port.Name, "type": port.Type, "options": wireMap(port.Options), "bfd": wireMap(port.BFD),
		"external_ids": wireMap(port.ExternalIDs),
	}
	if port.MTU != 0 {
		row["mtu_request"] = port.MTU
	}
	iface := t.insert(interfaceTable, row)
	return t.insert(portTable, ovsdb.Row{"name": port.Name, "interfaces": iface, "external_ids": wireMap(port.PortExternalIDs)})
}

func (t *transaction) update(id rowID, row ovsdb.Row) {
	t.touched[id] = true
	t.ops = append(t.ops, ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: id.table, Where: id.where(), Row: row})
}

func (t *transaction) mutate(id rowID, mutations ...ovsdb.Mutation) {
	t.touched[id] = true
	t.ops = append(t.ops, ovsdb.Operation{Op: ovsdb.OperationMutate, Table: id.table, Where: id.where(), Mutations: mutations})
}

// changeKeys deletes a key before it inserts it, as inserting never overwrites.
func (t *transaction) changeKeys(id rowID, column string, have map[string]string, keys Keys) {
	var remove []any
	add := map[string]string{}
	for _, key := range keys.Remove {
		if _, ok := have[key]; ok {
			remove = append(remove, key)
		}
	}
	for key, value := range keys.Set {
		if old, ok := have[key]; !ok || old != value {
			remove = append(remove, key)
			add[key] = value
		}
	}
	if len(remove) > 0 {
		t.mutate(id,
			ovsdb.Mutation{Column: column, Mutator: ovsdb.MutateOperationDelete, Value: ovsdb.OvsSet{GoSet: remove}},
			ovsdb.Mutation{Column: column, Mutator: ovsdb.MutateOperationInsert, Value: wireMap(add)})
	}
}

func wireMap(m map[string]string) ovsdb.OvsMap {
	wire := make(map[any]any, len(m))
	for key, value := range m {
		wire[key] = value
	}
	return ovsdb.OvsMap{GoMap: wire}
}
