package declare_test

import (
	json "github.com/go-json-experiment/json/v1"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/e2e/stock"
	"kiln/ovsdb"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func TestBuiltInSchemasMeanWhatStocksDo(t *testing.T) {
	t.Setenv(stock.ReleaseVariable, stock.Newest)
	requireSame(t, nb.Schema(), readFile(t, stock.NBSchema(t)))
	requireSame(t, sb.Schema(), readFile(t, stock.SBSchema(t)))
}

func TestEveryConstruct(t *testing.T) {
	schema, err := declare.Schema(`
database Zoo 1.2.3 # comment
table Pen root max(9) index(name) index(table,area)
	name  string(1..63) immutable
	table integer(-5..)
	area  real
	kind  optional enum(cage|pool)
	next  set(1..3) ref(Pen)
	seen  map boolean weak(Pen) ephemeral
	tag   uuid`)
	if err != nil {
		t.Fatal(err)
	}
	requireSame(t, schema, []byte(`{"name": "Zoo", "version": "1.2.3", "tables": {"Pen": {
		"isRoot": true, "maxRows": 9, "indexes": [["name"], ["table", "area"]], "columns": {
		"name": {"type": {"key": {"type": "string", "minLength": 1, "maxLength": 63}}, "mutable": false},
		"table": {"type": {"key": {"type": "integer", "minInteger": -5}}},
		"area": {"type": "real"},
		"kind": {"type": {"key": {"type": "string", "enum": ["set", ["cage", "pool"]]}, "min": 0}},
		"next": {"type": {"key": {"type": "uuid", "refTable": "Pen"}, "max": 3}},
		"seen": {"type": {"key": "boolean", "value": {"type": "uuid", "refTable": "Pen", "refType": "weak"},
			"min": 0, "max": "unlimited"}, "ephemeral": true},
		"tag": {"type": "uuid"}}}}}`))
}

func TestMistakesAreNamed(t *testing.T) {
	const head = "database D 1.0.0\ntable T\n"
	for text, want := range map[string]string{
		"":                            "starts with",
		"table T":                     "line 1: a declaration starts with",
		"database D 1.0.0\n\tc real":  "in no table",
		head + "c string":             "line 3: expected",
		head + "table T":              "declared twice",
		head + "table U max(0)":       "positive",
		head + "table U roots":        `"roots"`,
		head + "\tc real\n\tc real":   "line 4: column c is declared twice",
		head + "\tc":                  "type is missing",
		head + "\tc map string":       "type is missing",
		head + "\tc text":             "not a type",
		head + "\tc integer(1":        "not a type",
		head + "\tc integer(1-2)":     "not a range",
		head + "\tc set(a..) string":  "not a range",
		head + "\tc string string":    "ephemeral or immutable",
		head + "\tc ref(NoSuchTable)": "NoSuchTable",
	} {
		if _, err := declare.Schema(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want %q", text, err, want)
		}
	}
}

func requireSame(t *testing.T, schema *ovsdb.Schema, want []byte) {
	t.Helper()
	got, err := json.Marshal(schema)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(meaning(t, want), meaning(t, got)); diff != "" {
		t.Errorf("schema differs (-want +got):\n%s", diff)
	}
}

// meaning has stock's tool read a schema and write it back in its own way.
func meaning(t *testing.T, schema []byte) map[string]any {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/schema", schema, 0o600); err != nil {
		t.Fatal(err)
	}
	stock.Run(t, "ovsdb-tool", "create", dir+"/db", dir+"/schema")
	_, record, _ := strings.Cut(string(readFile(t, dir+"/db")), "\n")
	var parsed map[string]any
	if err := json.Unmarshal([]byte(record), &parsed); err != nil {
		t.Fatal(err)
	}
	delete(parsed, "cksum")
	return parsed
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
