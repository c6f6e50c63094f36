package lastview

import (
	"encoding/hex"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"kiln/agent/derive/derivetest"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// The first and the third record of a file of version 1, with their checksums. The second is the schema.
const (
	releasedHeader = "2f7a022b312068657265"
	releasedChange = "e775669d01010100000000000000000000000000000001000000000000000000000000000000000200010831302e302e302e31010103736574"
)

func TestTheFileIsThatOfTheFirstRelease(t *testing.T) {
	dir := t.TempDir()
	schema := sb.Schema()
	table := sb.AddressSetTable
	edit := derivetest.NewDatabase(schema).Data.Edit()
	edit.Put(ovsdb.NewRow(schema.Table("Address_Set"), ovsdb.UUID{1}, table.Name.Is("set"), table.Addresses.Is("10.0.0.1")))
	if err := In(dir, "here").save(edit.Done()); err != nil {
		t.Fatal(err)
	}
	var records []string
	err := use(filepath.Join(dir, "node.db"), true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte("view")).ForEach(func(_, value []byte) error {
				records = append(records, hex.EncodeToString(value))
				return nil
			})
		})
	})
	if err != nil || len(records) < 2 {
		t.Fatalf("%d records: %v", len(records), err)
	}
	if got := slices.Delete(records, 1, 2); !slices.Equal(got, []string{releasedHeader, releasedChange}) {
		t.Errorf("the records are %q", got)
	}
}
