package exchange

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"kiln/agent/objects"
	"kiln/config"
	"kiln/ovsdb/trust"
)

var quiet = slog.New(slog.DiscardHandler)

// issue returns a host's files under a new authority.
func issue(t *testing.T, isCentral bool) trust.Files {
	t.Helper()
	dir := t.TempDir()
	if err := trust.NewAuthority(dir, time.Hour); err != nil {
		t.Fatal(err)
	}
	if err := trust.Issue(dir, "host", isCentral, time.Hour); err != nil {
		t.Fatal(err)
	}
	return trust.FilesOf(dir, "host")
}

// open returns a cluster's exchange, with the link 1 to one other.
func open(t *testing.T, name string, own trust.Files, other, authority string) *Exchange {
	t.Helper()
	peers := []config.Peer{{Name: other, Listen: "127.0.0.1:0", CA: authority, Links: []config.Link{{ID: 1}}}}
	x, err := Open(quiet, config.Interconnect{Name: name, Peers: peers}, own)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { x.peers[0].listener.Close() })
	return x
}

func TestAClusterHearsOnlyItsOwnLinksFromAPeerThatIsWhatItShouldBe(t *testing.T) {
	for _, c := range []struct {
		name, network, cause string
		isWorker, isStale    bool
	}{
		{name: "west", network: "10.2.0.0/16"},
		{name: "north", network: "10.2.0.0/16", cause: `it calls itself "north"`},
		{name: "west", network: "10.2.0.1/16", cause: "a network or a gateway that is not valid"},
		{name: "west", network: "10.2.0.0/16", isWorker: true, cause: "not that of a central host"},
		{name: "west", network: "10.2.0.0/16", isStale: true, cause: "it has closed the connection"},
	} {
		eastFiles := issue(t, true)
		westFiles := issue(t, !c.isWorker)
		east := open(t, "east", eastFiles, "west", westFiles.CA)
		west := open(t, c.name, westFiles, "east", eastFiles.CA)
		side := objects.Side{Networks: []netip.Prefix{netip.MustParsePrefix(c.network)}}
		west.Say(1, side, true)
		west.Say(2, side, true)
		west.SetCurrent(!c.isStale)

		ctx, cancel := context.WithCancel(t.Context())
		listener := west.peers[0].listener
		var server sync.WaitGroup
		server.Go(func() {
			conn, err := listener.Accept()
			if err == nil {
				west.serve(ctx, west.peers[0], conn)
			}
		})
		var heard map[int]objects.Side
		err := east.listenTo(ctx, east.peers[0], listener.Addr().String(), func(sides map[int]objects.Side) {
			heard = sides
			cancel()
		})
		cancel()
		listener.Close()
		server.Wait()

		if c.cause == "" && !reflect.DeepEqual(heard, map[int]objects.Side{1: side}) {
			t.Errorf("%+v: it has heard %v: %v", c, heard, err)
		}
		if c.cause != "" && (heard != nil || !strings.Contains(err.Error(), c.cause)) {
			t.Errorf("%+v: it has heard %v, and ends with: %v", c, heard, err)
		}
	}
}
