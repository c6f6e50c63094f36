package main

import (
	"context"
	_ "embed" // for the manifest
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"kiln/e2e/lab"
)

//go:embed bookstore.yaml
var bookstore string

const (
	talkInterval = 3 * time.Second
	// talkLifetime ends the traffic of a lab that somebody has forgotten.
	talkLifetime = 12 * time.Hour
)

// startTraffic leaves workloads that keep dialling each other. Some of them are dropped.
func startTraffic(l *lab.Lab, hosts []*lab.Host, web, api, db *lab.Workload) {
	step("4. A store with policies, and a connection every %v between some workloads", talkInterval)
	for _, h := range hosts {
		h.Write("manifests/bookstore.yaml", bookstore)
	}
	hosts[0].AwaitOutput("get networkpolicy store/orders", "Ready")
	front := hosts[0].Pod("store/front", "front", "")
	cart := hosts[1].Pod("store/cart", "cart", "")
	orders := hosts[2].Pod("store/orders", "orders", "")
	metrics := hosts[2].Pod("monitoring/metrics", "metrics", "")
	stranger := hosts[0].Pod("default/stranger", "stranger", "")
	outside := l.Host("outside")

	program, err := os.Executable()
	l.Check(err)
	start := func(w *lab.Workload, listen string, targets ...string) {
		w.Start(hosts[0].Path("traffic.log"), program, append([]string{"talk", listen}, targets...)...)
	}
	at := func(w *lab.Workload, port uint16) string { return netip.AddrPortFrom(w.IPs()[0], port).String() }
	const cartService = "10.96.0.20:80"
	start(outside.Itself(), ":443")
	start(db, ":5432")
	start(api, ":8080", at(db, 5432))
	start(web, ":80", at(api, 8080))
	start(orders, ":5432")
	start(cart, ":8080", at(orders, 5432), outside.Address+":443")
	start(front, ":80", cartService)
	start(metrics, ":9090", at(front, 80), at(cart, 8080))
	start(stranger, ":80", at(front, 80), at(orders, 5432))
	say("allowed: store/front to store/cart to store/orders, and others")
	say("dropped: default/stranger to store/orders, and monitoring/metrics to store/cart")
}

// talk is the program of a workload. It takes connections, and dials each target now and then.
func talk(ctx context.Context, listen string, targets []string) error {
	ctx, cancel := context.WithTimeout(ctx, talkLifetime)
	defer cancel()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	var acceptor sync.WaitGroup
	defer acceptor.Wait()
	defer listener.Close()
	acceptor.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	})
	// It gives up before the kernel would send a second SYN.
	dialer := net.Dialer{Timeout: 500 * time.Millisecond}
	for ticks := time.Tick(talkInterval); ; {
		for _, target := range targets {
			conn, err := dialer.DialContext(ctx, "tcp", target)
			if err == nil {
				conn.Close()
			}
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}
