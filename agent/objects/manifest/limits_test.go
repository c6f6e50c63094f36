package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"

	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/ovsdb/quota"
)

func TestPastALimitOnlyThatFileIsRefused(t *testing.T) {
	bomb := "a0: &a0 " + strings.Repeat("x", 1000) + "\n"
	merges := "a0: &a0 {}\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for _, c := range []struct{ text, want string }{
		{"[" + strings.Repeat("0,", 15<<20) + "0]", "limit of 16 MiB"},
		{"[" + strings.Repeat("0,", 1<<20) + "0]", "limit of 500000 values"},
		{bomb, "limit of 4 MiB"},
		{merges, "limit of 4 MiB"},
		{"a: &a [*a]", "limit of 100 levels"},
		{
			strings.Repeat("---\n", 10) + strings.Repeat("a\n---\n", 20_001),
			fmt.Sprintf("limit of %d objects", min(20_000, quota.Memory()>>17)),
		},
	} {
		source, faults := parse(t, map[string]string{"a.json": c.text, "b.yaml": vpc})
		if !strings.Contains(faults, c.want) || len(source.Manifests) != 1 || source.BrokenFiles["a.json"] == "" {
			t.Errorf("%.20q: got %d objects, and %.200s", c.text, len(source.Manifests), faults)
		}
	}
}

func TestTheLargestFilesPassTheDirectorysLimit(t *testing.T) {
	dir := t.TempDir()
	for name, size := range map[string]int64{"a.yaml": 16 << 20, "b.yaml": 15 << 20, "c.yaml": 14 << 20} {
		path := filepath.Join(dir, name)
		if os.WriteFile(path, nil, 0o600) != nil || os.Truncate(path, size) != nil {
			t.Fatal("cannot write", path)
		}
	}
	var source objects.Source
	manifest.Read(dir).Parse(&source)
	for name, fault := range source.BrokenFiles {
		if strings.Contains(fault, "limit of 32 MiB") != (name == "a.yaml") {
			t.Error(fault)
		}
	}
	if len(source.BrokenFiles) != 3 {
		t.Errorf("got %v", source.BrokenFiles)
	}
}

func TestAListHasNoLimitOfValuesAndItsFaultsHaveTheirLines(t *testing.T) {
	const count = 1000
	// The commas in a text count as values, and are cheap to parse.
	item := `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "%s", "annotations": {"a": "` + strings.Repeat(",",
		600) + `"}}}`
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(item, fmt.Sprint("n", i))
	}
	items[700] = fmt.Sprintf(item, "Bad")
	for name, text := range map[string]string{
		"a.json": "{\"items\": [\n" + strings.Join(items, ",\n") + "\n], \"kind\": \"List\"}\n",
		"a.yaml": "items:\n- " + strings.Join(items, "\n- ") + "\nkind: List\n",
		"a.yml":  "items:\n  - " + strings.Join(items, "\n  - ") + "\nkind: List\n",
	} {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		source, faults := parse(t, map[string]string{name: text})
		runtime.GC()
		runtime.ReadMemStats(&after)
		if len(source.Manifests) != count-1 || !strings.HasPrefix(faults, name+`:702: Namespace "Bad"`) {
			t.Errorf("got %d objects, and %s", len(source.Manifests), faults)
		}
		if held := int(after.HeapAlloc) - int(before.HeapAlloc); held > 4*len(text) {
			t.Errorf("%d bytes are held for %d of %s", held, len(text), name)
		}
	}
}

func TestDocumentsInEveryLayout(t *testing.T) {
	other := strings.Replace(vpc, "shop", "other", 1)
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(vpc + "---\n" + other)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, text := range []string{
		"%YAML 1.1\n---\n" + vpc + "...\n%YAML 1.1\n---\n" + other,
		vpc + "  labels: &l {a: b}\n--- # next\n" + other + "  labels: *l\n",
		strings.ReplaceAll(vpc+"---\n"+other, "\n", "\r"),
		vpc + "  annotations:\n    a: |\n      ---\n      items:\n---\n" + other,
		wide,
	} {
		if source, faults := parse(t, map[string]string{"a.yaml": text}); len(source.Manifests) != 2 || faults != "" {
			t.Errorf("%q: got %d objects, and %s", text, len(source.Manifests), faults)
		}
	}
}
