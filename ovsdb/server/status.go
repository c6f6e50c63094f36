package server

import (
	"sync"

	"kiln/ovsdb"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/store"
)

const statusName = "_Server"

var statusSchema = sync.OnceValue(func() *ovsdb.Schema {
	return declare.MustSchema(`
database _Server 1.2.0
table Database root
	name      string
	model     enum(standalone|clustered|relay)
	connected boolean
	leader    boolean
	schema    optional string
	cid       optional uuid
	sid       optional uuid
	index     optional integer`)
})

// statusDatabase is _Server. It is brought up to date when it is read.
type statusDatabase struct {
	store *store.Store
	names []string

	mu     sync.Mutex
	data   *ovsdb.Snapshot
	states map[string]*databaseState
}

type databaseState struct {
	row     *ovsdb.Row
	cluster store.Cluster
	schema  *ovsdb.Schema
	index   uint64
}

func newStatusDatabase(s *store.Store, names []string) *statusDatabase {
	schema := statusSchema()
	edit := ovsdb.NewSnapshot(schema).Edit()
	edit.Put(statusRow(statusName, "standalone").With(
		ovsdb.Column[bool]("connected").Is(true),
		ovsdb.Column[bool]("leader").Is(true),
		ovsdb.Column[string]("schema").Is(string(schema.JSON()))))
	d := &statusDatabase{store: s, names: names, states: map[string]*databaseState{}}
	for _, name := range names {
		d.states[name] = &databaseState{row: statusRow(name, "clustered")}
		edit.Put(d.states[name].row)
	}
	d.data = edit.Done()
	return d
}

func statusRow(name, model string) *ovsdb.Row {
	return ovsdb.NewRow(statusSchema().Table("Database"), ovsdb.NewUUID(),
		ovsdb.Column[string]("name").Is(name), ovsdb.Column[string]("model").Is(model))
}

func (d *statusDatabase) Latest() store.Version {
	d.mu.Lock()
	defer d.mu.Unlock()
	cluster := d.store.Cluster()
	for name, state := range d.states {
		// Until it has first been connected, a database shows no schema or index.
		db := d.store.Database(name)
		if db == nil || state.schema == nil && !cluster.Connected {
			continue
		}
		if state.update(cluster, db.Latest()) {
			edit := d.data.Edit()
			edit.Put(state.row)
			d.data = edit.Done()
		}
	}
	return store.Version{Data: d.data}
}

func (s *databaseState) update(cluster store.Cluster, v store.Version) (changed bool) {
	if s.cluster == cluster && s.index == v.Index && s.schema == v.Data.Schema() {
		return false
	}
	if s.schema != v.Data.Schema() {
		s.row = s.row.With(ovsdb.Column[string]("schema").Is(string(v.Data.Schema().JSON())))
	}
	s.cluster, s.index, s.schema = cluster, v.Index, v.Data.Schema()
	s.row = s.row.With(
		ovsdb.Column[bool]("connected").Is(cluster.Connected),
		ovsdb.Column[bool]("leader").Is(cluster.Leader),
		ovsdb.Column[ovsdb.UUID]("cid").Is(cluster.ClusterID),
		ovsdb.Column[ovsdb.UUID]("sid").Is(cluster.ServerID),
		ovsdb.Column[int64]("index").Is(int64(v.Index)))
	return true
}

// Watch leaves out changes of index, which would wake every client on every commit.
func (d *statusDatabase) Watch(wake chan<- struct{}) (stop func()) { return d.store.Watch(wake) }

func (d *statusDatabase) At(ovsdb.UUID) *ovsdb.Snapshot { return nil }
