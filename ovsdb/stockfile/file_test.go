package stockfile_test

import (
	"crypto/sha1"
	"fmt"
	"strings"
	"testing"

	"kiln/ovsdb"
	"kiln/ovsdb/stockfile"
)

const (
	schema = `{"name":"Zoo","version":"1.0.0","tables":{"Pen":{"isRoot":true,"columns":{"name":{"type":"string"},` +
		`"labels":{"type":{"key":"string","value":"integer","min":0,"max":"unlimited"}},` +
		`"next":{"type":{"key":{"type":"uuid","refTable":"Pen"},"min":0,"max":1}},` +
		`"tags":{"type":{"key":"string","min":0,"max":"unlimited"}}}}}}`
	pen      = "00000000-0000-4000-8000-000000000001"
	snapshot = `{"prev_index":1,"prev_data":[` + schema + `,{}]}` + "\n"
)

func tag(tags string) string {
	return `{"_is_diff":true,"Pen":{"` + pen + `":{"tags":["set",[` + tags + `]]}}}`
}

func entry(index int, txn string) string {
	return fmt.Sprintf(`{"index":%d,"data":[null,%s]}`+"\n", index, txn)
}

// fileOf makes a record of each line, so that the checksums hold.
func fileOf(isClustered bool, lines string) string {
	kind := "JSON"
	if isClustered {
		kind = "CLUSTER"
	}
	var text strings.Builder
	for line := range strings.Lines(lines) {
		fmt.Fprintf(&text, "OVSDB %s %d %x\n%s", kind, len(line), sha1.Sum([]byte(line)), line)
	}
	return text.String()
}

func TestBothKindsOfFileAreReplayed(t *testing.T) {
	standalone := fileOf(false, schema+"\n"+tag(`"a","b"`)+"\n"+tag(`"b","c"`))
	log := snapshot + entry(2, tag(`"a"`)) + entry(3, tag(`"b"`)) + entry(3, tag(`"c"`))
	for name, c := range map[string]struct{ file, tags, warning string }{
		"differences":       {file: standalone, tags: "a c"},
		"a torn record":     {file: standalone[:len(standalone)-1], tags: "a b", warning: "record 3 is cut short"},
		"a replaced entry":  {file: fileOf(true, log+`{"commit_index":3}`), tags: "a c"},
		"an entry in doubt": {file: fileOf(true, log+`{"commit_index":2}`), tags: "a c", warning: "entry 3 is not marked as committed"},
	} {
		read, err := stockfile.Read(strings.NewReader(c.file))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		tags := strings.Join(ovsdb.SetColumn[string]("tags").Of(read.Data.Find("Pen")).Slice(), " ")
		warnings := strings.Join(read.Warnings, "\n")
		if tags != c.tags || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: got %q and %q", name, tags, warnings)
		}
	}
}

func TestADamagedFileIsRefusedWithItsCause(t *testing.T) {
	for cause, file := range map[string]string{
		"the file is empty":                 "",
		"not an OVSDB file":                 "text\n",
		"record 1: its checksum is wrong":   strings.Replace(fileOf(false, schema), "Zoo", "Zoe", 1),
		"record 2: the schema has no table": fileOf(false, schema+"\n"+`{"Cage":{}}`),
		"has not joined its cluster":        fileOf(true, "{}"),
		"index 5 does not follow":           fileOf(true, snapshot+entry(5, "{}")),
	} {
		_, err := stockfile.Read(strings.NewReader(file))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func FuzzStockFile(f *testing.F) {
	const row = `{"Pen":{"` + pen + `":{"name":"a","labels":["map",[["x",1]]],"next":["uuid","` + pen + `"]}}}`
	f.Add(false, schema+"\n"+row+"\n"+tag(`"a","b"`))
	f.Add(true, snapshot+entry(2, row)+`{"commit_index":2}`)
	f.Fuzz(func(t *testing.T, isClustered bool, lines string) {
		read, err := stockfile.Read(strings.NewReader(fileOf(isClustered, lines)))
		if err != nil {
			return
		}
		data, err := ovsdb.Convert(read.Data, read.Data.Schema())
		if err != nil {
			return
		}
		var text strings.Builder
		if err := stockfile.Write(&text, data); err != nil {
			t.Fatal(err)
		}
		again, err := stockfile.Read(strings.NewReader(text.String()))
		if err != nil {
			t.Fatalf("what was read does not read back: %v", err)
		}
		for _, table := range data.Schema().Tables {
			for row := range data.Rows(table.Name) {
				twin := again.Data.Row(table.Name, row.UUID())
				if twin == nil || !twin.SameValues(row) {
					t.Errorf("the row %v does not read back", row.UUID())
				}
			}
		}
	})
}

func TestRowsOfAFileAreFoundByAnIndex(t *testing.T) {
	indexed := strings.Replace(schema, `"isRoot":true`, `"isRoot":true,"indexes":[["name"]]`, 1)
	read, err := stockfile.Read(strings.NewReader(fileOf(false, indexed+"\n"+`{"Pen":{"`+pen+`":{"name":"goats"}}}`)))
	if err != nil {
		t.Fatal(err)
	}
	name := ovsdb.Column[string]("name")
	if read.Data.Find("Pen", name.Equals("goats")) == nil || read.Data.Find("Pen", name.Equals("sheep")) != nil {
		t.Fatal("expected to find the goats, and no sheep")
	}

	checked, err := ovsdb.Convert(read.Data, read.Data.Schema())
	if err != nil {
		t.Fatal(err)
	}
	edit := checked.Edit()
	edit.Put(checked.Find("Pen").With(name.Is("sheep")))
	edited := edit.Done()
	if edited.Find("Pen", name.Equals("sheep")) == nil || edited.Find("Pen", name.Equals("goats")) != nil {
		t.Error("after an edit, expected to find the sheep, and no goats")
	}
	if checked.Find("Pen", name.Equals("goats")) == nil {
		t.Error("the edit has changed its base")
	}
}
