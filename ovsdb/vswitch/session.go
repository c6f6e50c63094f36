package vswitch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"github.com/ovn-org/libovsdb/cache"
	"github.com/ovn-org/libovsdb/client"
	"github.com/ovn-org/libovsdb/model"
	"github.com/ovn-org/libovsdb/ovsdb"
)

const (
	loadTimeout = 30 * time.Second
	minRetry    = 20 * time.Millisecond
	maxRetry    = 500 * time.Millisecond
	// libovsdb announces a lost connection only to someone who is waiting at
	// that instant, so the announcement is backed by a look this often.
	livenessCheck = time.Second
	// libovsdb drops an event when its queue of 65,536 is full. That many are
	// then still to be delivered, so reloading after every half of that number
	// is sure to follow any loss, and costs next to nothing for each event.
	eventsPerReload = 65536 / 2
)

// session is one connection. libovsdb's own reconnection is not used, as it
// empties its cache without telling.
type session struct {
	client client.Client
	cache  *cache.TableCache
	events int // guarded by DB.mu
}

// Run keeps the database connected, waiting for ovsdb-server as long as it
// takes, until ctx ends.
func (db *DB) Run(ctx context.Context) {
	for retry := minRetry; ctx.Err() == nil; retry = min(2*retry, maxRetry) {
		s, err := db.connect(ctx)
		if err == nil {
			db.attach(s)
			db.waitForEnd(ctx, s)
			err = errors.New("the connection was lost")
			retry = minRetry
		}
		db.detach(fmt.Errorf("%w at %s: %w", ErrNotConnected, db.socket, err))
		if s != nil {
			s.client.Close()
		}
		select {
		case <-time.After(retry):
		case <-ctx.Done():
		}
	}
}

func (db *DB) connect(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loadTimeout, errSilent)
	defer cancel()
	c, err := db.newClient()
	if err != nil {
		return nil, err
	}
	if err := c.Connect(ctx); err != nil {
		return nil, cmp.Or(context.Cause(ctx), rootCause(err))
	}
	s := &session{client: c, cache: c.Cache()}
	if s.cache == nil {
		c.Close()
		return nil, errors.New("the connection was lost")
	}
	s.cache.AddEventHandler(&cache.EventHandlerFuncs{
		AddFunc:    func(table string, row model.Model) { db.rowChanged(s, table, row) },
		UpdateFunc: func(table string, _, row model.Model) { db.rowChanged(s, table, row) },
		DeleteFunc: func(table string, row model.Model) { db.rowChanged(s, table, row) },
	})
	// With this method, unlike monitor_cond_since, libovsdb drops the connection if its cache goes wrong.
	monitor := &client.Monitor{Method: ovsdb.ConditionalMonitorRPC, Tables: monitoredTables()}
	if _, err := c.Monitor(ctx, monitor); err != nil {
		c.Close()
		return nil, fmt.Errorf("monitor: %w", err)
	}
	return s, nil
}

func (db *DB) newClient() (client.Client, error) {
	tables, err := databaseModel()
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(db.socket)
	if err != nil {
		return nil, err
	}
	endpoint := url.URL{Scheme: "unix", Path: path}
	// Its failures come back as errors or end the session, and its chatter is of no use.
	return client.NewOVSDBClient(tables, client.WithEndpoint(endpoint.String()), client.WithLogger(new(logr.Discard())))
}

// rootCause strips libovsdb's layers, each of which repeats the address.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (db *DB) waitForEnd(ctx context.Context, s *session) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	check := time.NewTicker(livenessCheck)
	defer check.Stop()
	// One echo is under way at a time, and ends with the session at the latest.
	answered, unanswered := make(chan error, 1), 0
	for s.client.CurrentEndpoint() != "" {
		select {
		case <-check.C:
			if unanswered == 0 {
				go func() { answered <- s.client.Echo(ctx) }()
			}
			unanswered++
			db.setSilent(unanswered > silentChecks)
		case <-answered:
			unanswered = 0
			db.setSilent(false)
		case <-s.client.DisconnectNotify():
			return
		case <-ctx.Done():
			return
		}
	}
}

func (db *DB) attach(s *session) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.session, db.down = s, nil
	db.reload()
	db.announce()
}

func (db *DB) detach(cause error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.session != nil || db.down.Error() != cause.Error() {
		db.session, db.down = nil, cause
		db.announce()
	}
}

// rowChanged takes an event only as a hint, and reads the row from the cache,
// so that a late event cannot take the mirror backwards.
func (db *DB) rowChanged(s *session, table string, row model.Model) {
	db.mu.Lock()
	defer db.mu.Unlock()
	s.events++
	if db.session != s {
		return
	}
	if s.events%eventsPerReload == 0 {
		db.reload()
	} else {
		db.refresh(table, uuidOf(row))
	}
	db.announce()
}

func uuidOf(row model.Model) string {
	switch row := row.(type) {
	case *hostRow:
		return row.UUID
	case *bridgeRow:
		return row.UUID
	case *portRow:
		return row.UUID
	case *interfaceRow:
		return row.UUID
	}
	return ""
}

// refresh copies one row from the session's cache. The caller holds mu.
func (db *DB) refresh(table, uuid string) {
	row := db.session.cache.Table(table).Row(uuid)
	switch table {
	case hostTable:
		host, _ := row.(*hostRow)
		db.mirror.setHost(uuid, host)
	case bridgeTable:
		bridge, _ := row.(*bridgeRow)
		db.mirror.setBridge(uuid, bridge)
	case portTable:
		port, _ := row.(*portRow)
		db.mirror.setPort(uuid, port)
	case interfaceTable:
		iface, _ := row.(*interfaceRow)
		db.mirror.setInterface(uuid, iface)
	}
}

// reload refreshes every row of the mirror and of the cache. The caller holds mu.
func (db *DB) reload() {
	if host := db.mirror.host; host != nil {
		db.refresh(hostTable, host.UUID)
	}
	refreshAll(db, bridgeTable, db.mirror.bridges)
	refreshAll(db, portTable, db.mirror.ports)
	refreshAll(db, interfaceTable, db.mirror.interfaces)
	for _, table := range []string{hostTable, bridgeTable, portTable, interfaceTable} {
		refreshAll(db, table, db.session.cache.Table(table).RowsShallow())
	}
}

func refreshAll[R any](db *DB, table string, rows map[string]R) {
	for uuid := range rows {
		db.refresh(table, uuid)
	}
}
