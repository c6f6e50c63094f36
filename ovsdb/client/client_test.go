package client_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/server"
	"kiln/ovsdb/store"
	"kiln/ovsdb/store/storetest"
)

var (
	zoo   = declare.MustSchema("database Zoo 1.0.0\ntable Pen root\n\tname string")
	quiet = slog.New(slog.DiscardHandler)
)

func serve(t *testing.T, s *store.Store, path string) (stop func()) {
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	srv := server.New(server.Config{Log: quiet, Store: s, Databases: []string{"Zoo"}})
	var running sync.WaitGroup
	running.Go(func() { srv.Serve(ctx, listener, server.Open) })
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

func follow(t *testing.T, database, remotes string) ovsdb.Conn {
	open, err := client.Opener(quiet, nil, remotes)
	if err != nil {
		t.Fatal(err)
	}
	conn := open(ovsdb.Subscription{Database: database})
	t.Cleanup(conn.Close)
	return conn
}

func TestAClientKeepsItsRowsAndCatchesUpAtAnotherMember(t *testing.T) {
	s := storetest.New(t, zoo)
	dir := t.TempDir()
	stop := serve(t, s, dir+"/a")
	conn := follow(t, "Zoo", "unix:"+dir+"/a,unix:"+dir+"/b")
	eventually.True(t, "it connects", func() bool { return conn.View().Current })
	id := ovsdb.NewUUID()
	if err := conn.Transact(t.Context(), ovsdb.Insert("Pen", id)); err != nil {
		t.Fatal(err)
	}
	row := conn.View().Data.Row("Pen", id)

	stop()
	eventually.True(t, "it notices", func() bool { return !conn.View().Current })
	missed := ovsdb.Insert("Pen", ovsdb.NewUUID())
	err := conn.Transact(t.Context(), missed)
	if !errors.Is(err, client.ErrNotConnected) || conn.View().Data.Len("Pen") != 1 {
		t.Errorf("without a server: %v, and %d rows", err, conn.View().Data.Len("Pen"))
	}
	local := s.Open(ovsdb.Subscription{Database: "Zoo"})
	defer local.Close()
	if err := local.Transact(t.Context(), missed); err != nil {
		t.Fatal(err)
	}

	serve(t, s, dir+"/b")
	eventually.True(t, "it connects again", func() bool { return conn.View().Current })
	data := conn.View().Data
	if data.Len("Pen") != 2 || data.Row("Pen", id) != row {
		t.Errorf("it has %d rows, or has replaced the one that did not change", data.Len("Pen"))
	}
}

func TestAClientSaysWhyItIsNotServed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	serve(t, storetest.New(t, zoo), path)
	conn := follow(t, "Farm", "unix:"+path)
	eventually.True(t, "it names the database", func() bool { return strings.Contains(conn.View().Reason, "has no database Farm") })

	_, err := client.Opener(quiet, nil, "ssl:127.0.0.1:6642")
	if err == nil || !strings.Contains(err.Error(), "needs tls-cert") {
		t.Errorf("TLS without an identity: %v", err)
	}
}
