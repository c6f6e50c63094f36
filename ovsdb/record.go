package ovsdb

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"kiln/ovsdb/jsonrpc"
)

// A change record is the difference between two snapshots of one schema:
//
//	record = version:byte row*
//	row    = table:uvarint uuid (0 | 1 _version columns:uvarint (column:uvarint datum)*)
//	datum  = count:uvarint (key value?)*
//
// A row with 0 is deleted. Tables and columns are numbered in order of name,
// and a datum is the column's Diff from its old value or its default.
const recordVersion = 1

// ErrCorrupt means that stored data cannot be read.
var ErrCorrupt = errors.New("the change record is damaged")

// AppendChange appends the record that takes from to to.
func AppendChange(b []byte, from, to *Snapshot) []byte {
	changes := allChanges(from, to)
	size := 0
	for _, change := range changes {
		size += 40
		if change.Old == nil {
			size += len(change.New.flat)
		}
	}
	if size > jsonrpc.PieceSize {
		size += jsonrpc.PieceSize
	}
	b = append(slices.Grow(b, size), recordVersion)
	for _, change := range changes {
		if len(b) > jsonrpc.PieceSize {
			b = jsonrpc.Grow(b, jsonrpc.PieceSize)
		}
		b = appendRowChange(b, change)
	}
	return b
}

// Records yields records of about size bytes which together build s from
// nothing. Each is valid until the next.
func (s *Snapshot) Records(size int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		b := []byte{recordVersion}
		for _, t := range s.schema.Tables {
			for row := range s.Rows(t.Name) {
				b = appendRowChange(b, RowChange{New: row})
				if len(b) >= size {
					if !yield(b) {
						return
					}
					b = b[:1]
				}
			}
		}
		yield(b)
	}
}

func appendRowChange(b []byte, change RowChange) []byte {
	row := cmp.Or(change.New, change.Old)
	b = append(binary.AppendUvarint(b, uint64(row.table.position)), row.id[:]...)
	if change.New == nil {
		return append(b, 0)
	}
	before := cmp.Or(change.Old, &Row{table: row.table}).Values(make([]Datum, 0, usualColumns))
	after := row.Values(make([]Datum, 0, usualColumns))
	changed := make([]int, 0, usualColumns)
	for i := range after {
		if !before[i].Equal(after[i]) {
			changed = append(changed, i)
		}
	}
	b = binary.AppendUvarint(append(append(b, 1), row.version[:]...), uint64(len(changed)))
	for _, i := range changed {
		b = appendDatum(binary.AppendUvarint(b, uint64(i)), row.table.Columns[i].Diff(before[i], after[i]))
	}
	return b
}

func appendDatum(b []byte, d Datum) []byte {
	b = binary.AppendUvarint(b, uint64(d.Len()))
	if d.Len() == 1 && !d.isMap() {
		// A flat atom is its kind, and then as it is stored.
		return append(b, d.flat[2:]...)
	}
	for key, value := range d.walk {
		b = appendAtom(appendAtom(b, key), value)
	}
	return b
}

func appendAtom(b []byte, a Atom) []byte {
	switch a.kind {
	case NoKind:
		return b
	case StringKind:
		return append(binary.AppendUvarint(b, uint64(len(a.text))), a.text...)
	case UUIDKind:
		return append(b, a.bits[:]...)
	}
	return binary.AppendUvarint(b, uint64(a.integer()))
}

// ApplyChange returns the snapshot that a record makes of base.
func ApplyChange(base *Snapshot, record []byte) (*Snapshot, error) {
	r := recordReader{rest: record}
	if version := r.take(1)[0]; version != recordVersion {
		return nil, fmt.Errorf("the change record has format %d, and this kiln reads format %d", version, recordVersion)
	}
	c := commit{Editor: base.Edit(), base: base}
	var changes []RowChange
	for len(r.rest) > 0 && !r.failed {
		t := base.schema.Tables[r.below(len(base.schema.Tables))]
		id := UUID(r.take(16))
		change := RowChange{Old: c.Row(t, id)}
		switch {
		case r.below(2) == 1:
			change.New = r.row(t, id, change.Old)
			c.Put(change.New)
		case change.Old == nil:
			return nil, ErrCorrupt
		default:
			c.Delete(t, id)
		}
		c.count(change)
		c.suspects = c.suspects[:0]
		changes = append(changes, change)
	}
	if r.failed {
		return nil, ErrCorrupt
	}
	return c.data, c.reindex(changes)
}

// recordReader returns zeros once it has failed.
type recordReader struct {
	rest   []byte
	failed bool
}

func (r *recordReader) take(n int) []byte {
	if n > len(r.rest) {
		r.failed = true
		return make([]byte, n)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *recordReader) number() uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.failed = true
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *recordReader) below(limit int) int {
	if n := r.number(); n < uint64(limit) {
		return int(n)
	}
	r.failed = true
	return 0
}

func (r *recordReader) row(t *TableSchema, id UUID, old *Row) *Row {
	row := *cmp.Or(old, &Row{table: t, id: id})
	values := row.Values(make([]Datum, 0, usualColumns))
	row.version = UUID(r.take(16))
	for range r.below(len(t.Columns) + 1) {
		c := t.Columns[r.below(len(t.Columns))]
		pairs := make([]Pair, 0, 8)
		for range r.below(len(r.rest) + 1) {
			pairs = append(pairs, Pair{r.atom(c.Key.Kind), r.atom(c.Value.Kind)})
		}
		r.failed = r.failed || !slices.IsSortedFunc(pairs, func(a, b Pair) int { return a.Key.Compare(b.Key) })
		pairs = slices.CompactFunc(pairs, func(a, b Pair) bool { return a.Key == b.Key })
		values[c.position] = c.ApplyDiff(values[c.position], fromSorted(pairs))
	}
	return row.withValues(values)
}

func (r *recordReader) atom(kind Kind) Atom {
	switch kind {
	case NoKind:
		return Atom{}
	case StringKind:
		return AtomOf(string(r.take(r.below(len(r.rest) + 1))))
	case UUIDKind:
		return AtomOf(UUID(r.take(16)))
	}
	return numberAtom(kind, r.number())
}
