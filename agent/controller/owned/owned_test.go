package owned

import (
	"maps"
	"net/netip"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Stored rows carry these, so they may never change.
func TestStoredNamesAndMACsKeepTheirBytes(t *testing.T) {
	for want, got := range map[string]string{
		"p_a5ac28ab91e6814ab53a6542": NameFor("p_", "a \"b\" é\n"),
		"b6:ae:73:46:23:95":          GatewayMAC("blue").String(),
		// This name's hash begins as the MACs do that carry a host's number.
		"0e:6c:6c:e8:96:2d": MACOf("n1884182").String(),
		"localnet.blue":     LocalnetOf("blue"),
		"blue_ip4":          SetFor("blue", netip.MustParseAddr("10.0.0.1")),
		"blue_ip6":          SetFor("blue", netip.MustParseAddr("fd00::1")),
		"kiln_all_pods":     AllPods,
	} {
		if got != want {
			t.Errorf("got %s, not %s", got, want)
		}
	}
}

func TestRowsNameTheirOwnerAndGoWithItWhileOthersRowsStay(t *testing.T) {
	problems := derivetest.Problems{}
	db := derivetest.NewDatabase(nb.Schema())
	e := derive.New(problems)
	feed := rows.NewFeed(e)
	subnets := derive.NewInput[string, struct{}](e, "subnet")
	sink := rows.NewSink(feed, problems)
	north := New(sink)
	derive.Each(subnets.Table, "switch", func(r *derive.Run, name string, _ struct{}) {
		owner := objects.KindSubnet.Named(name)
		north.Switches.Add(r, name, owner)
		north.Switches.AddACL(r, name, owner, ACL{
			Direction: nb.ACLDirectionToLport, Action: nb.ACLActionDrop, Tier: 2, Priority: PrivateDrop, Match: lflow.IsIP4,
			Rule: "acls[0]",
		})
	})
	sink.Seal()
	write := func() {
		t.Helper()
		feed.Pull(db.Data)
		e.Settle(time.Now())
		if err := sink.Flush(t.Context(), db); err != nil || len(problems) > 0 {
			t.Fatal(err, problems)
		}
	}
	foreign := ovsdb.NewUUID()
	if err := db.Transact(t.Context(), ovsdb.Insert(switchTable, foreign, nb.LogicalSwitchTable.Name.Is("theirs"))); err != nil {
		t.Fatal(err)
	}
	subnets.Set("blue", struct{}{})
	write()

	got := map[string]string{}
	for _, table := range []string{switchTable, "ACL"} {
		for row := range db.Data.Rows(table) {
			if OwnerOf(row) == objects.KindSubnet.Named("blue") {
				got[row.UUID().String()] = ExternalIDs.Of(row).Get(contentKey)
			}
		}
	}
	// Stored rows carry these UUIDs and this hash of their content, so they may never change.
	want := map[string]string{
		"f5967590-3278-8dfe-a7da-1ffcfb353b4d": "",
		"011f0d56-2489-826a-93a3-746880521c8b": "2c79bb29-5ed2-8f08-9214-f9dbc1ec5c1b",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, not %q", got, want)
	}

	subnets.Delete("blue")
	write()
	if db.Data.Len(switchTable) != 1 || db.Data.Len("ACL") != 0 || db.Data.Row(switchTable, foreign) == nil {
		t.Errorf("%d switches and %d ACLs are left", db.Data.Len(switchTable), db.Data.Len("ACL"))
	}
}
