// Package exchange tells other clusters this one's side of each link, and hears theirs, over mutual TLS.
//
// A host that accepts a connection writes a line of JSON, with its sides by link, each time that they
// change and at least every second. It reads nothing.
package exchange

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/ovsdb/trust"
)

const (
	heartbeat, patience = time.Second, 3 * time.Second
	retryPause          = 200 * time.Millisecond
	longestLine         = 1 << 20
	mostClients         = 64
)

type message struct {
	// From and To are the clusters' names as the sender has them.
	From  string               `json:"from"`
	To    string               `json:"to"`
	Sides map[int]objects.Side `json:"sides"`
}

type peer struct {
	config.Peer
	identity *trust.Identity
	listener net.Listener
}

// Exchange is one controller host's part.
type Exchange struct {
	name  string
	peers []peer
	objects.Notifier

	mu         sync.Mutex
	own, heard map[int]objects.Side
	// isCurrent is false while this host cannot vouch for what it says.
	isCurrent bool
}

// Open listens for each peer, with the host's own certificate and that peer's authority. The caller must then call Run.
func Open(log *slog.Logger, settings config.Interconnect, own trust.Files) (*Exchange, error) {
	x := &Exchange{name: settings.Name, own: map[int]objects.Side{}, heard: map[int]objects.Side{}}
	for _, p := range settings.Peers {
		own.CA = p.CA
		identity, err := trust.Load(log, own, nil)
		var listener net.Listener
		if err == nil {
			listener, err = net.Listen("tcp", p.Listen)
		}
		if err != nil {
			for _, opened := range x.peers {
				opened.listener.Close()
			}
			return nil, fmt.Errorf("interconnect: %s: %w", p.Name, err)
		}
		x.peers = append(x.peers, peer{p, identity, listener})
	}
	return x, nil
}

// Say changes this cluster's side of a link.
func (x *Exchange) Say(link int, side objects.Side, exists bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.own[link] = side
	if !exists {
		delete(x.own, link)
	}
	x.Wake()
}

// SetCurrent lets the host speak, or sends its clients to another.
func (x *Exchange) SetCurrent(is bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.isCurrent = is
}

// Heard returns the sides of the clusters that are connected now.
func (x *Exchange) Heard() map[int]objects.Side {
	x.mu.Lock()
	defer x.mu.Unlock()
	return maps.Clone(x.heard)
}

// Run works until ctx ends. It calls wake when Heard may differ.
func (x *Exchange) Run(ctx context.Context, role *health.Role, wake func()) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for _, p := range x.peers {
		defer p.listener.Close()
		workers.Go(func() { x.follow(ctx, p, role.NewStanding(), wake) })
		workers.Go(func() {
			slots := make(chan struct{}, mostClients)
			for ctx.Err() == nil {
				conn, err := p.listener.Accept()
				if err != nil {
					wait.Pause(ctx, retryPause)
					continue
				}
				slots <- struct{}{}
				workers.Go(func() { x.serve(ctx, p, conn); <-slots })
			}
		})
	}
	<-ctx.Done()
}

var errNotCentral = errors.New("its certificate is not that of a central host")

// shake returns a connection to one of the peer's central hosts, which ends with ctx.
func shake(ctx context.Context, conn net.Conn, handshake func(context.Context, net.Conn) (net.Conn, trust.Peer, error)) (net.Conn, error) {
	shaking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	secure, who, err := handshake(shaking, conn)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { secure.Close() })
	if !who.Central {
		return nil, errNotCentral
	}
	return secure, nil
}

func (x *Exchange) serve(ctx context.Context, p peer, raw net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wake := make(chan struct{}, 1)
	defer x.Notify(wake)()
	conn, err := shake(ctx, raw, p.identity.Accept)
	for more := err == nil; more; more = wait.For(ctx, wake, time.Now().Add(heartbeat)) {
		x.mu.Lock()
		m := message{x.name, p.Name, maps.Clone(x.own)}
		isCurrent := x.isCurrent
		x.mu.Unlock()
		maps.DeleteFunc(m.Sides, func(id int, _ objects.Side) bool { return !p.HasLink(id) })
		line, _ := json.Marshal(m)
		if !isCurrent || conn.SetWriteDeadline(time.Now().Add(patience)) != nil {
			return
		} else if _, err := conn.Write(append(line, '\n')); err != nil {
			return
		}
	}
}

// follow tries the peer's hosts in turn, and reports once all have failed.
func (x *Exchange) follow(ctx context.Context, p peer, standing *health.Standing, wake func()) {
	subject := "the cluster " + p.Name
	for turn, failures := 0, 0; wait.Pause(ctx, time.Duration(min(failures, 5))*retryPause); turn++ {
		address := p.Addresses[turn%len(p.Addresses)]
		err := x.listenTo(ctx, p, address, func(sides map[int]objects.Side) {
			var problems []health.Problem
			for _, l := range p.Links {
				// A link that the other side lacks has no networks.
				x.hear(l.ID, sides[l.ID], true)
				if len(sides[l.ID].Gateways) == 0 {
					problems = append(problems, health.Problem{
						Subject: subject, Message: fmt.Sprint("it has no link ", l.ID, " to this one, or no gateway"),
					})
				}
			}
			failures = 0
			standing.Replace(problems...)
			wake()
		})
		for _, l := range p.Links {
			x.hear(l.ID, objects.Side{}, false)
		}
		failures++
		if failures > len(p.Addresses) && turn%len(p.Addresses) == 0 && ctx.Err() == nil {
			if failure, ok := errors.AsType[*net.OpError](err); ok {
				err = failure.Err // without the port, which is another each time
			}
			standing.Replace(health.Problem{
				Subject: subject, Message: fmt.Sprintf("it does not answer, so its last routes stay: %s: %v", address, err),
			})
		}
	}
}

func (x *Exchange) hear(link int, side objects.Side, isHeard bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.heard[link] = side
	if !isHeard {
		delete(x.heard, link)
	}
}

func (x *Exchange) listenTo(ctx context.Context, p peer, address string, take func(map[int]objects.Side)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn, err = shake(ctx, conn, p.identity.Connect)
	}
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, longestLine)
	for conn.SetReadDeadline(time.Now().Add(patience)) == nil && lines.Scan() {
		var m message
		if err := json.Unmarshal(lines.Bytes(), &m); err != nil {
			return err
		} else if m.From != p.Name || m.To != x.name {
			return fmt.Errorf("it calls itself %q, and this cluster %q", m.From, m.To)
		} else if slices.ContainsFunc(slices.Collect(maps.Values(m.Sides)), objects.Side.IsMalformed) {
			return errors.New("it offers a network or a gateway that is not valid")
		}
		take(m.Sides)
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return errors.New("it has closed the connection")
}
