package rows_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func TestARefusedRowStopsNoOtherAndOthersRowsStay(t *testing.T) {
	problems, db, table := derivetest.Problems{}, derivetest.NewDatabase(sb.Schema()), sb.DatapathBindingTable
	e := derive.New(problems)
	feed, keys := rows.NewFeed(e), derive.NewInput[string, int64](e, "key")
	sink := rows.NewSink(feed, problems)
	owned := rows.Own(sink, table.Table, func(b sb.DatapathBinding) (string, bool) { return b.ExternalIDs().Lookup("name") })
	derive.Each(keys.Table, "binding", func(r *derive.Run, name string, key int64) {
		owned.Want(r, name, table.TunnelKey.Is(key), table.ExternalIDs.Is(map[string]string{"name": name}))
	})
	sink.Seal()
	await := func(what string, holds func() bool) {
		t.Helper()
		eventually.True(t, what, func() bool {
			feed.Pull(db.Data)
			e.Settle(time.Now())
			return sink.Flush(t.Context(), db) == nil && holds()
		})
	}

	foreign := ovsdb.NewUUID()
	if err := db.Transact(t.Context(), ovsdb.Insert(table.Name, foreign, table.TunnelKey.Is(5))); err != nil {
		t.Fatal(err)
	}
	for key := range int64(20) {
		keys.Set(fmt.Sprint("d", key), key) // 0 is out of range, and 5 is taken
	}
	await("both refusals are reported", func() bool { return len(problems) == 2 && db.Data.Len(table.Name) == 19 })
	if text := problems.String(); !strings.Contains(text, `"d0": the database refuses`) ||
		!strings.Contains(text, `"d5": the database refuses`) {
		t.Errorf("the problems are:\n%s", text)
	}
	keys.Replace(map[string]int64{"d5": 6})
	await("only the wanted row and the foreign one are left", func() bool {
		return len(problems) == 0 && db.Data.Len(table.Name) == 2 && db.Data.Row(table.Name, foreign) != nil
	})
}

func TestRowsOutlastAPanicAlsoAcrossARestart(t *testing.T) {
	db, table := derivetest.NewDatabase(sb.Schema()), sb.AddressSetTable
	start := func() (*derive.Input[string, string], func(want int)) {
		problems := derivetest.Problems{}
		e := derive.New(problems)
		feed, sets := rows.NewFeed(e), derive.NewInput[string, string](e, "set")
		sink := rows.NewSink(feed, problems)
		owned := rows.Own(sink, table.Table, func(s sb.AddressSet) (string, bool) { return s.Name(), true })
		derive.Each(sets.Table, "set", func(r *derive.Run, name, value string) {
			if value == "panic" {
				panic(value)
			}
			owned.Want(r, name, table.Name.Is(name))
		})
		sink.Seal()
		return sets, func(want int) {
			t.Helper()
			feed.Pull(db.Data)
			e.Settle(time.Now())
			if err := sink.Flush(t.Context(), db); err != nil || db.Data.Len(table.Table.Name) != want {
				t.Errorf("there are %d rows, not %d: %v", db.Data.Len(table.Table.Name), want, err)
			}
		}
	}
	sets, expect := start()
	sets.Replace(map[string]string{"a": "", "b": ""})
	expect(2)
	sets.Set("a", "panic")
	expect(2)

	sets, expect = start()
	sets.Replace(map[string]string{"a": "panic", "b": "", "c": ""})
	expect(3)
	sets.Delete("b")
	expect(2)
	sets.Delete("a")
	expect(1)
}

func TestALargeDifferenceIsWrittenAheadInPieces(t *testing.T) {
	const size = 40_000
	db, flowTable, bindingTable := derivetest.NewDatabase(sb.Schema()), sb.LogicalFlowTable, sb.DatapathBindingTable
	e := derive.New(derivetest.Problems{})
	feed, datapath := rows.NewFeed(e), ovsdb.NewUUID()
	sink := rows.NewSink(feed, derivetest.Problems{})
	flows, bindings := rows.OwnByID(sink, flowTable.Table), rows.OwnByID(sink, bindingTable.Table)
	sets := rows.OwnByID(sink, sb.AddressSetTable.Table)
	derive.Each(rows.Once(e), "rows", func(r *derive.Run, _ rows.Only, _ struct{}) {
		bindings.Want(r, datapath, bindingTable.TunnelKey.Is(1))
		sets.Want(r, datapath)
		for i := range size {
			flows.Want(r, ovsdb.DeriveUUID(fmt.Append(nil, i)), flowTable.LogicalDatapath.Is(datapath), flowTable.Pipeline.Is("ingress"))
		}
	})
	sink.Seal()
	pieces := 0
	for ; ; pieces++ {
		feed.Pull(db.Data)
		e.Settle(time.Now())
		hasWritten, err := sink.FlushAhead(t.Context(), db, []string{bindingTable.Name, flowTable.Name})
		if err != nil || sink.Clean() || db.Data.Len(sb.AddressSetTable.Table.Name) > 0 || pieces > 3 {
			t.Fatalf("after %d pieces: %v", pieces, err)
		}
		if !hasWritten {
			break
		}
	}
	if pieces != 2 || db.Data.Len(flowTable.Name) <= size/2 {
		t.Errorf("%d pieces have %d flows", pieces, db.Data.Len(flowTable.Name))
	}
	err := sink.Flush(t.Context(), db)
	if err != nil || db.Data.Len(flowTable.Name) != size || db.Data.Len(sb.AddressSetTable.Table.Name) != 1 {
		t.Errorf("in the end there are %d flows: %v", db.Data.Len(flowTable.Name), err)
	}
}
