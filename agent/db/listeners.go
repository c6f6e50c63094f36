package db

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/server"
	"kiln/ovsdb/trust"
)

// A door is a listener, and what can be done through it.
type door struct {
	listener net.Listener
	server   *server.Server
	gate     server.Gate
	// patience is a time.Duration, which may change while the clients stay.
	patience *atomic.Int64
}

// A listenerSpec is a listener as a flag or a Connection row describes it.
type listenerSpec struct {
	target   string
	readOnly bool
	// role is the RBAC_Role that the row names.
	role string
	// files are those of the SSL table, if the listener needs them.
	files trust.Files
}

func (d *DB) openDoor(s *server.Server, database string, plan listenerSpec) (door, error) {
	endpoint, err := jsonrpc.ParseEndpoint(plan.target)
	identity := d.config.TLS
	switch {
	case err != nil:
	case endpoint.IsExposed() && !d.config.Insecure:
		err = errors.New("plain TCP on an address that is not loopback needs the setting insecure")
	case endpoint.TLS && identity == nil && plan.files == trust.Files{}:
		err = errors.New("pssl needs tls-cert, tls-key and tls-ca, or a row in the SSL table")
	case endpoint.TLS && identity == nil:
		identity, err = trust.Load(d.config.Log, plan.files, d.config.Central)
	}
	if err != nil {
		return door{}, err
	}
	listener, err := endpoint.Listen()
	patience := new(atomic.Int64)
	patience.Store(int64(server.DefaultPatience))
	return door{listener: listener, server: s, gate: func(ctx context.Context, conn net.Conn) (net.Conn, server.Terms, error) {
		terms := server.Terms{Rights: server.Rights{ReadOnly: plan.readOnly}, Patience: func() time.Duration {
			return time.Duration(patience.Load())
		}}
		if !endpoint.TLS {
			if plan.role != "" {
				terms.Limited, terms.Role = "with no certificate", plan.role
			}
			return conn, terms, nil
		}
		accept := identity.Accept
		if database == sb.Name && d.Reception != nil {
			accept = func(ctx context.Context, conn net.Conn) (net.Conn, trust.Peer, error) {
				return identity.AcceptOrVisit(ctx, conn, d.Reception)
			}
		}
		conn, peer, err := accept(ctx, conn)
		terms.Peer = peer.Name
		if err == nil && !peer.Central && !d.Member.Knows(peer.Name) {
			terms.Limited, terms.Role = peer.Name, plan.role
			if database != sb.Name {
				conn.Close()
				err = fmt.Errorf("%s is a chassis, and may not use %s; tls-central lists those that may", peer.Name, database)
			}
		}
		return conn, terms, err
	}, patience: patience}, err
}
