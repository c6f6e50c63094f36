package db

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync"
	"time"

	"kiln/agent/health"
	"kiln/agent/wait"
	"kiln/ovsdb"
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
}

// A doorPlan is a listener as a flag or a Connection row describes it.
type doorPlan struct {
	target   string
	readOnly bool
	// limited means that the row names a role.
	limited bool
	// files are those of the SSL table, for a host that was given none.
	files trust.Files
}

func (d *DB) openDoor(s *server.Server, database string, plan doorPlan) (door, error) {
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
	return door{listener, s, func(ctx context.Context, conn net.Conn) (net.Conn, server.Rights, error) {
		rights := server.Rights{ReadOnly: plan.readOnly}
		if !endpoint.TLS {
			if plan.limited {
				rights.Limited = "with no certificate"
			}
			return conn, rights, nil
		}
		conn, peer, err := identity.Accept(ctx, conn)
		if err == nil && !peer.Central && !d.Member.Knows(peer.Name) {
			if rights.Limited = peer.Name; database != sb.Name {
				conn.Close()
				err = fmt.Errorf("%s is a chassis, and may not use %s; tls-central lists those that may", peer.Name, database)
			}
		}
		return conn, rights, err
	}}, err
}

func plansIn(data *ovsdb.Snapshot) map[doorPlan]bool {
	var files trust.Files
	for ssl := range sb.SSLTable.All(data) { // the Northbound's tables are alike
		files = trust.Files{Cert: ssl.Certificate(), Key: ssl.PrivateKey(), CA: ssl.CACert()}
	}
	plans := map[doorPlan]bool{}
	for row := range sb.ConnectionTable.All(data) {
		plans[doorPlan{row.Target(), row.ReadOnly(), row.Role() != "", files}] = true
	}
	return plans
}

// followConnections keeps a listener open for each row of a database's Connection table.
func (d *DB) followConnections(ctx context.Context, name string) {
	const retryPause = 2 * time.Second
	wake, db, standing := make(chan struct{}, 1), d.Store.Database(name), d.config.Health.NewStanding()
	defer db.Watch(wake)()
	open := map[doorPlan]func(){}
	closeUnless := func(plans map[doorPlan]bool) {
		maps.DeleteFunc(open, func(plan doorPlan, stop func()) bool {
			if !plans[plan] {
				stop()
			}
			return !plans[plan]
		})
	}
	defer closeUnless(nil)
	var seen *ovsdb.Snapshot
	var retry time.Time
	for more := wait.For(ctx, d.Store.Ready()); more; more = wait.For(ctx, wake, retry) {
		data := db.Latest().Data
		if ovsdb.SameRows(seen, data, "Connection") && ovsdb.SameRows(seen, data, "SSL") && (retry.IsZero() || time.Now().Before(retry)) {
			continue
		}
		seen, retry = data, time.Time{}
		var problems []health.Problem
		plans := plansIn(data)
		closeUnless(plans)
		for plan := range plans {
			if open[plan] != nil {
				continue
			}
			if door, err := d.openDoor(d.servers[name], name, plan); err == nil {
				open[plan] = door.start(ctx)
			} else {
				problems = append(problems, health.Problem{Subject: fmt.Sprintf("%s Connection %q", name, plan.target), Message: err.Error()})
				retry = time.Now().Add(retryPause)
			}
		}
		standing.Replace(problems...)
	}
}

func (d door) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() { d.server.Serve(ctx, d.listener, d.gate) })
	return func() {
		cancel()
		serving.Wait()
	}
}
