package vswitch

import (
	"context"
	"fmt"

	"github.com/ovn-org/libovsdb/ovsdb"
)

// A Mirror sends a Sink copies of the packets that come From some interfaces, and of those that go To others.
type Mirror struct {
	Name, Sink string
	From, To   []string
}

// mirrorMark is ovn-controller's, so that either takes the other's rows over.
const mirrorTable, mirrorMark = "Mirror", "ovn-owned"

// SetMirrors gives a bridge some mirrors, and takes away all others that have the mark.
func (db *DB) SetMirrors(ctx context.Context, bridge string, wanted []Mirror) error {
	db.writing.Lock()
	defer db.writing.Unlock()
	found, err := db.transact(ctx, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: mirrorTable})
	if err != nil {
		return fmt.Errorf("read the mirrors: %w", err)
	}
	_, txn, err := db.plan([]Edit{planMirrors(bridge, wanted, marked(found[0], mirrorMark))})
	if err == nil && len(txn.ops) > 0 {
		_, err = db.transact(ctx, txn.ops...)
	}
	return err
}

func planMirrors(name string, wanted []Mirror, present map[ovsdb.UUID]ovsdb.Row) Edit {
	return func(t *transaction) error {
		bridge := t.bridge(name)
		if bridge == nil {
			return fmt.Errorf("there is no bridge %s", name)
		}
		change := func(how ovsdb.Mutator, id ovsdb.UUID) {
			t.mutate(rowID{bridgeTable, bridge.UUID}, ovsdb.Mutation{Column: "mirrors", Mutator: how, Value: id})
		}
		byName := map[string]ovsdb.UUID{}
		for id, row := range present {
			name, _ := row["name"].(string)
			byName[name] = id
		}
		for _, m := range wanted {
			row := ovsdb.Row{
				"name": m.Name, "output_port": t.portsOf(m.Sink), "external_ids": wireMap(map[string]string{mirrorMark: "true"}),
				"select_src_port": t.portsOf(m.From...), "select_dst_port": t.portsOf(m.To...),
			}
			if id, exists := byName[m.Name]; exists {
				t.update(rowID{mirrorTable, id.GoUUID}, row)
				delete(present, id)
			} else {
				change(ovsdb.MutateOperationInsert, t.insert(mirrorTable, row))
			}
		}
		for id := range present {
			change(ovsdb.MutateOperationDelete, id)
		}
		return nil
	}
}

func (t *transaction) portsOf(interfaces ...string) ovsdb.OvsSet {
	ports := []any{}
	for _, name := range interfaces {
		if have, exists := t.joined[name]; exists {
			ports = append(ports, ovsdb.UUID{GoUUID: have.portUUID})
		}
	}
	return ovsdb.OvsSet{GoSet: ports}
}
