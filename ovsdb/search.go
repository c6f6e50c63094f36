package ovsdb

import "slices"

// scansBeforeIndex is how often a transaction walks a table for the value of a column before it indexes that.
const scansBeforeIndex = 3

// A search is how a transaction finds rows by a column that the schema has no index for, such as a switch's name.
type search struct {
	column *ColumnSchema
	scans  int
	// rows has each row under every value that it has had. It is nil for the first scans.
	rows map[Datum][]UUID
}

func (s *search) add(row *Row) {
	if s.rows != nil {
		value := row.Value(s.column)
		s.rows[value] = append(s.rows[value], row.id)
	}
}

// searchAgain narrows a search down if it asks for the value of a column, as earlier ones did. So a batch costs as much as it is long.
func (x *execution) searchAgain(t *TableSchema, where []Condition) (ids []UUID, isNarrowed bool, _ error) {
	at := slices.IndexFunc(where, func(c Condition) bool {
		return c.Function == Equal && t.byName[c.Column].Max == 1 && t.byName[c.Column].position >= 0
	})
	if at < 0 {
		return nil, false, nil
	}
	s := x.searchBy(t, t.byName[where[at].Column])
	if s.scans < scansBeforeIndex {
		s.scans++
		return nil, false, nil
	}
	if s.rows == nil {
		if err := x.spend(x.data.Len(t.Name) * elementSteps); err != nil {
			return nil, false, err
		}
		s.rows = map[Datum][]UUID{}
		for row := range x.data.Rows(t.Name) {
			s.add(row)
		}
	}
	ids = s.rows[where[at].Value]
	if !slices.IsSortedFunc(ids, UUID.Compare) {
		slices.SortFunc(ids, UUID.Compare)
	}
	if len(ids) > 1 {
		ids = slices.Compact(ids)
		s.rows[where[at].Value] = ids
	}
	return slices.Clip(ids), true, nil
}

func (x *execution) searchBy(t *TableSchema, column *ColumnSchema) *search {
	for _, s := range x.searches[t] {
		if s.column == column {
			return s
		}
	}
	if x.searches == nil {
		x.searches = map[*TableSchema][]*search{}
	}
	s := &search{column: column}
	x.searches[t] = append(x.searches[t], s)
	return s
}
