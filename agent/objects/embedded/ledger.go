package embedded

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// A ledger knows at which objects a host's source and the store may differ, so
// that declaring costs as much as has changed on either side.
type ledger struct {
	source *objects.Source
	data   *ovsdb.Snapshot
	// rows has the declarations of all hosts.
	rows map[objects.Key][]ovsdb.UUID
	// doubtful holds the objects that may need a write, unless all do.
	doubtful  map[objects.Key]bool
	doubtsAll bool
}

func (l *ledger) follow(source *objects.Source, data *ovsdb.Snapshot) {
	if l.rows == nil {
		l.rows, l.doubtful = map[objects.Key][]ovsdb.UUID{}, map[objects.Key]bool{}
	}
	l.followRows(data)
	l.followSource(source)
	l.doubtsAll = l.doubtsAll || isRestored(data)
}

func (l *ledger) followRows(data *ovsdb.Snapshot) {
	keyIn := func(row *ovsdb.Row) objects.Key {
		d := kilndb.Declaration{Row: row}
		return objects.Kind(d.Kind()).At(d.Name())
	}
	for c := range ovsdb.Changes(l.data, data, "Declaration") {
		if c.Old != nil {
			key := keyIn(c.Old)
			l.doubtful[key] = true
			l.rows[key] = slices.DeleteFunc(l.rows[key], func(id ovsdb.UUID) bool { return id == c.UUID() })
			if len(l.rows[key]) == 0 {
				delete(l.rows, key)
			}
		}
		if c.New != nil {
			key := keyIn(c.New)
			l.doubtful[key] = true
			l.rows[key] = append(l.rows[key], c.UUID())
		}
	}
	for c := range ovsdb.Changes(l.data, data, "Object") {
		before, after := kilndb.Object{Row: c.Old}, kilndb.Object{Row: c.New}
		key := keyOf(kilndb.Object{Row: cmp.Or(c.New, c.Old)})
		if l.rows[key] != nil && (c.Old == nil || c.New == nil || before.Origin() != after.Origin() ||
			before.Deleted() != after.Deleted() || !contentIn(c.Old).equal(contentIn(c.New))) {
			l.doubtful[key] = true
		}
	}
	l.data = data
}

// isPlain reports whether each object's fate follows from its own declarations. Otherwise it depends on its file too.
func isPlain(source *objects.Source) bool {
	return source != nil && !source.Unreadable && len(source.Invalid)+len(source.BrokenFiles)+len(source.Blank) == 0
}

func (l *ledger) followSource(source *objects.Source) {
	before := l.source
	l.source = source
	if source == before {
		return
	}
	if !isPlain(before) || !isPlain(source) || before.Host != source.Host {
		l.doubtsAll = true
		return
	}
	gone, come := before.Manifests, source.Manifests
	for len(gone) > 0 && len(come) > 0 && gone[0] == come[0] {
		gone, come = gone[1:], come[1:]
	}
	for len(gone) > 0 && len(come) > 0 && gone[len(gone)-1] == come[len(come)-1] {
		gone, come = gone[:len(gone)-1], come[:len(come)-1]
	}
	for _, d := range slices.Concat(gone, come) {
		l.doubtful[d.Object.Key()] = true
	}
	for _, object := range slices.Concat(before.BuiltIn, source.BuiltIn) {
		l.doubtful[object.Key()] = true
	}
}

func (l *ledger) isSettled() bool { return !l.doubtsAll && len(l.doubtful) == 0 }

func (l *ledger) settle() { l.doubtful, l.doubtsAll = map[objects.Key]bool{}, false }

// inDoubt returns the part of the source, and the declared objects, that need a look.
func (l *ledger) inDoubt() (*objects.Source, iter.Seq[objects.Key]) {
	if l.doubtsAll || !isPlain(l.source) {
		return l.source, maps.Keys(l.rows)
	}
	part := &objects.Source{Host: l.source.Host}
	for _, d := range l.source.Manifests {
		if l.doubtful[d.Object.Key()] {
			part.Manifests = append(part.Manifests, d)
		}
	}
	for _, object := range l.source.BuiltIn {
		if l.doubtful[object.Key()] {
			part.BuiltIn = append(part.BuiltIn, object)
		}
	}
	return part, maps.Keys(l.doubtful)
}
