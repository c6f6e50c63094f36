package controller

import (
	"kiln/agent/controller/owned"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Audit compares a zone's databases with a fresh computation from the objects.
// There, all of the Northbound is the controller's, so a row of another's differs too.
func Audit(cfg Config, north, south *ovsdb.Snapshot, all objects.Snapshot) []rows.Difference {
	c := newController(rows.Quiet{}, cfg.Objects.HasRuntime(), cfg.Settings)
	c.compute(north, south, all)
	found := append(c.sink.Differences(), c.toSB.Differences()...)
	for _, table := range north.Schema().Tables {
		for row := range north.Rows(table.Name) {
			if table.Column(string(owned.ExternalIDs)) != nil && table.Name != nb.NBGlobalTable.Table.Name && !owned.IsOurs(row) {
				found = append(found, rows.Difference{
					Table: table.Name, Row: row.UUID(), What: "no object asks for it", Name: rows.NameOf(row),
				})
			}
		}
	}
	return found
}
