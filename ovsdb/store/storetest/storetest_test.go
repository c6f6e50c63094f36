package storetest

import (
	"errors"
	"testing"

	"kiln/ovsdb"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/store"
)

func TestAStoreCommitsFromItsStartUntilItIsStopped(t *testing.T) {
	s, stop := Start(declare.MustSchema("database Zoo 1.0.0\ntable Pen root\n\tname string"))
	conn := s.Open(ovsdb.Subscription{Database: "Zoo"})
	defer conn.Close()
	if !conn.View().Current || !s.Cluster().Leader {
		t.Errorf("it starts as %+v", s.Cluster())
	}
	err := conn.Transact(t.Context(), ovsdb.Insert("Pen", ovsdb.NewUUID()))
	if err != nil || conn.View().Data.Len("Pen") != 1 {
		t.Errorf("the row is not there: %v", err)
	}
	stop()
	err = conn.Transact(t.Context(), ovsdb.Insert("Pen", ovsdb.NewUUID()))
	if !errors.Is(err, store.ErrClosed) {
		t.Errorf("after the stop: %v", err)
	}
}
