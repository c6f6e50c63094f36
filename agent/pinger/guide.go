package pinger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/datapath/host"
)

const (
	planRoute, roundRoute = "/v1/plan", "/v1/round"
	planPause             = 30 * time.Second
	largestMessage        = 64 << 10
)

// ErrAbsent means that the Node has no pinger with an address, and ErrUnreached that no packet comes back from it.
var (
	ErrAbsent    = errors.New("it has no pinger")
	ErrUnreached = errors.New("the host does not reach its pinger")
)

// A Guide is the node agent's side. It does nothing if config.Pinger is zero.
type Guide struct {
	config.Pinger
	Node    string
	View    func() objects.View
	Targets func() []config.ProbeTarget
}

// A Report is of one round.
type Report struct {
	Lost []Loss `json:"lost"`
	// Skipped says what the pinger cannot probe.
	Skipped []string `json:"skipped"`
	// Failure is why there was no round.
	Failure error `json:"-"`
}

// A Loss is a probe that had no answer.
type Loss struct {
	Target `json:",embed"`
	// HostIsAnswered is for a Node, which may ignore all pings.
	HostIsAnswered bool `json:"-"`
}

// Run keeps the pinger's plan up to date until ctx ends.
func (g Guide) Run(ctx context.Context) {
	if g.Service == "" {
		<-ctx.Done()
	}
	const firstPause = time.Second
	for pause := firstPause; wait.Pause(ctx, pause); pause = min(2*pause, planPause) {
		_ = g.call(ctx, planRoute, new(Report)) // diagnose names a pinger that cannot be told
	}
}

// Ask has the pinger probe now. It returns nil in a cluster without pingers.
func (g Guide) Ask(ctx context.Context) *Report {
	if g.Service == "" {
		return nil
	}
	report := new(Report)
	report.Failure = g.call(ctx, roundRoute, report)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var pings sync.WaitGroup
	report.Lost = report.Lost[:min(len(report.Lost), mostTargets)]
	for i, loss := range report.Lost {
		if loss.Key.Path == ToNode {
			pings.Go(func() { report.Lost[i].HostIsAnswered, _ = host.Ping(ctx, loss.To.At.Addr()) })
		}
	}
	pings.Wait()
	return report
}

// call comes from the Node's own address, as the pinger listens to no other.
func (g Guide) call(ctx context.Context, route string, into *Report) error {
	const dialPatience, patience = 2 * time.Second, 5 * time.Second
	view := g.View()
	pingers := pingersIn(view, g.Pinger)
	node := view.Node(g.Node)
	if node == nil || len(pingers[g.Node]) == 0 {
		return ErrAbsent
	}
	from, hasFamily := sameFamily(node.Addresses(), pingers[g.Node])
	if !hasFamily {
		return errors.New("the Node and its pinger have no family of addresses in common")
	}
	to, _ := sameFamily(pingers[g.Node], []netip.Addr{from})
	plan, err := json.Marshal(planFor(g.Node, pingers, view, g.Targets()))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	address := "http://" + netip.AddrPortFrom(to, Port).String() + route
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(plan))
	if err != nil {
		return err
	}
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}, Timeout: dialPatience}
	transport := &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, MaxResponseHeaderBytes: largestMessage}
	response, err := transport.RoundTrip(request)
	dialing, isOfSocket := errors.AsType[*net.OpError](err)
	if isOfSocket && dialing.Timeout() {
		return fmt.Errorf("%w at %v", ErrUnreached, to)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, largestMessage))
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("its pinger answers %.200q", bytes.TrimSpace(text))
	}
	return json.Unmarshal(text, into)
}
