package store_test

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
	"testing"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/store"
	"kiln/ovsdb/store/storetest"
)

var zoo = declare.MustSchema("database Zoo 1.0.0\ntable Pen root index(name)\n\tname string")

func addPen(name string) ovsdb.Op {
	return ovsdb.Insert("Pen", ovsdb.NewUUID(), ovsdb.Column[string]("name").Is(name))
}

func TestACommitMakesAVersionAndARefusalNone(t *testing.T) {
	s := storetest.New(t, zoo)
	db := s.Database("Zoo")
	session := s.NewSession(store.SessionConfig{})
	add := func(name string) error {
		return session.Run(t.Context(), store.Txn{Database: db, Ops: []ovsdb.Op{addPen(name)}}).Err
	}
	if err := add("a"); err != nil {
		t.Fatal(err)
	}
	first := db.Latest()
	_, isRefused := errors.AsType[*ovsdb.TxnError](add("a"))
	if !isRefused || db.Latest() != first {
		t.Error("a second pen of one name is not refused without a trace")
	}
	if err := add("b"); err != nil {
		t.Fatal(err)
	}
	if db.Latest().Index != first.Index+1 || db.Latest().Data.Len("Pen") != 2 || db.At(first.TxnID).Len("Pen") != 1 {
		t.Errorf("after %+v comes %+v", first, db.Latest())
	}
	db.Forget()
	if db.At(first.TxnID) != nil || db.At(db.Latest().TxnID) == nil {
		t.Error("Forget does not leave just the latest version")
	}
	session.Close()
	if err := add("c"); !errors.Is(err, store.ErrClosed) {
		t.Errorf("a closed session gets %v", err)
	}
}

func TestOnlyTheHolderOfALockWritesUntilItCloses(t *testing.T) {
	s := storetest.New(t, zoo)
	first := s.Open(ovsdb.Subscription{Database: "Zoo", Lock: "l"})
	second := s.Open(ovsdb.Subscription{Database: "Zoo", Lock: "l"})
	defer second.Close()
	if err := first.Transact(t.Context(), ovsdb.Assert("l"), addPen("a")); err != nil {
		t.Fatal(err)
	}
	err := second.Transact(t.Context(), ovsdb.Assert("l"), addPen("b"))
	if err == nil || !strings.Contains(err.Error(), "not owner") {
		t.Errorf("without the lock: %v", err)
	}
	first.Close()
	eventually.True(t, "the lock passes on", func() bool { return second.View().Locked })
	if err := second.Transact(t.Context(), ovsdb.Assert("l"), addPen("b")); err != nil {
		t.Error(err)
	}
}

func TestAnImageIsRestoredWholeOrNotAtAll(t *testing.T) {
	source, replica := store.New(zoo)
	defer replica.Close()
	leader := replica.Lead()
	outbox := replica.Connect()
	go func() { _ = leader.Serve(t.Context(), "test", outbox) }()
	txn := store.Txn{Database: source.Database("Zoo"), Ops: []ovsdb.Op{addPen("a")}}
	if _, err := source.NewSession(store.SessionConfig{}).Begin(t.Context(), txn); err != nil {
		t.Fatal(err)
	}
	for txn.Database.Latest().Data.Len("Pen") == 0 {
		entry, err := leader.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if err := replica.Apply(entry); err != nil {
			t.Fatal(err)
		}
	}
	var image bytes.Buffer
	if err := replica.Capture().Write(&image); err != nil {
		t.Fatal(err)
	}
	target, restorer := store.New(zoo)
	db := target.Database("Zoo")
	for size := range image.Len() {
		err := restorer.Restore(bufio.NewReader(bytes.NewReader(image.Bytes()[:size])))
		if err == nil || db.Latest().Data.Len("Pen") != 0 {
			t.Fatalf("%d of %d bytes are taken: %v", size, image.Len(), err)
		}
	}
	if err := restorer.Restore(bufio.NewReader(&image)); err != nil {
		t.Fatal(err)
	}
	if db.Latest().TxnID != txn.Database.Latest().TxnID || db.Latest().Data.Len("Pen") != 1 {
		t.Errorf("got %+v, want %+v", db.Latest(), txn.Database.Latest())
	}
}
