// Package db is the role that holds the databases: a store, its member of the
// Raft cluster, and the OVSDB listeners.
package db

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"kiln/agent/health"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/agent/wait"
	"kiln/config/textfile"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/quota"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/server"
	"kiln/ovsdb/store"
	"kiln/ovsdb/trust"
	"kiln/raft"
)

// startPatience is how long clients wait in the listeners' backlog for the
// member to catch up, before they are told that it has not.
const startPatience = 4 * time.Second

// Config is what the role needs.
type Config struct {
	Log     *slog.Logger
	Level   *slog.LevelVar
	Health  *health.Role
	Raft    raft.Config
	Version string
	RunDir  string
	// NBListen and SBListen are listeners besides the sockets in RunDir.
	NBListen, SBListen []string
	Insecure           bool
	// TLS is nil without certificates. Central is the names with full rights.
	TLS     *trust.Identity
	Central []string
	// Schemas are files of further schemas, or of ones that replace the built-in.
	Schemas []string
	// IsDisposable means that all data can be computed again, so what is damaged is set aside.
	IsDisposable bool
}

// DB is the role.
type DB struct {
	config Config
	Store  *store.Store
	Member *raft.Member
	// Reception, if it is set before Run, serves visits on the Southbound's TLS listeners.
	Reception trust.Reception
	budget    *server.Budget
	doors     []door
	servers   map[string]*server.Server
	// schemas are those that this program would serve.
	schemas  []*ovsdb.Schema
	controls []control
}

// Open opens the data directory and all listeners. The caller must then call Run.
func Open(config Config) (_ *DB, err error) {
	schemas, others, err := loadSchemas(config.Schemas)
	if err != nil {
		return nil, err
	}
	s, replica := store.New(schemas...)
	d := &DB{config: config, Store: s, budget: server.NewBudget(s.Memory), schemas: schemas, servers: map[string]*server.Server{}}
	s.Policy = newPolicy(s.Memory).judge
	config.Raft.Applying = config.Health
	config.Raft.Schemas = map[string]string{}
	for _, schema := range schemas {
		config.Raft.Schemas[schema.Name] = schema.Version
	}
	defer func() {
		for i := 0; err != nil && i < len(d.doors); i++ {
			d.doors[i].listener.Close()
		}
		for i := 0; err != nil && i < len(d.controls); i++ {
			d.controls[i].listener.Close()
		}
	}()
	// Every host connects to the Southbound, so that gets the largest share of the descriptors.
	south := server.Config{Databases: []string{sb.Name}, Unlisted: []string{kilndb.Name}, Remote: quota.Share(3)}
	err = errors.Join(
		d.listen("ovnnb_db.sock", config.NBListen, server.Config{Databases: []string{nb.Name}}),
		d.listen("ovnsb_db.sock", config.SBListen, south))
	if err == nil {
		err = errors.Join(d.listenForControl("ovnnb_db.ctl", nb.Name), d.listenForControl("ovnsb_db.ctl", sb.Name))
	}
	if err == nil && len(others) > 0 {
		err = d.listen("db.sock", nil, server.Config{Databases: others})
	}
	if err == nil {
		d.Member, err = raft.Open(config.Raft, replica)
	}
	if config.IsDisposable && errors.Is(err, raft.ErrUnreadable) {
		to, failure := raft.SetAside(config.Raft.Dir)
		config.Log.Warn("the databases are damaged, so they are set aside and built again", "cause", err, "to", to)
		if err = failure; err == nil {
			d.Member, err = raft.Open(config.Raft, replica)
		}
	}
	return d, err
}

// loadSchemas returns all schemas, and the names of those that are not built in.
func loadSchemas(files []string) (schemas []*ovsdb.Schema, others []string, err error) {
	schemas = []*ovsdb.Schema{nb.Schema(), sb.Schema(), kilndb.Schema()}
	taken := []string{kilndb.Name, "_Server"}
	for _, file := range files {
		text, err := textfile.Read(file)
		if err != nil {
			return nil, nil, fmt.Errorf("schema: %w", err)
		}
		schema, err := ovsdb.ParseSchema(text)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", file, err)
		}
		if slices.Contains(taken, schema.Name) {
			return nil, nil, fmt.Errorf("%s: there is a database %s already", file, schema.Name)
		}
		taken = append(taken, schema.Name)
		if at := slices.Index([]string{nb.Name, sb.Name}, schema.Name); at >= 0 {
			schemas[at] = schema
		} else {
			schemas = append(schemas, schema)
			others = append(others, schema.Name)
		}
	}
	return schemas, others, nil
}

func (d *DB) listen(socket string, more []string, offer server.Config) error {
	offer.Log, offer.Store, offer.Budget = d.config.Log, d.Store, d.budget
	s := server.New(offer)
	d.servers[offer.Databases[0]] = s
	for _, target := range append([]string{"punix:" + filepath.Join(d.config.RunDir, socket)}, more...) {
		door, err := d.openDoor(s, offer.Databases[0], listenerSpec{target: target})
		if err != nil {
			return err
		}
		d.doors = append(d.doors, door)
	}
	return nil
}

// Clients returns how many are connected for a database, from other processes.
func (d *DB) Clients(database string) (n int64, hasListener bool) {
	if s := d.servers[database]; s != nil {
		return s.Clients(), true
	}
	return 0, false
}

// Run runs the role until ctx ends, or the member cannot go on.
func (d *DB) Run(ctx context.Context) error {
	serving, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for _, door := range d.doors {
		workers.Go(func() {
			wait.For(serving, d.Store.Ready(), time.Now().Add(startPatience))
			door.server.Serve(serving, door.listener, door.gate)
		})
	}
	for _, c := range d.controls {
		workers.Go(func() { d.commandsFor(c.database).Serve(serving, c.listener) })
	}
	workers.Go(func() { d.followConnections(serving, nb.Name) })
	workers.Go(func() { d.followConnections(serving, sb.Name) })
	workers.Go(func() { d.upgradeSchemas(serving) })
	workers.Go(func() {
		wake := make(chan struct{}, 1)
		defer d.Store.Watch(wake)()
		for more := true; more; more = wait.For(serving, wake) {
			cluster := d.Store.Cluster()
			d.config.Health.Set("ClusterConnected", cluster.Connected, cluster.Reason)
		}
	})
	return d.Member.Run(ctx)
}
