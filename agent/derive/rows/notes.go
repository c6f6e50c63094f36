package rows

import (
	"strings"

	"kiln/agent/derive"
	"kiln/ovsdb"
)

// A NoteKey is one key of one row's map, without the prefix that all notes have.
type NoteKey struct {
	Row  ovsdb.UUID
	Name string
}

// ReadNotes is ReadEntries for the keys that have a prefix. Rows that have none cost no memory.
func ReadNotes[R any](f *Feed, table ovsdb.Table[R], column ovsdb.MapColumn[string, string], prefix string) *derive.Table[NoteKey, string] {
	in := derive.NewInput[NoteKey, string](f.engine, table.Name+" notes")
	f.follow(table.Name, func(c ovsdb.RowChange) {
		for key := range column.Of(c.Old).All() {
			if name, isNote := strings.CutPrefix(key, prefix); isNote {
				in.Delete(NoteKey{Row: c.UUID(), Name: name})
			}
		}
		for key, value := range column.Of(c.New).All() {
			if name, isNote := strings.CutPrefix(key, prefix); isNote {
				in.Set(NoteKey{Row: c.UUID(), Name: name}, value)
			}
		}
	})
	return in.Table
}
