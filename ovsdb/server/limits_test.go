package server_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/server"
	"kiln/ovsdb/store"
	"kiln/ovsdb/store/storetest"
)

type lenient struct{}

func (lenient) Permit(ovsdb.RowChange) error { return nil }
func (lenient) Accept(*ovsdb.Snapshot) error { return nil }

func listen(t *testing.T, srv *server.Server, terms server.Terms) string {
	path, done := filepath.Join(t.TempDir(), "db"), make(chan struct{})
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(done)
		srv.Serve(t.Context(), listener, func(_ context.Context, conn net.Conn) (net.Conn, server.Terms, error) { return conn, terms, nil })
	}()
	t.Cleanup(func() { <-done })
	return path
}

// serveChassis returns a socket with full rights, and one whose clients all count as one chassis.
func serveChassis(t *testing.T, schema *ovsdb.Schema) (full, limited string) {
	s := storetest.New(t, schema)
	s.Policy = func(store.Client, *ovsdb.Snapshot) store.Judge { return lenient{} }
	srv := server.New(server.Config{Log: slog.New(slog.DiscardHandler), Store: s, Databases: []string{schema.Name}})
	return listen(t, srv, server.Terms{}), listen(t, srv, server.Terms{Rights: server.Rights{Limited: "hv"}, Peer: "hv"})
}

func repeated(text string, count int) string { return strings.Repeat(text+",", count-1) + text }

func expectText(t *testing.T, got message, want string) {
	t.Helper()
	if text := fmt.Sprint(got.Error, got.Result); !strings.Contains(text, want) {
		t.Errorf("got %.300s, want %s", text, want)
	}
}

func TestEachLimitOfATransactionIsNamed(t *testing.T) {
	_, path := serveChassis(t, nb.Schema())
	p := dial(t, path)
	var sets []string
	for i := range 200 {
		sets = append(sets, fmt.Sprintf(`{"op":"insert","table":"Address_Set","row":{"name":"%01000d"}}`, i))
	}
	transact := func(ops string) message { return p.call("transact", `"OVN_Northbound",`+ops) }
	expectText(t, transact(strings.Join(sets, ",")), "uuid")

	const all = `{"op":"select","table":"Address_Set","where":[],"columns":["name"]}`
	const write = `{"op":"insert","table":"Logical_Switch","row":{}},`
	if results := transact(repeated(all, 3)).Result.([]any); len(results[2].(map[string]any)["rows"].([]any)) != 200 {
		t.Error("a reply below the limit is not whole")
	}
	expectText(t, transact(repeated(all, 4000)), "limit of 16 MiB for selected rows")
	expectText(t, transact(write+repeated(all, 4000)), "limit of 16 MiB for selected rows")
	expectText(t, transact(`{"op":"select","table":"Logical_Switch","where":[]}`), "rows:[]")
	expectText(t, transact(repeated("0", 70000)), "limit of 65536 operations")
	if results := transact(repeated("0", 1000)).Result.([]any); len(results) != 1000 {
		t.Errorf("1000 malformed operations have %d results", len(results))
	}
	update := func(size int) string {
		return `{"op":"update","table":"Address_Set","where":[],"row":{"addresses":"` + strings.Repeat("k", size) + `"}}`
	}
	expectText(t, transact(update(10)), "count:200")
	expectText(t, transact(update(100000)), "limit of 16 MiB for the values that it writes")
	expectText(t, transact(`{"op":"delete","table":"Address_Set","where":[`+repeated("false", 200000)+`]}`), "steps of work")
	expectText(t, p.call("echo", `"alive"`), "alive")

	expectText(t, transact(repeated("0", 1<<20)), "limit of 64 MiB for the requests in progress")
}

// numbered joins the operations that a format makes of each number below count.
func numbered(format string, count int) string {
	ops := make([]string, count)
	for i := range ops {
		ops[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(ops, ",")
}

func TestTheWorkOfATransactionIsBounded(t *testing.T) {
	fullPath, path := serveChassis(t, nb.Schema())
	full, limited := dial(t, fullPath), dial(t, path)
	transact := func(p *peer, ops string) message { return p.call("transact", `"OVN_Northbound",`+ops) }
	expectText(t, transact(full, numbered(`{"op":"insert","table":"Address_Set","row":{"name":"%0100d"}}`, 550)), "uuid")
	large := `{"op":"insert","table":"Address_Set","row":{"name":"large","addresses":["set",[` + numbered(`"%d"`, 20000) + `]]}}`
	expectText(t, transact(full, large), "uuid")

	const write = `{"op":"insert","table":"Logical_Switch","row":{}},`
	const all, one = `"table":"Address_Set","where":[]`, `"table":"Address_Set","where":[["name","==","large"]]`
	const wait = `{"op":"wait",` + all + `,"columns":["name"],"until":"!=","rows":[],"timeout":0}`
	// Each is within the limit if only the rows that it tries are counted.
	for name, op := range map[string]string{
		"wait":           wait,
		"wait for a set": `{"op":"wait",` + one + `,"columns":["addresses"],"until":"!=","rows":[],"timeout":0}`,
		"select":         `{"op":"select",` + all + `,"columns":["external_ids"]}`,
		"sort":           `{"op":"select",` + all + `,"columns":["_uuid"],"sort":["name"]}`,
		"update":         `{"op":"update",` + all + `,"row":{}}`,
		"mutate":         `{"op":"mutate",` + all + `,"mutations":[["addresses","delete",["set",[]]]]}`,
	} {
		t.Run(name, func(t *testing.T) { expectText(t, transact(limited, write+repeated(op, 2000)), "steps of work") })
	}
	expectText(t, transact(full, `{"op":"select","table":"Logical_Switch","where":[]}`), "rows:[]")
	if got := fmt.Sprint(transact(full, write+repeated(wait, 500))); strings.Contains(got, "exhausted") {
		t.Error("full rights have the tight limit")
	}
}

func TestABatchByIndexTakesWorkInProportion(t *testing.T) {
	_, path := serveChassis(t, nb.Schema())
	const count = 10000
	const batch = `{"op":"insert","table":"Address_Set","row":{"name":"a%[1]d"}},
		{"op":"update","table":"Address_Set","where":[["name","==","a%[1]d"]],"row":{"name":"b%[1]d"}},
		{"op":"delete","table":"Address_Set","where":[["name","==","a%[1]d"]]},
		{"op":"update","table":"Address_Set","where":[["name","==","b%[1]d"]],"row":{"addresses":"x"}},
		{"op":"delete","table":"Address_Set","where":[["name","==","b%[1]d"]]}`
	got := fmt.Sprint(dial(t, path).call("transact", `"OVN_Northbound",`+numbered(batch, count)).Result)
	if strings.Count(got, "count:1]") != 3*count || strings.Count(got, "count:0]") != count {
		t.Errorf("the results end in %s", got[max(0, len(got)-300):])
	}
}

func TestValuesAreCountedWhileTheyAreDecoded(t *testing.T) {
	var labels []string
	for i := range 60 {
		labels = append(labels, fmt.Sprintf(`["%d",1]`, i))
	}
	for _, op := range []string{
		`{"op":"insert","table":"Pen","row":{"labels":["map",[` + strings.Join(labels, ",") + `]]}}`,
		`{"op":"delete","table":"Pen","where":[` + repeated("true", 101) + `]}`,
		`{"op":"wait","table":"Pen","where":[],"until":"!=","rows":[` + repeated("{}", 101) + `]}`,
	} {
		for limit, want := range map[int]string{100: "limit of 100 values", 200: "<nil>"} {
			ops := ovsdb.Limits{Values: limit}.DecodeOps(zoo, []jsontext.Value{[]byte(op)})
			got := fmt.Sprint(ovsdb.Execute(ovsdb.NewSnapshot(zoo), ops, ovsdb.Env{}).Err)
			if !strings.Contains(got, want) && (limit == 100 || strings.Contains(got, "limit")) {
				t.Errorf("%.40s: got %s, want %s", op, got, want)
			}
		}
	}
}

func TestAChassisSharesItsLimitsAmongItsConnections(t *testing.T) {
	full, path := serveChassis(t, zoo)
	var peers []*peer
	for range 32 {
		peers = append(peers, dial(t, path))
		peers[len(peers)-1].call("echo", "")
	}
	expectText(t, dial(t, path).next(), "limit of 32 connections")

	// Each of these stays in memory until it ends.
	wait := `"Zoo",{"op":"wait","table":"Pen","where":[` + repeated("true", 400000) + `],"until":"!=","rows":[]}`
	peers[0].send("1", "transact", wait)
	peers[0].call("get_server_id", "")
	expectText(t, peers[1].call("transact", wait), "limit of 64 MiB for the monitors and waits")
	clauses := make([]string, 200000)
	for i := range clauses {
		clauses[i] = fmt.Sprintf(`["size","==",%d]`, i)
	}
	monitor := `"Zoo",1,{"Pen":[{"where":[` + strings.Join(clauses, ",") + `]}]}`
	expectText(t, peers[1].call("monitor_cond", monitor), "limit of 64 MiB for the monitors and waits")
	peers[0].conn.Close()
	eventually.True(t, "the wait's memory is free again", func() bool { return peers[1].call("monitor_cond", monitor).Error == nil })

	unfinished := `{"id":1,"method":"echo","params":["` + strings.Repeat("x", 15<<20)
	for _, p := range peers[2:6] {
		if _, err := io.WriteString(p.conn, unfinished); err != nil {
			t.Fatal(err)
		}
	}
	expectText(t, peers[6].call("echo", `"`+strings.Repeat("x", 8<<20)+`"`), "limit of 64 MiB for the requests in progress")
	expectText(t, dial(t, full).call("transact", addPen("a")), "uuid")
}

func TestPipelinedRequestsWaitAndAreNotRefused(t *testing.T) {
	_, path := serveChassis(t, zoo)
	p, sent := dial(t, path), make(chan struct{})
	// Together they count as more than a chassis may have in progress.
	request := `{"id":1,"method":"transact","params":["Zoo",{"op":"delete","table":"Pen","where":[` + repeated("true", 100000) + `]}]}`
	go func() {
		defer close(sent)
		_, _ = io.WriteString(p.conn, strings.Repeat(request, 10))
	}()
	for range 10 {
		expectText(t, p.next(), "count:0")
	}
	<-sent
}

func TestDenseTransactionsTakeTurns(t *testing.T) {
	s := storetest.New(t, zoo)
	s.Memory = 0 // the least limits: 64 MiB for all requests
	srv := server.New(server.Config{Log: slog.New(slog.DiscardHandler), Store: s, Databases: []string{zoo.Name}})
	path := listen(t, srv, server.Terms{})

	// The reply is too long for the socket, so the request is in progress until it is read.
	dense := `"Zoo",{"op":"comment","comment":[` + repeated("0", 1_000_000) + `]},` + repeated("0", 200_000)
	first, second := dial(t, path), dial(t, path)
	first.send("1", "transact", dense)
	if _, err := first.conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	expectText(t, second.call("transact", dense), "limit of 64 MiB for the requests in progress of all clients")
	expectText(t, second.call("transact", addPen("a")), "uuid")
	first.conn.Close()
	eventually.True(t, "the second has its turn", func() bool { return second.call("transact", dense).Error == nil })
}
