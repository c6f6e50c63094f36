package db

import (
	"context"
	"fmt"
	"maps"
	"math"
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

// plansIn returns the listeners of a Connection table, each with its patience. A listener
// whose plan changes loses its clients, so a plan holds nothing that it does not use.
func (d *DB) plansIn(data *ovsdb.Snapshot) map[listenerSpec]time.Duration {
	var files trust.Files
	for ssl := range sb.SSLTable.All(data) { // the Northbound's tables are alike
		files = trust.Files{Cert: ssl.Certificate(), Key: ssl.PrivateKey(), CA: ssl.CACert()}
	}
	plans := map[listenerSpec]time.Duration{}
	for row := range sb.ConnectionTable.All(data) {
		plan := listenerSpec{target: row.Target(), readOnly: row.ReadOnly(), role: row.Role()}
		if endpoint, _ := jsonrpc.ParseEndpoint(plan.target); endpoint.TLS && d.config.TLS == nil {
			plan.files = files
		}
		plans[plan] = patienceOf(row)
	}
	return plans
}

// patienceOf counts as stock does: one interval until the probe, and one for the answer.
func patienceOf(row sb.Connection) time.Duration {
	switch milliseconds, isSet := row.InactivityProbe(); {
	case !isSet || milliseconds < 0:
		return server.DefaultPatience
	case milliseconds == 0 || milliseconds > math.MaxInt32:
		return math.MaxInt64
	default:
		return 2 * time.Duration(milliseconds) * time.Millisecond
	}
}

// A servedListener is a door whose clients are served until stop is called.
type servedListener struct {
	door
	stop func()
}

func (d door) serve(ctx context.Context) *servedListener {
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() { d.server.Serve(ctx, d.listener, d.gate) })
	return &servedListener{d, func() {
		cancel()
		serving.Wait()
	}}
}

// followConnections keeps a listener open for each row of a database's Connection table.
func (d *DB) followConnections(ctx context.Context, name string) {
	const retryPause = 2 * time.Second
	wake := make(chan struct{}, 1)
	db := d.Store.Database(name)
	standing := d.config.Health.NewStanding()
	defer db.Watch(wake)()
	open := map[listenerSpec]*servedListener{}
	closeUnless := func(plans map[listenerSpec]time.Duration) {
		maps.DeleteFunc(open, func(plan listenerSpec, door *servedListener) bool {
			_, isWanted := plans[plan]
			if !isWanted {
				door.stop()
			}
			return !isWanted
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
		plans := d.plansIn(data)
		closeUnless(plans)
		for plan, patience := range plans {
			if open[plan] == nil {
				door, err := d.openDoor(d.servers[name], name, plan)
				if err != nil {
					problems = append(problems, health.Problem{
						Subject: fmt.Sprintf("%s Connection %q", name, plan.target), Message: err.Error(),
					})
					retry = time.Now().Add(retryPause)
					continue
				}
				open[plan] = door.serve(ctx)
			}
			open[plan].patience.Store(int64(patience))
		}
		standing.Replace(problems...)
	}
}
