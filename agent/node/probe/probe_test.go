package probe_test

import (
	"context"
	"net"
	"net/netip"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/node/probe"
	"kiln/config"
)

func round(t *testing.T, tries int, peers []probe.Peer, targets ...config.ProbeTarget) probe.Outcome {
	t.Helper()
	cfg := probe.Config{
		Peers:   func(context.Context) ([]probe.Peer, error) { return peers, nil },
		Targets: func() []config.ProbeTarget { return targets },
		MTU:     func() int { return 1400 },
	}
	return probe.New(cfg, prometheus.NewRegistry()).Round(t.Context(), tries)
}

// The underlay's probe goes unchecked, as a ping may need privileges.
func TestATunnelThatLosesOnlyLargePacketsIsToldApart(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	var small, large int
	echo := func(_ context.Context, size int) bool {
		if size == 1400 {
			large++
			return false
		}
		small++
		return small == 2
	}
	outcome := round(t, 3, []probe.Peer{{Name: "narrow", Endpoint: loopback, Echo: echo}, {Name: "stock", Endpoint: loopback}})
	if outcome.Lost(probe.Overlay, "narrow") || !outcome.Lost(probe.FullSize, "narrow") || small != 2 || large != 3 {
		t.Errorf("after %d small and %d large tries, the times are %v", small, large, outcome.Times)
	}
	if outcome.Lost(probe.Overlay, "stock") {
		t.Error("a peer that cannot echo counts as lost")
	}
}

func TestATCPTargetIsLostOnceNothingListens(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	target := config.ProbeTarget{Text: "web", Kind: config.ProbeTCP, At: netip.MustParseAddrPort(listener.Addr().String())}
	key := probe.Key{Path: probe.Path(config.ProbeTCP), Target: "web"}
	if round(t, 3, nil, target).Times[key] == 0 {
		t.Error("a target that listens has no round trip")
	}
	listener.Close()
	if !round(t, 1, nil, target).Lost(key.Path, key.Target) {
		t.Error("a closed target is not lost")
	}
}
