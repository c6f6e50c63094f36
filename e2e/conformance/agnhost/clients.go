package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"
)

// errTimeout is the word by which the conformance suite knows a dropped connection.
var errTimeout = errors.New("TIMEOUT")

var dialers = map[string]func(context.Context, netip.AddrPort) error{"tcp": dialTCP, "udp": dialUDP, "sctp": dialSCTP}

func dialTCP(ctx context.Context, server netip.AddrPort) error {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, server)
	if err != nil {
		return err
	}
	return conn.Close()
}

func dialUDP(ctx context.Context, server netip.AddrPort) error {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(server))
	if err != nil {
		return err
	}
	defer conn.Close()
	err = send(ctx, conn, []byte("hostname\n"))
	if err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1500))
	return err
}

// send writes a packet, and makes the wait for its answer end with ctx. The write has no deadline: a timeout means that it left.
func send(ctx context.Context, conn net.Conn, packet []byte) error {
	context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })
	_, err := conn.Write(packet)
	return err
}

// probe returns nil if the server answers, errTimeout if all is silent, and any other error as it is.
// Halfway it opens a second connection beside the first, so that one lost packet is no verdict.
func probe(protocol string, server netip.AddrPort, timeout time.Duration) error {
	dial, ok := dialers[strings.ToLower(protocol)]
	if !ok {
		return fmt.Errorf("unknown protocol %q", protocol)
	}
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	results := make(chan error, 2)
	for range cap(results) {
		attempts.Go(func() { results <- dial(ctx, server) })
		select {
		case err := <-results:
			return err
		case <-time.After(timeout / 2):
		}
	}
	return errTimeout
}

func connect(args []string) error {
	flags := flag.NewFlagSet("connect", flag.ExitOnError)
	timeout := flags.Duration("timeout", time.Second, "how long to wait for an answer")
	protocol := flags.String("protocol", "tcp", "tcp, udp or sctp")
	err := flags.Parse(args)
	if err != nil {
		return err
	}
	server, err := netip.ParseAddrPort(flags.Arg(0))
	if err != nil {
		return err
	}
	return probe(*protocol, server, *timeout)
}

// The JSON of cyclonus' batches.
type (
	batch   struct{ Requests []request }
	request struct {
		Key, Protocol string
		Host          netip.Addr
		Port          uint16
	}
	result struct {
		Request request
		Error   string
	}
)

// worker probes all of a batch at once. cyclonus would take any error for a policy's work, so all but silence fails the whole batch.
func worker(args []string) error {
	flags := flag.NewFlagSet("worker", flag.ExitOnError)
	jobs := flags.String("jobs", "", "the batch, in JSON")
	timeout := flags.Duration("timeout", time.Second, "how long to wait for each answer")
	err := flags.Parse(args)
	if err != nil {
		return err
	}
	var b batch
	err = json.Unmarshal([]byte(*jobs), &b)
	if err != nil {
		return fmt.Errorf("--jobs: %w", err)
	}
	results := make([]result, len(b.Requests))
	failures := make([]error, len(b.Requests))
	var probes sync.WaitGroup
	for i, r := range b.Requests {
		probes.Go(func() {
			results[i].Request = r
			err := probe(r.Protocol, netip.AddrPortFrom(r.Host, r.Port), *timeout)
			if errors.Is(err, errTimeout) {
				results[i].Error = err.Error()
			} else if err != nil {
				failures[i] = fmt.Errorf("%s: %w", r.Key, err)
			}
		})
		// A burst from all Pods would overflow the sockets of Open vSwitch's userspace datapath.
		time.Sleep(3 * time.Millisecond)
	}
	probes.Wait()
	err = errors.Join(failures...)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(results)
}
