package node

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kiln/agent/derive/derivetest"
	"kiln/agent/node/flows"
	"kiln/ovsdb"
)

// Stored data carries this file's name and these fields, so they may never change.
func TestKeptFlowsOfAnEarlierReleaseReadBackWhole(t *testing.T) {
	const released = `{"01ab0000-0000-0000-0000-0000000000ff":{"priority":1001,"match":"outport == \"a\" \u0026\u0026 ip4.src == $s",` +
		`"actions":"drop;","addressSets":{"s":["10.0.0.1","10.1.0.0/16"]}},` +
		`"02000000-0000-0000-0000-000000000000":{"priority":0,"match":"","actions":""}}`
	first := ovsdb.UUID{0: 1, 1: 0xab, 15: 0xff}
	second := ovsdb.UUID{2}
	source := flows.FlowSource{
		Priority: 1001, Match: `outport == "a" && ip4.src == $s`, Actions: "drop;",
		AddressSets: map[string][]string{"s": {"10.0.0.1", "10.1.0.0/16"}},
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "kept-flows.json")
	if err := os.WriteFile(path, []byte(released), 0o600); err != nil {
		t.Fatal(err)
	}
	n := &node{Config: Config{DataDir: dir, Log: slog.New(slog.DiscardHandler)}, Rules: startRules(derivetest.Problems{}).Rules}
	n.loadKept()
	n.Engine.Settle(time.Now())
	diff := cmp.Diff(map[ovsdb.UUID]flows.FlowSource{first: source, second: {}}, maps.Collect(n.Kept.All()))
	if diff != "" {
		t.Errorf("the kept flows differ (-want +got):\n%s", diff)
	}

	path = filepath.Join(dir, "written")
	if err := writeKept(path, map[string]flows.FlowSource{first.String(): source, second.String(): {}}); err != nil {
		t.Fatal(err)
	}
	written, err := os.ReadFile(path)
	if err != nil || string(written) != released {
		t.Errorf("they are written as %s: %v", written, err)
	}
}
