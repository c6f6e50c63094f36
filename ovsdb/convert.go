package ovsdb

import (
	"fmt"
	"slices"
)

// Convert returns the data under another schema, with every UUID kept and every
// constraint checked. Tables and columns that the schema lacks are dropped; see
// Loses. An error is a *TxnError that names the row that does not fit.
func Convert(data *Snapshot, schema *Schema) (*Snapshot, error) {
	var ops []Op
	for _, t := range schema.Tables {
		for row := range data.Rows(t.Name) {
			op := Insert(t.Name, row.id)
			for _, to := range t.Columns {
				from := row.table.byName[to.Name]
				if from == nil {
					continue
				}
				value := row.Value(from)
				if value.Len() > 0 && (from.Key.Kind != to.Key.Kind || from.Value.Kind != to.Value.Kind) {
					value, op.invalid = to.Decode(from.AppendJSON(nil, value))
				}
				op.fields = append(op.fields, Field{to.Name, value})
				if op.invalid != nil {
					break
				}
			}
			ops = append(ops, op)
		}
	}
	outcome := Execute(NewSnapshot(schema), ops, Env{})
	if refusal := outcome.Err; refusal != nil {
		if refusal.Op != AtCommit {
			refusal.Details = fmt.Sprintf("%s row %v: %s", ops[refusal.Op].table, ops[refusal.Op].id, refusal.Details)
		}
		return nil, refuse(refusal.Name, "%s", refusal.Details)
	}
	return outcome.Data, nil
}

// Loses returns an error that names a row or a value which schema has no place for.
func Loses(data *Snapshot, schema *Schema) error {
	for _, from := range data.schema.Tables {
		to := schema.byName[from.Name]
		for row := range data.Rows(from.Name) {
			if to == nil {
				return fmt.Errorf("%s row %v would be lost: schema %s has no such table", from.Name, row.id, schema.Version)
			}
			for _, c := range from.Columns {
				if to.byName[c.Name] == nil && !row.Value(c).Equal(c.initial) {
					return fmt.Errorf("%s row %v would lose its %s: schema %s has no such column", from.Name, row.id, c.Name,
						schema.Version)
				}
			}
		}
	}
	return nil
}

// CompareVersions orders two versions of a schema, such as 7.11.0.
func CompareVersions(a, b string) int {
	var x, y [3]int
	_, _ = fmt.Sscanf(a, "%d.%d.%d", &x[0], &x[1], &x[2]) // no version is the lowest
	_, _ = fmt.Sscanf(b, "%d.%d.%d", &y[0], &y[1], &y[2])
	return slices.Compare(x[:], y[:])
}
