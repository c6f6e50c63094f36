package raft

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"kiln/ovsdb"
	"kiln/ovsdb/quota"
	"kiln/ovsdb/trust"
)

const (
	protocolVersion  = 1
	handshakeTimeout = 3 * time.Second
	// descriptorParts gives the port one of so many parts of the descriptors.
	descriptorParts = 12
	// portless is the address of a cluster of one that has no port.
	portless = "local"
)

type purpose string

const (
	forRaft  purpose = "raft"
	forLink  purpose = "link"
	forProbe purpose = "probe"
	forAdmin purpose = "admin"
)

// A greeting opens a connection in each direction: JSON, after its length in two bytes.
type greeting struct {
	Protocol  int        `json:"protocol"`
	Name      string     `json:"name"`
	ServerID  ovsdb.UUID `json:"serverID"`
	ClusterID ovsdb.UUID `json:"clusterID"`
	Purpose   purpose    `json:"purpose,omitempty"`
	Link      ovsdb.UUID `json:"link,omitzero"`
	Refusal   string     `json:"refusal,omitempty"`
	// Stance answers a probe from the member's own cluster.
	Stance *stance `json:"stance,omitempty"`
}

// network is the member's port. It is also the library's StreamLayer.
type network struct {
	log       *slog.Logger
	self      func() identity
	tls       *trust.Identity
	knows     func(name string) bool
	stance    func() *stance
	address   address
	listener  net.Listener // nil without a port
	transport atomic.Pointer[transport]
	// claimant is a member that took this one, while it was empty, for one of its own.
	claimant atomic.Pointer[greeting]

	forLibrary chan net.Conn
	closed     chan struct{}
	closing    sync.Once
	refusals   rate.Sometimes
}

type address string

func (a address) Network() string { return "tcp" }
func (a address) String() string  { return string(a) }

func openNetwork(config Config, self func() identity, knows func(string) bool, stance func() *stance) (n *network, err error) {
	n = &network{
		log: config.Log, self: self, tls: config.TLS, knows: knows, stance: stance, address: portless,
		forLibrary: make(chan net.Conn), closed: make(chan struct{}),
	}
	n.refusals.Interval = repeatPause
	if config.Addr.IsValid() {
		n.address = address(config.Addr.String())
		if n.listener, err = net.Listen("tcp", config.Addr.String()); err != nil {
			return nil, fmt.Errorf("raft-addr: %w", err)
		}
	}
	return n, nil
}

func (n *network) serve(ctx context.Context, acceptLink linkHandler, acceptOrder orderHandler) {
	if n.listener == nil {
		return
	}
	pool := quota.Share(descriptorParts)
	var peers sync.WaitGroup
	defer peers.Wait()
	context.AfterFunc(ctx, func() { n.listener.Close() })
	for ctx.Err() == nil {
		conn, err := n.listener.Accept()
		if err != nil {
			pause(ctx, retryPause)
			continue
		}
		place, err := pool.Admit(conn)
		if err != nil {
			n.logRefusal(conn, err)
			conn.Close()
			continue
		}
		peers.Go(func() { n.answer(ctx, place, acceptLink, acceptOrder) })
	}
}

type (
	linkHandler  func(net.Conn, greeting)
	orderHandler func(context.Context, net.Conn, greeting)
)

func (n *network) answer(ctx context.Context, place *quota.Conn, acceptLink linkHandler, acceptOrder orderHandler) {
	conn, err := n.secure(ctx, place, n.tls.Accept)
	if err != nil {
		n.logRefusal(place, err)
		return
	}
	release := context.AfterFunc(ctx, func() { conn.Close() })
	peer, err := n.welcome(conn)
	if err == nil && (n.tls != nil || peer.ClusterID == n.self().ClusterID) {
		place.Prove()
	}
	switch {
	case err != nil:
		n.log.Debug("refused a connection to the Raft port", "from", conn.RemoteAddr(), "cause", err)
	case peer.Purpose == forLink:
		acceptLink(conn, peer)
	case peer.Purpose == forAdmin:
		acceptOrder(ctx, conn, peer)
	case peer.Purpose == forRaft && n.handToLibrary(ctx, &ownedConn{conn, release}):
		return
	}
	release()
	conn.Close()
}

func (n *network) logRefusal(conn net.Conn, cause error) {
	n.refusals.Do(func() { n.log.Warn("refused a connection to the Raft port", "from", conn.RemoteAddr(), "cause", cause) })
}

// secure closes a connection that it refuses.
func (n *network) secure(ctx context.Context, conn net.Conn, handshake func(context.Context, net.Conn) (net.Conn, trust.Peer, error),
) (net.Conn, error) {
	if n.tls == nil {
		return conn, nil
	}
	conn, peer, err := handshake(ctx, conn)
	if err == nil && !peer.Central && !n.knows(peer.Name) {
		conn.Close()
		return nil, fmt.Errorf("the certificate of %s is not that of a member or a central host", peer.Name)
	}
	return conn, err
}

// ownedConn is closed when the member stops, which the library does not see to.
type ownedConn struct {
	net.Conn
	release func() bool
}

func (c *ownedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (n *network) handToLibrary(ctx context.Context, conn net.Conn) bool {
	select {
	case n.forLibrary <- conn:
		return true
	case <-n.closed:
	case <-ctx.Done():
	}
	return false
}

func (n *network) welcome(conn net.Conn) (peer greeting, err error) {
	if err := errors.Join(conn.SetDeadline(time.Now().Add(handshakeTimeout)), receive(conn, &peer)); err != nil {
		return peer, err
	}
	var reply greeting
	switch self := n.self(); {
	case peer.Protocol != protocolVersion:
		reply.Refusal = fmt.Sprintf("%s speaks protocol %d, not %d", self.Name, protocolVersion, peer.Protocol)
	case peer.Purpose == forProbe && peer.ClusterID == self.ClusterID:
		reply.Stance = n.stance()
	case peer.Purpose == forProbe, peer.Purpose == forAdmin:
	case self.ClusterID.IsZero():
		if first := n.claimant.Load(); first == nil || first.ClusterID != peer.ClusterID {
			n.claimant.Store(new(peer))
		}
		reply.Refusal = self.Name + " has no data, and waits to be joined"
	case peer.ClusterID != self.ClusterID:
		reply.Refusal = fmt.Sprintf("%s belongs to cluster %v, not to %v", self.Name, self.ClusterID, peer.ClusterID)
	}
	if err := errors.Join(n.greet(conn, reply), conn.SetDeadline(time.Time{})); err != nil || reply.Refusal == "" {
		return peer, err
	}
	return peer, errors.New(reply.Refusal)
}

func (n *network) greet(conn net.Conn, g greeting) error {
	self := n.self()
	g.Protocol = protocolVersion
	g.Name = self.Name
	g.ServerID = self.ServerID
	g.ClusterID = self.ClusterID
	text, err := json.Marshal(g)
	if err == nil {
		_, err = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...))
	}
	return err
}

func receive(conn net.Conn, g *greeting) error {
	var length uint16
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return err
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(conn, text); err != nil {
		return err
	}
	return json.Unmarshal(text, g)
}

func (n *network) dial(ctx context.Context, to string, g greeting) (_ net.Conn, peer greeting, err error) {
	conn, err := (&net.Dialer{Timeout: handshakeTimeout}).DialContext(ctx, "tcp", to)
	if err == nil {
		conn, err = n.secure(ctx, conn, n.tls.Connect)
	}
	if err != nil {
		return nil, peer, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	err = errors.Join(conn.SetDeadline(time.Now().Add(handshakeTimeout)), n.greet(conn, g))
	if err == nil {
		err = errors.Join(receive(conn, &peer), conn.SetDeadline(time.Time{}))
	}
	if err == nil && peer.Refusal != "" {
		err = errors.New(peer.Refusal)
	}
	if err != nil {
		conn.Close()
		return nil, peer, err
	}
	return conn, peer, nil
}

func (n *network) probe(ctx context.Context, to string) (greeting, error) {
	conn, peer, err := n.dial(ctx, to, greeting{Purpose: forProbe})
	if err == nil {
		conn.Close()
	}
	return peer, err
}

// startElection sends this member the message by which a leader hands over.
func (n *network) startElection(t *transport) {
	if t == nil {
		return
	}
	self := hraft.ServerID(n.self().Name)
	header := hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax, ID: []byte(self), Addr: []byte(n.address)}
	var err error
	// A candidate would wait for its timer. A later term makes it a follower again, and with no log that asks for a vote in vain.
	if r := t.member.raft.Load(); r.State() == hraft.Candidate {
		err = t.RequestVote(self, portless, &hraft.RequestVoteRequest{RPCHeader: header, Term: r.CurrentTerm() + 1},
			new(hraft.RequestVoteResponse))
	}
	if err == nil {
		err = t.TimeoutNow(self, portless, &hraft.TimeoutNowRequest{RPCHeader: header}, new(hraft.TimeoutNowResponse))
	}
	if err != nil {
		n.log.Debug("cannot start an election early", "error", err)
	}
}

// Dial implements hraft.StreamLayer.
func (n *network) Dial(to hraft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if to != portless {
		conn, _, err := n.dial(ctx, string(to), greeting{Purpose: forRaft})
		return conn, err
	}
	near, far := net.Pipe()
	if !n.handToLibrary(ctx, far) {
		return nil, net.ErrClosed
	}
	return near, nil
}

// Accept implements hraft.StreamLayer.
func (n *network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.forLibrary:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

// Close implements hraft.StreamLayer.
func (n *network) Close() error {
	n.closing.Do(func() { close(n.closed) })
	return nil
}

// Addr implements hraft.StreamLayer.
func (n *network) Addr() net.Addr { return n.address }
