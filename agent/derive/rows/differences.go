package rows

import (
	"cmp"
	"math"
	"time"

	"kiln/ovsdb"
)

// A Difference is a row that is not as the rules want it.
type Difference struct {
	Table string
	Row   ovsdb.UUID
	// Name is what people know the row by, and IDs its external_ids. Either may be empty.
	Name string
	IDs  ovsdb.Map[string, string]
	What string
}

// Quiet is a reporter for an engine that only compares.
type Quiet struct{}

// Raise implements derive.Reporter.
func (Quiet) Raise(string, string) {}

// Clear implements derive.Reporter.
func (Quiet) Clear(string, string) {}

// RaiseNotice implements derive.Reporter.
func (Quiet) RaiseNotice(string, string) {}

// ClearNotice implements derive.Reporter.
func (Quiet) ClearNotice(string, string) {}

// NameOf returns the first of the columns that tell rows apart.
func NameOf(row *ovsdb.Row) (name string) {
	for _, column := range []string{"name", "logical_port", "match", "ip_prefix"} {
		name = cmp.Or(name, ovsdb.Column[string](column).Of(row))
	}
	return name
}

// Differences returns what Flush would write. It is for a sink that will never write.
func (s *Sink) Differences() (found []Difference) {
	if s.feed.data == nil {
		return nil
	}
	var writes []write
	for _, t := range s.targets {
		writes, _ = t.collect(writes, time.Now(), math.MaxInt)
	}
	for _, w := range feasible(s.feed.data, s.withoutKept(writes)) {
		row := s.feed.data.Row(w.site.table, w.row)
		what := "its " + w.site.column + " differ"
		switch w.verb {
		case deleteRow:
			what = "nothing asks for it"
		case insertRow:
			row = ovsdb.NewRow(s.feed.data.Schema().Table(w.site.table), w.row, w.site.layout.Unpack(nil, w.content)...)
			what = "it is missing"
		case updateRow:
			what = "its columns differ"
		}
		found = append(found, Difference{
			Table: w.site.table, Row: w.row, Name: NameOf(row), IDs: ovsdb.MapColumn[string, string]("external_ids").Of(row), What: what,
		})
	}
	return found
}

// Discard makes the sink forget at once whatever rules want. Call it before they run.
func (s *Sink) Discard() { s.discards = true }
