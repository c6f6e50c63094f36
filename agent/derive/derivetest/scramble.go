package derivetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"kiln/ovsdb"
)

// A Scrambler makes random changes that fit a schema, whether or not they make sense.
type Scrambler struct {
	*rand.Rand
	Schema *ovsdb.Schema
	// Tables are those to change. One that is listed twice changes twice as often.
	Tables []string
	// Words holds, by "Table.column" or else by "column", the texts to choose from,
	// with commas between. A map's are "key=value", and a # is a small number.
	Words map[string]string
}

// rowsInTable is small, so that rows meet.
const rowsInTable = 4

// ID returns one of the few UUIDs that rows of the table get.
func (s Scrambler) ID(table string) ovsdb.UUID {
	return ovsdb.DeriveUUID(fmt.Append(nil, table, s.IntN(rowsInTable)))
}

// Change returns a transaction. The database may refuse it, which is as good as no change.
func (s Scrambler) Change(data *ovsdb.Snapshot) []ovsdb.Op {
	table := s.Schema.Table(s.Tables[s.IntN(len(s.Tables))])
	id := s.ID(table.Name)
	var fields []ovsdb.Field
	for _, column := range table.Columns {
		if value, ok := s.value(data, table, column); ok {
			fields = append(fields, ovsdb.Field{Column: column.Name, Value: value})
		}
	}
	switch {
	case data.Row(table.Name, id) == nil:
		return append(s.adopt(data, table, id), ovsdb.Insert(table.Name, id, fields...))
	case s.IntN(8) == 0 || len(fields) == 0:
		return []ovsdb.Op{ovsdb.Delete(table.Name, id)}
	}
	return []ovsdb.Op{ovsdb.Update(table.Name, id, fields[s.IntN(len(fields))])}
}

// adopt has some row refer to a new one.
func (s Scrambler) adopt(data *ovsdb.Snapshot, child *ovsdb.TableSchema, id ovsdb.UUID) []ovsdb.Op {
	var choices []ovsdb.Op
	for _, table := range s.Schema.Tables {
		for _, column := range table.Columns {
			if column.Key.Refers != child || column.Max == 1 || column.Key.Weak && !child.Root {
				continue
			}
			for row := range data.Rows(table.Name) {
				choices = append(choices, ovsdb.Mutate(table.Name, row.UUID(), column.Name, ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(id))))
			}
		}
	}
	if len(choices) == 0 {
		return nil
	}
	return []ovsdb.Op{choices[s.IntN(len(choices))]}
}

func (s Scrambler) value(data *ovsdb.Snapshot, table *ovsdb.TableSchema, column *ovsdb.ColumnSchema) (ovsdb.Datum, bool) {
	words, ok := s.Words[table.Name+"."+column.Name]
	if !ok {
		words, ok = s.Words[column.Name]
	}
	if !ok && column.Key.Refers == nil && column.Key.Kind != ovsdb.BooleanKind {
		return ovsdb.Datum{}, false
	}
	var pairs []ovsdb.Pair
	for range max(column.Min, min(column.Max, s.IntN(4))) {
		choices := strings.Split(words, ", ")
		word := choices[s.IntN(len(choices))]
		for strings.Contains(word, "#") {
			word = strings.Replace(word, "#", fmt.Sprint(s.IntN(rowsInTable)), 1)
		}
		var number int64
		switch key, value, _ := strings.Cut(word, "="); {
		case column.IsMap():
			pairs = append(pairs, ovsdb.Pair{Key: ovsdb.AtomOf(key), Value: ovsdb.AtomOf(value)})
			_, _ = fmt.Sscan(value, &number)
			if column.Value.Kind == ovsdb.IntegerKind {
				pairs[len(pairs)-1].Value = ovsdb.AtomOf(number)
			}
		case column.Key.Refers != nil:
			if rows := slices.Collect(data.Rows(column.Key.Refers.Name)); len(rows) > 0 && (column.Min > 0 || s.IntN(3) == 0) {
				pairs = append(pairs, ovsdb.Pair{Key: ovsdb.AtomOf(rows[s.IntN(len(rows))].UUID())})
			}
		case column.Key.Kind == ovsdb.BooleanKind:
			pairs = append(pairs, ovsdb.Pair{Key: ovsdb.AtomOf(s.IntN(5) > 0)})
		case column.Key.Kind == ovsdb.IntegerKind:
			_, _ = fmt.Sscan(word, &number)
			pairs = append(pairs, ovsdb.Pair{Key: ovsdb.AtomOf(number)})
		default:
			pairs = append(pairs, ovsdb.Pair{Key: ovsdb.AtomOf(word)})
		}
	}
	return ovsdb.MapOf(pairs...), true
}
