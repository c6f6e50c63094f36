package server_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
)

// kiln's server gets only the clauses that come and go. Stock's refuses that, and then gets them all.
func TestAReplicaFollowsManyConditionsOnBothServers(t *testing.T) {
	const keepers = 300
	name := ovsdb.Column[string]("name")
	for server, path := range map[string]string{"kiln": serveKiln(t, zoo), "stock": serveStock(t, zoo)} {
		t.Run(server, func(t *testing.T) {
			open, err := client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+path)
			if err != nil {
				t.Fatal(err)
			}
			conn := open(ovsdb.Subscription{Database: "Zoo", Tables: []string{"Keeper"}, Where: ovsdb.Where{"Keeper": nil}})
			defer conn.Close()
			eventually.True(t, "the client is served", func() bool { return conn.View().Complete })
			random := rand.New(rand.NewPCG(1, 2))
			var names []string
			for round := range 12 {
				var conditions []ovsdb.Condition
				var want []string
				for i := range keepers {
					text := fmt.Sprint("k", i)
					if random.IntN(2) == 0 {
						continue
					}
					function := []ovsdb.Function{ovsdb.Equal, ovsdb.Includes}[random.IntN(2)]
					conditions = append(conditions, ovsdb.Condition{Column: "name", Function: function, Value: name.Is(text).Value})
					want = append(want, text)
				}
				conn.SetWhere(ovsdb.Where{"Keeper": conditions})
				eventually.True(t, "the conditions are served", func() bool { return conn.View().Complete })
				var ops []ovsdb.Op
				for i := round; i < keepers; i += 12 {
					names = append(names, fmt.Sprint("k", i))
					ops = append(ops, ovsdb.Insert("Keeper", ovsdb.NewUUID(), name.Is(fmt.Sprint("k", i))))
				}
				if err := conn.Transact(t.Context(), ops...); err != nil {
					t.Fatal(err)
				}
				want = slices.DeleteFunc(want, func(text string) bool { return !slices.Contains(names, text) })
				var got []string
				for row := range conn.View().Data.Rows("Keeper") {
					got = append(got, name.Of(row))
				}
				if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
					t.Fatalf("in round %d the replica has %v, not %v", round, got, want)
				}
			}
		})
	}
}

func TestAConditionIsEditedAsASet(t *testing.T) {
	p := dial(t, serveKiln(t, zoo))
	p.call("transact", addPen("a"))
	p.call("monitor_cond", `"Zoo","m",{"Pen":[{"columns":["name"],"where":[["name","==","b"]]}],"Keeper":[{}]}`)
	const a, b = `["name","==","a"]`, `["name","==","b"]`
	for _, step := range []struct{ request, update, refusal string }{
		{request: `"Pen":[{"add":[` + a + `,` + b + `],"remove":[]}]`, update: "insert:{name:a}"},
		{request: `"Pen":[{"add":[` + a + `],"remove":[` + a + `,` + b + `,["name","==","c"]]}]`},
		{request: `"Pen":[{"add":[],"remove":[` + a + `]}]`, update: "delete"},
		{request: `"Pen":[{"add":[` + a + `],"remove":[["colour","==",1]]}]`, refusal: "unknown column"},
		{request: `"Pen":[{"add":[` + a + `]}]`, refusal: "syntax error"},
		{request: `"Keeper":[{"add":[],"remove":[]}]`, refusal: "syntax error"},
		{request: `"Pen":[{"add":[true],"remove":[]}]`, update: "insert:{name:a}"},
	} {
		p.send("1", "monitor_cond_change", `"m","m",{`+step.request+`}`)
		if step.update != "" {
			expect(t, p.next().Params, step.update)
		}
		reply := p.next()
		if step.refusal != "" {
			expect(t, reply.Error, step.refusal)
		} else if reply.Method != "" || reply.Error != nil {
			t.Errorf("%s is answered with %+v", step.request, reply)
		}
	}
}
