package pinger

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/node/probe"
	"kiln/agent/objects"
	"kiln/config"
)

func TestEachOfManyPingersProbesEightAndIsProbedByEight(t *testing.T) {
	cluster := func(size int) map[string][]netip.Addr {
		pingers := map[string][]netip.Addr{}
		for i := range size {
			pingers[fmt.Sprint("n", i)] = []netip.Addr{netip.AddrFrom4([4]byte{10, 16, byte(i >> 8), byte(i)})}
		}
		return pingers
	}
	for _, size := range []int{1, 2, 9, 100} {
		pingers, probed := cluster(size), map[string]int{}
		for name := range pingers {
			for _, target := range planFor(name, pingers, objects.View{}, nil).Targets {
				probed[target.Key.Target]++
			}
		}
		for name := range pingers {
			if probed[name] != min(size-1, probe.Sample) {
				t.Errorf("of %d, %s is probed by %d", size, name, probed[name])
			}
		}
	}
	plan := planFor("n7", cluster(5000), objects.View{}, nil)
	if len(plan.Targets) != probe.Sample || plan.interval() != 50*time.Second {
		t.Errorf("with 5,000 Nodes there are %d probes every %v", len(plan.Targets), plan.interval())
	}
}

func TestTheClustersDNSIsFoundInTheKubeletsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	for content, want := range map[string]string{
		"search a.svc.example svc.example example\nnameserver 10.96.0.10\n": "kubernetes.default.svc.example",
		"search .\nnameserver 127.0.0.1\n":                                  "",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := clusterDNS(path); got.Name != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %v and %v", content, got, err)
		}
	}
}

func TestAPingerProbesOnlyForItsNode(t *testing.T) {
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { l.Close() })
		return l
	}
	own, open, closed := listen(), listen(), listen()
	closed.Close()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = Run(t.Context(), Config{Hosts: []netip.Addr{netip.MustParseAddr("127.0.0.2")}}, own) })
	var plan Plan
	for name, l := range map[string]net.Listener{"open": open, "closed": closed} {
		to := config.ProbeTarget{Kind: config.ProbeTCP, At: netip.MustParseAddrPort(l.Addr().String())}
		plan.Targets = append(plan.Targets, Target{Key: probe.Key{Path: "tcp", Target: name}, To: to})
	}
	ask := func(from string, plan Plan) (status int, report Report) {
		body, _ := json.Marshal(plan)
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
		client := http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
		response, err := client.Post("http://"+own.Addr().String()+roundRoute, "", bytes.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		_ = json.UnmarshalRead(response.Body, &report)
		return response.StatusCode, report
	}
	if status, report := ask("127.0.0.2", plan); status != http.StatusOK || len(report.Lost) != 1 || report.Lost[0].Key.Target != "closed" {
		t.Errorf("its Node gets %d and %v", status, report)
	}
	if status, _ := ask("127.0.0.3", plan); status != http.StatusForbidden {
		t.Errorf("another gets %d", status)
	}
	if status, _ := ask("127.0.0.2", Plan{Targets: make([]Target, mostTargets+1)}); status != http.StatusBadRequest {
		t.Errorf("a long plan gets %d", status)
	}
}
