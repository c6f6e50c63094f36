package trust

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
)

// ErrRemoved is the refusal of a certificate whose host has been removed.
var ErrRemoved = errors.New("has been removed from the cluster")

// Removed has the names whose certificates are void. A host that has taken a name since then is known by its key.
type Removed map[string]Fingerprint

// Check refuses the certificate of a removed host.
func (r Removed) Check(name string, key Fingerprint) error {
	successor, isRemoved := r[name]
	if isRemoved && successor != key {
		return fmt.Errorf("%s %w", name, ErrRemoved)
	}
	return nil
}

// Refuse replaces the removed hosts, and closes their connections.
func (id *Identity) Refuse(removed Removed) {
	id.mu.Lock()
	id.removed = removed
	id.mu.Unlock()
	id.Disconnect(func(p Peer) bool { return removed.Check(p.Name, p.Key) != nil })
}

// Disconnect closes the connections of some peers.
func (id *Identity) Disconnect(isRefused func(Peer) bool) {
	for _, c := range id.connections() {
		if isRefused(c.peer) {
			id.log.Info("closing a connection, as its certificate is void", "peer", c.peer.Name, "address", c.RemoteAddr())
			c.Close()
		}
	}
}

// Peers returns the other end of each open connection.
func (id *Identity) Peers() (peers []Peer) {
	for _, c := range id.connections() {
		peers = append(peers, c.peer)
	}
	return peers
}

func (id *Identity) connections() (open []*connection) {
	id.mu.Lock()
	defer id.mu.Unlock()
	for c := range id.open {
		open = append(open, c)
	}
	return open
}

// admit checks again, as a removal may have come during the handshake.
func (id *Identity) admit(conn *tls.Conn, peer Peer) (*connection, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if err := id.removed.Check(peer.Name, peer.Key); err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, peer: peer}
	c.forget = sync.OnceFunc(func() {
		id.mu.Lock()
		defer id.mu.Unlock()
		delete(id.open, c)
	})
	id.open[c] = struct{}{}
	return c, nil
}

// A connection closes without a farewell, which a peer that does not read would hold up.
type connection struct {
	*tls.Conn
	peer   Peer
	forget func()
}

func (c *connection) Close() error {
	c.forget()
	return c.NetConn().Close()
}
