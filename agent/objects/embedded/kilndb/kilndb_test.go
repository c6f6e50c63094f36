package kilndb_test

import (
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

func TestTheSchemaRefusesWhatTheStoreCountsOnNeverSeeing(t *testing.T) {
	db := derivetest.NewDatabase(kilndb.Schema())
	object := kilndb.ObjectTable
	id := ovsdb.UUID{1}
	declare := func(host string) ovsdb.Op {
		table := kilndb.DeclarationTable
		return ovsdb.Insert("Declaration", ovsdb.NewUUID(), table.Host.Is(host), table.Kind.Is("Vpc"), table.Name.Is("blue"))
	}
	for _, step := range []struct {
		what      string
		op        ovsdb.Op
		isRefused bool
	}{
		{what: "an object", op: ovsdb.Insert("Object", id, object.Name.Is("blue"), object.UID.Is("1"))},
		{what: "a new spec", op: ovsdb.Update("Object", id, object.Spec.Is("{}"))},
		{what: "a new name", op: ovsdb.Update("Object", id, object.Name.Is("red")), isRefused: true},
		{what: "a new UID", op: ovsdb.Update("Object", id, object.UID.Is("2")), isRefused: true},
		{what: "a declaration", op: declare("a")},
		{what: "another host's", op: declare("b")},
		{what: "the same host's again", op: declare("a"), isRefused: true},
		{what: "a revision", op: ovsdb.Insert("Sources", ovsdb.NewUUID())},
		{what: "a second revision", op: ovsdb.Insert("Sources", ovsdb.NewUUID()), isRefused: true},
	} {
		err := db.Transact(t.Context(), step.op)
		if (err != nil) != step.isRefused || err != nil && !strings.Contains(err.Error(), "constraint violation") {
			t.Errorf("%s: %v", step.what, err)
		}
	}
	row := kilndb.Object{Row: db.Data.Row("Object", id)}
	if row.Name() != "blue" || row.UID() != "1" || row.Spec() != "{}" {
		t.Errorf("the object has the name %q, the UID %q and the spec %q", row.Name(), row.UID(), row.Spec())
	}
}
