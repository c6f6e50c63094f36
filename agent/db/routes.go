package db

import (
	"context"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"net/http"
	"time"

	"kiln/agent/admission"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/agent/restored"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/stockfile"
)

// The role's routes on the agent's socket.
const (
	ClusterRoute   = "/v1/cluster"
	DatabasesRoute = "/v1/databases"
	// StaleParameter asks for a backup even of a member that is cut off.
	StaleParameter = "stale"
	// OlderParameter says that what replaces a database is its own past.
	OlderParameter = "older"
)

const orderPatience = 30 * time.Second

// Route adds the role's routes.
func (d *DB) Route(mux *http.ServeMux) {
	answer := func(pattern string, handle func(ctx context.Context, target string) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), orderPatience)
			defer cancel()
			if value, err := handle(ctx, r.URL.Query().Get("target")); err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
			} else {
				_ = json.NewEncoder(w).Encode(value)
			}
		})
	}
	answer("GET "+ClusterRoute, func(ctx context.Context, _ string) (any, error) { return d.Member.Survey(ctx), nil })
	answer("POST "+ClusterRoute+"/join", func(ctx context.Context, address string) (any, error) { return d.Member.Join(ctx, address) })
	answer("POST "+ClusterRoute+"/remove", func(ctx context.Context, name string) (any, error) { return name, d.Member.Remove(ctx, name) })
	answer("POST "+ClusterRoute+"/transfer", func(ctx context.Context, name string) (any, error) {
		return name, d.Member.Transfer(ctx, name)
	})
	answer("POST "+ClusterRoute+"/compact", func(ctx context.Context, _ string) (any, error) { return "", d.Member.Compact(ctx) })
	answer("GET "+DatabasesRoute, func(context.Context, string) (any, error) {
		rows := map[string]int{}
		for _, db := range d.Store.Databases() {
			rows[db.Name()] = RowsIn(db.Latest().Data)
		}
		return rows, d.unlessReady()
	})
	// History grows up to its bound, and would hide a leak in a profile of the heap.
	mux.HandleFunc("DELETE /debug/history", func(http.ResponseWriter, *http.Request) {
		for _, db := range d.Store.Databases() {
			db.Forget()
		}
	})
	mux.HandleFunc("GET "+DatabasesRoute+"/{name}", d.serveBackup)
	mux.HandleFunc("POST "+DatabasesRoute, d.serveRestore)
}

// RowsIn counts the rows of all tables.
func RowsIn(data *ovsdb.Snapshot) (rows int) {
	for _, t := range data.Schema().Tables {
		rows += data.Len(t.Name)
	}
	return rows
}

func (d *DB) unlessReady() error {
	select {
	case <-d.Store.Ready():
		return nil
	default:
		return errors.New("this member has not caught up with its cluster: " + d.Store.Cluster().Reason)
	}
}

func (d *DB) serveBackup(w http.ResponseWriter, r *http.Request) {
	db := d.Store.Database(r.PathValue("name"))
	if err := d.unlessReady(); err != nil || db == nil {
		http.Error(w, errors.Join(errors.New("the database cannot be read"), err).Error(), http.StatusConflict)
		return
	}
	err := d.catchUp(r.Context(), db.Name())
	if err != nil && !r.URL.Query().Has(StaleParameter) {
		const advice = "this member may lack acknowledged writes (%v): back up on another, or take what it has with --allow-stale"
		http.Error(w, fmt.Sprintf(advice, err), http.StatusConflict)
		return
	}
	if err := stockfile.Write(w, db.Latest().Data); err != nil {
		d.config.Log.Warn("a backup was cut short", "database", db.Name(), "cause", err)
	}
}

// catchUp returns once this member has every write that was acknowledged before the call.
func (d *DB) catchUp(ctx context.Context, database string) error {
	if cluster := d.Store.Cluster(); !cluster.Connected {
		return errors.New(cluster.Reason)
	}
	ctx, cancel := context.WithTimeout(ctx, orderPatience)
	defer cancel()
	conn := d.Store.Open(ovsdb.Subscription{Database: database})
	defer conn.Close()
	return conn.Transact(ctx)
}

func (d *DB) serveRestore(w http.ResponseWriter, r *http.Request) {
	file, err := stockfile.Read(r.Body)
	if err == nil && !d.Store.Cluster().Connected {
		err = errors.New(d.Store.Cluster().Reason)
	}
	if err == nil && r.URL.Query().Has(OlderParameter) {
		file.Data, err = d.besideToday(r.Context(), file.Data)
	}
	if err == nil {
		d.config.Log.Info("replacing the content of a database", "database", file.Data.Schema().Name, "rows", RowsIn(file.Data))
		err = d.Store.Replace(r.Context(), file.Data)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

// besideToday changes a backup so that it never undoes what today's manifests, objects or Northbound say.
func (d *DB) besideToday(ctx context.Context, backup *ovsdb.Snapshot) (*ovsdb.Snapshot, error) {
	name := backup.Schema().Name
	db := d.Store.Database(name)
	if db == nil {
		return nil, errors.New("there is no database " + name)
	}
	if err := d.catchUp(ctx, name); err != nil {
		return nil, err
	}
	// As read from a file, it has no counts of references, which a transaction needs.
	backup, err := ovsdb.Convert(backup, backup.Schema())
	if err != nil {
		return nil, err
	}
	live := db.Latest().Data
	ops := restored.Mark(live, backup, d.Store.Database(sb.Name).Latest().Data)
	if name == kilndb.Name {
		// An older backup lacks the tables that say who belongs to the cluster.
		if ovsdb.CompareVersions(backup.Schema().Version, live.Schema().Version) < 0 {
			backup, err = ovsdb.Convert(backup, live.Schema())
		}
		if err != nil {
			return nil, err
		}
		ops = append(embedded.KeepManifests(live, backup), admission.Restoration(live, backup)...)
	}
	ops = append(ops, admission.WithoutRemoved(d.Store.Database(kilndb.Name).Latest().Data, backup)...)
	outcome := ovsdb.Execute(backup, ops, ovsdb.Env{NoResults: true})
	if outcome.Err != nil {
		return nil, outcome.Err
	}
	keep := restored.KeepEncryption
	if name == kilndb.Name {
		keep = embedded.KeepEncryption
	}
	outcome = ovsdb.Execute(outcome.Data, keep(live, outcome.Data), ovsdb.Env{NoResults: true})
	if outcome.Err != nil {
		return nil, outcome.Err
	}
	return outcome.Data, nil
}
