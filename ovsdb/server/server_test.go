package server_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/e2e/eventually"
	"kiln/e2e/stock"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/nb"
)

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(canonical(got), want) {
		t.Errorf("got %s, want %s", canonical(got), want)
	}
}

func addPen(name string) string {
	return `"Zoo",{"op":"insert","table":"Pen","row":{"name":"` + name + `"}}`
}

func TestMalformedRequestsGetStocksErrors(t *testing.T) {
	path := serveKiln(t, zoo)
	kiln, oracle := dial(t, path), dial(t, serveStock(t, zoo))
	for _, request := range []string{
		`nonsense `, `get_schema "No"`, `transact "No"`, `transact "Zoo"`, `transact "Zoo",5`, `list_dbs `, `echo 1,["a"]`,
		`monitor_cancel "none"`, `unlock "l"`, `lock 5`, `monitor "Zoo",1,{"No":{}}`, `monitor "Zoo",1,{"Pen":{"columns":["no"]}}`,
		`transact "_Server",{"op":"delete","table":"Database","where":[]}`,
		`transact "Zoo",{"op":"insert","table":"Pen","row":{"no":1}}`,
		`transact "Zoo",{"op":"insert","table":"Pen","row":{"size":9007199254740993},"uuid-name":"a"},` +
			`{"op":"insert","table":"Pen","row":{},"uuid-name":"a"}`,
		`transact "Zoo",{"op":"insert","table":"Pen","row":{"animals":["named-uuid","never"]}}`,
	} {
		method, params, _ := strings.Cut(request, " ")
		want, got := oracle.call(method, params), kiln.call(method, params)
		if results, ok := want.Result.([]any); ok && strings.Contains(request, "insert") && len(results) > 1 {
			want.Result, got.Result = results[1:], got.Result.([]any)[1:] // the UUIDs differ
		}
		if diff := cmp.Diff(canonical(want), canonical(got)); diff != "" {
			t.Errorf("%s (-stock +kiln):\n%s", request, diff)
		}
	}
}

func TestAStolenLockReturnsToItsVictim(t *testing.T) {
	path := serveKiln(t, zoo)
	first, second, thief := dial(t, path), dial(t, path), dial(t, path)
	const assert = `"Zoo",{"op":"assert","lock":"l"}`
	expect(t, first.call("lock", `"l"`), "locked:true")
	expect(t, second.call("lock", `"l"`), "locked:false")
	expect(t, first.call("transact", assert), "[{}]")
	expect(t, thief.call("steal", `"l"`), "locked:true")
	expect(t, first.next(), "stolen")
	expect(t, first.call("transact", assert), "not owner")
	thief.conn.Close()
	expect(t, first.next(), "locked")
	first.call("unlock", `"l"`)
	expect(t, second.next(), "locked")
}

func TestABlockedWaitHoldsNothingUp(t *testing.T) {
	path := serveKiln(t, zoo)
	p := dial(t, path)
	wait := func(name, timeout string) string {
		return `"Zoo",{"op":"wait","table":"Pen","where":[["name","==","` + name + `"]],"columns":["name"],"until":"!=","rows":[]` +
			timeout + `}`
	}
	p.send("1", "transact", wait("a", "")+`,{"op":"delete","table":"Pen","where":[]}`)
	p.send("2", "transact", wait("b", ""))
	expect(t, p.call("transact", wait("c", `,"timeout":30`)), "timed out")
	p.send("null", "cancel", "2")
	expect(t, p.next(), "canceled")
	dial(t, path).call("transact", addPen("a"))
	expect(t, p.next(), "[{},{count:1}]")
}

func TestAMonitorResumesFromATransaction(t *testing.T) {
	path := serveKiln(t, zoo)
	p := dial(t, path)
	since := func(id int, txn any) []any {
		return p.call("monitor_cond_since", fmt.Sprintf(`"Zoo",%d,{"Pen":[{"columns":["name"]}]},"%v"`, id, txn)).Result.([]any)
	}
	p.call("transact", addPen("a"))
	first := since(1, ovsdb.UUID{})
	expect(t, first, "initial:{name:a}")
	p.call("transact", addPen("b"))
	expect(t, p.notes[0], "insert:{name:b}")
	second := since(2, first[1])
	if first[0] != false || second[0] != true || strings.Contains(canonical(second), "name:a") {
		t.Errorf("first %v, then %v", first, second)
	}
	expect(t, second, "insert:{name:b}")
}

func TestStockToolsWork(t *testing.T) {
	path := serveKiln(t, nb.Schema())
	db := "--db=unix:" + path
	stock.Run(t, "ovn-nbctl", db, "ls-add", "blue", "--", "lsp-add", "blue", "web", "--", "lsp-set-addresses", "web",
		"02:00:00:00:00:01 10.0.0.1")
	expect(t, stock.Run(t, "ovn-nbctl", db, "show"), "10.0.0.1")
	stock.Run(t, "ovsdb-client", "wait", "unix:"+path, nb.Name, "connected")
	stock.Run(t, "ovn-nbctl", db, "ls-del", "blue")
	if dump := stock.Run(t, "ovsdb-client", "dump", "unix:"+path); strings.Contains(dump, "web") || !strings.Contains(dump, "NB_Global") {
		t.Errorf("after the switch went:\n%s", dump)
	}
}

func TestKilnsClientOnBothServers(t *testing.T) {
	path := serveKiln(t, zoo)
	for name, path := range map[string]string{"kiln": path, "stock": serveStock(t, zoo)} {
		t.Run(name, func(t *testing.T) {
			open, err := client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+path+".absent,unix:"+path)
			if err != nil {
				t.Fatal(err)
			}
			penName, labels := ovsdb.Column[string]("name"), ovsdb.MapColumn[string, int64]("labels")
			conn := open(ovsdb.Subscription{
				Database: "Zoo", Tables: []string{"Pen"}, Lock: "l", LeaderOnly: true, Where: ovsdb.Where{"Pen": {penName.Equals("a")}},
			})
			defer conn.Close()
			eventually.True(t, "the client has the lock", func() bool { return conn.View().Locked })

			a, b := ovsdb.NewUUID(), ovsdb.NewUUID()
			for _, ops := range [][]ovsdb.Op{
				{
					ovsdb.Assert("l"), ovsdb.Insert("Pen", a, penName.Is("a"), labels.Is(map[string]int64{"x": 1, "y": 2})),
					ovsdb.Insert("Pen", b, penName.Is("b")),
				},
				{
					ovsdb.Expect("Pen", ovsdb.HasUUID(b)), ovsdb.Mutate("Pen", a, "labels",
						ovsdb.SetOf(ovsdb.AtomOf("x"), ovsdb.AtomOf("y")), labels.Is(map[string]int64{"y": 3}).Value),
				},
			} {
				if err := conn.Transact(t.Context(), ops...); err != nil {
					t.Fatal(err)
				}
			}
			data := conn.View().Data
			expect(t, fmt.Sprint(data.Len("Pen"), data.Row("Pen", a).Get("labels")), `1 {"y"=3}`)
			expect(t, conn.Transact(t.Context(), ovsdb.ExpectNone("Pen", penName.Equals("b"))), ovsdb.TimedOut)

			conn.SetWhere(ovsdb.Where{"Pen": {penName.Equals("b")}})
			eventually.True(t, "the new condition is served", func() bool { return conn.View().Complete })
			if data := conn.View().Data; data.Row("Pen", a) != nil || data.Row("Pen", b) == nil {
				t.Error("the replica does not follow the new condition")
			}
		})
	}
}

func TestAClientBeyondALimitIsRefusedAndOthersGoOn(t *testing.T) {
	path := serveKiln(t, zoo)
	deep, greedy, deaf, other := dial(t, path), dial(t, path), dial(t, path), dial(t, path)
	deep.send("1", "echo", strings.Repeat("[", 5000))
	expect(t, deep.next().Error.(map[string]any)["details"], "deep")
	for id := range 256 {
		expect(t, greedy.call("monitor", fmt.Sprintf(`"Zoo",%d,{}`, id)), "{},<nil>]")
		greedy.send(fmt.Sprint(1+id), "transact", `"Zoo",{"op":"wait","table":"Animal","where":[],"until":"!=","rows":[]}`)
	}
	expect(t, greedy.call("monitor", `"Zoo",256,{}`).Error.(map[string]any)["details"], "at most 256")
	expect(t, greedy.call("transact", `"Zoo",{"op":"wait","table":"Animal","where":[],"until":"!=","rows":[]}`), "resources exhausted")

	// A client that stops reading later gets the net change, not a queue of all.
	other.call("transact", `"Zoo",{"op":"insert","table":"Keeper","row":{}}`)
	deaf.call("monitor_cond", `"Zoo",1,{"Keeper":[{"columns":["name"]}]}`)
	const changes = 200
	for i := range changes {
		other.call("transact", fmt.Sprintf(`"Zoo",{"op":"update","table":"Keeper","where":[],"row":{"name":"%s%d"}}`,
			strings.Repeat("x", 50000), i))
	}
	deaf.call("get_server_id", "")
	notes := deaf.notes
	for !strings.Contains(canonical(notes[len(notes)-1]), fmt.Sprint("x", changes-1)) {
		notes = append(notes, deaf.next())
	}
	if len(notes) > changes/4 {
		t.Errorf("%d updates were kept for it", len(notes))
	}
}
