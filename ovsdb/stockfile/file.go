package stockfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// File is what a file holds.
type File struct {
	// Data has not been checked against its schema; ovsdb.Convert does that.
	Data *ovsdb.Snapshot
	// Warnings say what the file has that Data may lack or should not have.
	Warnings []string
}

// Read reads a file of either kind.
func Read(source io.Reader) (*File, error) {
	in := bufio.NewReader(source)
	f := new(File)
	var log clusterLog
	for number := 1; ; number++ {
		kind, text, err := readRecord(in)
		switch {
		case errors.Is(err, errTorn) && (number > 2 || log.started):
			f.Warnings = append(f.Warnings, fmt.Sprintf("record %d is cut short, as after a crash, and is left out", number))
			return f, log.replay(f)
		case errors.Is(err, io.EOF) && number > 1:
			return f, log.replay(f)
		case errors.Is(err, io.EOF):
			return nil, errors.New("the file is empty")
		case err != nil:
		case kind == clustered:
			err = log.add(maps.Collect(jsonrpc.Members(text)))
		case number == 1:
			err = f.useSchema(text, false)
		default:
			err = f.apply(text)
		}
		if err != nil {
			return nil, fmt.Errorf("record %d: %w", number, err)
		}
	}
}

func (f *File) useSchema(text jsontext.Value, keepData bool) error {
	schema, err := ovsdb.ParseSchema(text)
	switch {
	case err != nil:
	case keepData && f.Data != nil:
		f.Data, err = ovsdb.Convert(f.Data, schema)
	default:
		f.Data = ovsdb.NewSnapshot(schema)
	}
	return err
}

func (f *File) apply(txn jsontext.Value) error {
	if f.Data == nil {
		return errors.New("it comes before any schema")
	}
	edit := f.Data.Edit()
	tables := maps.Collect(jsonrpc.Members(txn))
	for name, rows := range tables {
		t := f.Data.Schema().Table(name)
		if t == nil && !strings.HasPrefix(name, "_") {
			return fmt.Errorf("the schema has no table %.100q", name)
		}
		for text, columns := range jsonrpc.Members(rows) {
			id, err := ovsdb.ParseUUID(text)
			if err == nil && t != nil {
				err = applyRow(edit, t, id, columns, tables["_is_diff"].Kind() == 't')
			}
			if err != nil {
				return fmt.Errorf("%s row %.40s: %w", name, text, err)
			}
		}
	}
	f.Data = edit.Done()
	return nil
}

func applyRow(edit *ovsdb.Editor, t *ovsdb.TableSchema, id ovsdb.UUID, columns jsontext.Value, isDiff bool) error {
	if columns.Kind() == 'n' {
		edit.Delete(t, id)
		return nil
	}
	row := edit.Row(t, id)
	if row == nil {
		row = ovsdb.NewRow(t, id)
	}
	var fields []ovsdb.Field
	for name, text := range jsonrpc.Members(columns) {
		c := t.Column(name)
		if c == nil {
			return fmt.Errorf("the schema has no column %.100q", name)
		}
		value, err := c.Decode(text)
		if err != nil {
			return err
		}
		// Over a default, ovsdb-server writes the value itself.
		if isDiff && !row.Value(c).Equal(c.Default()) {
			value = c.ApplyDiff(row.Value(c), value)
		}
		fields = append(fields, ovsdb.Field{Column: name, Value: value})
	}
	edit.Put(row.With(fields...))
	return nil
}

// clusterLog is a clustered file's snapshot, and then its entries. A later
// entry replaces those from its index on.
type clusterLog struct {
	started          bool
	first, committed int
	entries          []jsontext.Value
}

func (l *clusterLog) add(record map[string]jsontext.Value) error {
	number := func(name string) int { n, _ := strconv.Atoi(string(record[name])); return n }
	switch at := number("index") - l.first; {
	case !l.started && record["prev_data"] == nil:
		return errors.New("this server has not joined its cluster, and holds no data")
	case !l.started:
		*l = clusterLog{
			started: true, first: number("prev_index"), committed: number("prev_index"), entries: []jsontext.Value{record["prev_data"]},
		}
	case record["index"] == nil:
		l.committed = max(l.committed, number("commit_index"))
	case at < 1 || at > len(l.entries):
		return fmt.Errorf("its index %d does not follow from the log", number("index"))
	default:
		l.entries = append(l.entries[:at], record["data"])
	}
	return nil
}

// replay takes the whole log: a server records that an entry is committed only
// after it has acknowledged it.
func (l *clusterLog) replay(f *File) error {
	for i, entry := range l.entries {
		parts, _ := jsonrpc.List(entry)
		if len(parts) != 2 {
			continue
		}
		var err error
		if parts[0].Kind() == '{' {
			err = f.useSchema(parts[0], parts[1].Kind() == 'n')
		}
		if err == nil && parts[1].Kind() == '{' {
			err = f.apply(parts[1])
		}
		if err != nil {
			return fmt.Errorf("log entry %d: %w", l.first+i, err)
		}
		if l.first+i > l.committed {
			f.Warnings = append(f.Warnings, fmt.Sprintf("log entry %d is not marked as committed, and is taken all the same", l.first+i))
		}
	}
	if f.Data == nil {
		return errors.New("the file holds no schema")
	}
	return nil
}
