package vswitch

import (
	"cmp"
	"context"

	"github.com/ovn-org/libovsdb/ovsdb"
)

// Statistics asks for the counters of all interfaces, and adds them up by type and name. They are
// not monitored, as they change all the time.
func (db *DB) Statistics(ctx context.Context) (map[string]map[string]float64, error) {
	query := ovsdb.Operation{Op: ovsdb.OperationSelect, Table: interfaceTable, Columns: []string{"type", "statistics"}}
	results, err := db.transact(ctx, query)
	sums := map[string]map[string]float64{}
	for _, result := range results {
		for _, row := range result.Rows {
			kind, _ := row["type"].(string)
			kind = cmp.Or(kind, "system")
			if sums[kind] == nil {
				sums[kind] = map[string]float64{}
			}
			sums[kind]["interfaces"]++
			counters, _ := row["statistics"].(ovsdb.OvsMap)
			for key, value := range counters.GoMap {
				name, _ := key.(string)
				count, _ := value.(float64)
				sums[kind][name] += count
			}
		}
	}
	return sums, err
}
