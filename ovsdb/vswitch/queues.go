package vswitch

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"github.com/ovn-org/libovsdb/ovsdb"
)

// A Queue is a logical port's share of an interface, in bits and bits a second. Zero is no bound.
type Queue struct {
	ID                      uint32
	Port                    string
	MinRate, MaxRate, Burst uint64
}

func (q Queue) config() map[string]string {
	config := map[string]string{}
	for key, value := range map[string]uint64{"min-rate": q.MinRate, "max-rate": q.MaxRate, "burst": q.Burst} {
		if value > 0 {
			config[key] = strconv.FormatUint(value, 10)
		}
	}
	return config
}

const qosTable, queueTable = "QoS", "Queue"

// The marks are ovn-controller's, so that either takes the other's rows over.
const qosMark, queueMark = "ovn_qos", "ovn_port"

// fullRate keeps Open vSwitch from taking an interface of unknown speed for a slow one.
const fullRate = "34359738360"

// SetQueues gives some ports their queues, and takes away all others that have the mark.
// It returns the ports that it has left alone, as they have a QoS of someone else's.
func (db *DB) SetQueues(ctx context.Context, wanted map[string][]Queue) (taken []string, err error) {
	db.writing.Lock()
	defer db.writing.Unlock()
	all := func(table string, where ...ovsdb.Condition) ovsdb.Operation {
		return ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table, Where: where}
	}
	found, err := db.transact(ctx, all(qosTable), all(queueTable),
		all(portTable, ovsdb.NewCondition("qos", ovsdb.ConditionNotEqual, ovsdb.OvsSet{GoSet: []any{}})))
	if err != nil {
		return nil, fmt.Errorf("read the queues: %w", err)
	}
	p := queuePlan{&transaction{touched: map[rowID]bool{}}, marked(found[0], qosMark), marked(found[1], queueMark)}
	wanted = maps.Clone(wanted)
	for _, port := range found[2].Rows {
		name, _ := port["name"].(string)
		policy, _ := port["qos"].(ovsdb.UUID)
		switch {
		case p.policies[policy] != nil && len(wanted[name]) > 0:
			p.update(rowID{qosTable, policy.GoUUID}, ovsdb.Row{"queues": p.keep(wanted[name], p.policies[policy])})
			delete(p.policies, policy)
		case p.policies[policy] != nil:
			p.attach(name, ovsdb.OvsSet{GoSet: []any{}})
		case len(wanted[name]) > 0:
			taken = append(taken, name)
		}
		delete(wanted, name)
	}
	for name, queues := range wanted {
		p.attach(name, p.insert(qosTable, ovsdb.Row{
			"type": "linux-htb", "queues": p.keep(queues, nil),
			"other_config": wireMap(map[string]string{"max-rate": fullRate}), "external_ids": wireMap(map[string]string{qosMark: "true"}),
		}))
	}
	for table, left := range map[string]map[ovsdb.UUID]ovsdb.Row{qosTable: p.policies, queueTable: p.queues} {
		for id := range left {
			p.ops = append(p.ops, ovsdb.Operation{Op: ovsdb.OperationDelete, Table: table, Where: rowID{table, id.GoUUID}.where()})
		}
	}
	if len(p.ops) > 0 {
		_, err = db.transact(ctx, p.ops...)
	}
	return taken, err
}

// A queuePlan holds the marked rows for which no use has been found yet.
type queuePlan struct {
	*transaction
	policies, queues map[ovsdb.UUID]ovsdb.Row
}

func marked(result ovsdb.OperationResult, mark string) map[ovsdb.UUID]ovsdb.Row {
	rows := map[ovsdb.UUID]ovsdb.Row{}
	for _, row := range result.Rows {
		id, _ := row["_uuid"].(ovsdb.UUID)
		if ids, _ := row["external_ids"].(ovsdb.OvsMap); ids.GoMap[mark] != nil {
			rows[id] = row
		}
	}
	return rows
}

func (p queuePlan) attach(port string, policy any) {
	p.ops = append(p.ops, ovsdb.Operation{
		Op: ovsdb.OperationUpdate, Table: portTable, Row: ovsdb.Row{"qos": policy},
		Where: []ovsdb.Condition{ovsdb.NewCondition("name", ovsdb.ConditionEqual, port)},
	})
}

// keep returns the column of a policy with the queues. It uses the rows that a policy, which may be nil, has for them.
func (p queuePlan) keep(queues []Queue, policy ovsdb.Row) ovsdb.OvsMap {
	held, _ := policy["queues"].(ovsdb.OvsMap)
	column := ovsdb.OvsMap{GoMap: map[any]any{}}
	for _, q := range queues {
		row := ovsdb.Row{"other_config": wireMap(q.config()), "external_ids": wireMap(map[string]string{queueMark: q.Port})}
		id, _ := held.GoMap[float64(q.ID)].(ovsdb.UUID)
		if p.queues[id] == nil {
			id = p.insert(queueTable, row)
		} else {
			p.update(rowID{queueTable, id.GoUUID}, row)
			delete(p.queues, id)
		}
		column.GoMap[q.ID] = id
	}
	return column
}
