package rows_test

import (
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type speltKey struct{}

func (speltKey) Spelling() string {
	return `derive.Pair[string,string]{Left:"lrp\"0", Right:"10.0.0.1"}`
}

// Stored rows carry these UUIDs, and other rows refer to them, so they may never change.
func TestEachKindOfKeyGivesTheUUIDsOfTheFirstRelease(t *testing.T) {
	id := ovsdb.UUID{0: 1, 1: 0xab, 15: 0xff}
	pair := derive.Pair[ovsdb.UUID, string]{Left: id, Right: "web"}
	expectUUIDs(t, "web", "39fe0dcb-1f84-80de-9e70-2e39bf62b660", "4f158e97-7214-8d7d-be6d-b2a1392c7fe1")
	expectUUIDs(t, pair, "d07dfa3f-2ac2-839d-9afa-bf3c4e06d3cb", "a5048401-c580-8aaa-a1ef-35bf99db87de")
	expectUUIDs(t, id, "d97c3bb9-3da5-8926-8bb6-687e07d8c446", "180cd1be-6bbb-841c-8381-350331b78786")
	expectUUIDs(t, rows.Only{}, "b2ccb04b-5ed7-8ba0-b472-b8164136bff5", "d3a5e3ee-e013-8115-b4ed-3861529ce375")
	expectUUIDs(t, speltKey{}, "cb66871b-5d20-821a-a1f7-c5e51cb31cc6", "dd888aaf-f8ba-87cd-a37c-1d9884f1c79b")
}

// expectUUIDs takes the UUID of a key's row, and the one that it gets when another's row has that.
func expectUUIDs[K comparable](t *testing.T, key K, first, second string) {
	t.Helper()
	table := sb.AddressSetTable
	db := derivetest.NewDatabase(sb.Schema())
	problems := derivetest.Problems{}
	e := derive.New(problems)
	feed := rows.NewFeed(e)
	sink := rows.NewSink(feed, problems)
	owned := rows.Own(sink, table.Table, func(s sb.AddressSet) (K, bool) { return key, s.Name() == "ours" })
	derive.Each(rows.Once(e), "set", func(r *derive.Run, _ rows.Only, _ struct{}) { owned.Want(r, key, table.Name.Is("ours")) })
	sink.Seal()
	for _, want := range []string{first, second} {
		feed.Pull(db.Data)
		e.Settle(time.Now())
		if err := sink.Flush(t.Context(), db); err != nil {
			t.Fatal(err)
		}
		var got ovsdb.UUID
		for set := range table.All(db.Data) {
			if set.Name() == "ours" {
				got = set.UUID()
			}
		}
		if got.String() != want {
			t.Fatalf("a key of the type %T gives %v, want %s", key, got, want)
		}
		feed.Pull(db.Data)
		if err := db.Transact(t.Context(), ovsdb.Update(table.Table.Name, got, table.Name.Is(want))); err != nil {
			t.Fatal(err)
		}
	}
}
