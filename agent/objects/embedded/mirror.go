package embedded

import (
	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// A Mirror holds copies of objects that live elsewhere, in the store's form: so its
// snapshots are as cheap to take and to compare. It is not safe for concurrent use.
type Mirror struct{ data *ovsdb.Snapshot }

// NewMirror returns an empty one.
func NewMirror() *Mirror { return &Mirror{ovsdb.NewSnapshot(kilndb.Schema())} }

// A Copy is an object whose spec and status are JSON that need not be valid for its kind.
type Copy struct {
	Kind objects.Kind
	objects.Meta
	Spec, Status string
}

// Key returns the object's.
func (c Copy) Key() objects.Key {
	return objects.Key{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}
}

// Snapshot returns the objects as they are now.
func (m *Mirror) Snapshot() objects.Snapshot { return m.SnapshotWith(nil) }

// SnapshotWith is Snapshot for a mirror that lags in some kinds.
func (m *Mirror) SnapshotWith(gaps map[objects.Kind]objects.Gap) objects.Snapshot {
	return snapshot{data: m.data, gaps: gaps}
}

// Keys returns those of one kind.
func (m *Mirror) Keys(kind objects.Kind) (keys []objects.Key) {
	for row := range objectTable.All(m.data) {
		if objects.Kind(row.Kind()) == kind {
			keys = append(keys, keyOf(row))
		}
	}
	return keys
}

// Change removes some objects, and then puts others. It reports whether that made a difference.
func (m *Mirror) Change(remove []objects.Key, put ...Copy) (changed bool) {
	edit := m.data.Edit()
	table := m.data.Schema().Table("Object")
	t := objectTable
	for _, key := range remove {
		changed = changed || edit.Row(table, rowID(key)) != nil
		edit.Delete(table, rowID(key))
	}
	for _, c := range put {
		var deleted int64
		if c.Terminating() {
			deleted = c.Deleted.UnixMilli()
		}
		written := content{labels: c.Labels, annotations: c.Annotations, spec: c.Spec}.withoutNotes()
		if len(c.Flaws) > 0 {
			written = written.withFlaws(c.Flaws)
		}
		row := ovsdb.NewRow(table, rowID(c.Key()), append(written.fields(),
			t.Kind.Is(string(c.Kind)), t.Namespace.Is(c.Namespace), t.Name.Is(c.Name), t.UID.Is(string(c.UID)),
			t.Origin.Is(string(objects.OriginAPI)),
			t.Status.Is(c.Status), t.Generation.Is(c.Generation), t.Created.Is(c.Created.UnixMilli()), t.Deleted.Is(deleted),
			t.Held.Is(c.Held))...)
		if old := m.data.Row("Object", row.UUID()); old == nil || !old.SameValues(row) {
			edit.Put(row)
			changed = true
		}
	}
	if changed {
		m.data = edit.Done()
	}
	return changed
}

// Data returns the objects as a database.
func (m *Mirror) Data() *ovsdb.Snapshot { return m.data }
