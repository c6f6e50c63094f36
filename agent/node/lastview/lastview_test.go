package lastview

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func TestAViewComesBackUnlessItIsDamagedOrAnothers(t *testing.T) {
	dir, db := t.TempDir(), derivetest.NewDatabase(sb.Schema())
	f := In(dir, "here")
	if data, err := f.Load(); data != nil || err != nil {
		t.Fatalf("without a file: %v, %v", data, err)
	}
	for i := range 6 {
		if i == 3 {
			f.room = -1
		}
		_ = db.Transact(t.Context(), ovsdb.Insert("Address_Set", ovsdb.NewUUID(), sb.AddressSetTable.Name.Is(fmt.Sprint("marker", i))))
		saveErr := f.save(db.Data)
		if data, err := In(dir, "here").Load(); saveErr != nil || err != nil || data.Len("Address_Set") != i+1 {
			t.Fatalf("change %d: %v, %v", i, saveErr, err)
		}
	}
	if data, err := In(dir, "there").Load(); data != nil || err == nil {
		t.Error("another chassis took the view")
	}
	content, _ := os.ReadFile(f.path)
	for _, damaged := range [][]byte{bytes.ReplaceAll(content, []byte("marker"), []byte("market")), content[:len(content)/4], nil} {
		_ = os.WriteFile(f.path, damaged, 0o600)
		if data, err := f.Load(); data != nil || err == nil {
			t.Errorf("a damaged file of %d bytes gave %v, %v", len(damaged), data, err)
		}
	}
}
