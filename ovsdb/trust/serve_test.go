package trust

import (
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"
)

func TestAWorkerCannotPoseAsTheDatabase(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(NewAuthority(dir, time.Hour), Issue(dir, "central", true, time.Hour),
		Issue(dir, "worker", false, time.Hour), Issue(dir, "other", false, time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	load := func(name string, central ...string) *Identity {
		id, err := Load(slog.New(slog.DiscardHandler), FilesOf(dir, name), central)
		if err != nil {
			t.Fatal(err)
		}
		return id
	}
	trusts := func(client, server *Identity) bool {
		near, far := net.Pipe()
		defer near.Close()
		accepted := make(chan error)
		go func() {
			_, _, err := server.Accept(t.Context(), far)
			accepted <- err
		}()
		_, peer, err := client.Connect(t.Context(), near)
		if err := errors.Join(err, <-accepted); err != nil {
			t.Fatal(err)
		}
		return client.MayServe(peer)
	}
	if trusts(load("worker"), load("other")) {
		t.Error("a worker is taken for the database")
	}
	if !trusts(load("worker"), load("central")) || !trusts(load("worker", "other"), load("other")) {
		t.Error("a marked or listed host is refused")
	}
}
