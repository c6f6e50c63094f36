package embedded

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// A declaration is what one host says of one object.
type declaration struct {
	host, file string
	content
}

func (d declaration) columns(key objects.Key) []ovsdb.Field {
	t := kilndb.DeclarationTable
	return append(d.fields(), t.Host.Is(d.host), t.Kind.Is(string(key.Kind)), t.Name.Is(key.Path()), t.File.Is(d.file))
}

// Declare implements objects.Store. It records the host's declarations, and in
// the same transaction brings the objects into line with those of all hosts.
func (s *Store) Declare(ctx context.Context, source *objects.Source) error {
	s.declaring.Lock()
	defer s.declaring.Unlock()
	for {
		view := s.conn.View()
		if !view.Current {
			return errors.New(view.Reason)
		}
		// Such a file removes nothing, so what only the backup has would come into force.
		if source.IsSettling && isRestored(view.Data) {
			return errors.New("the objects are a backup's, and a manifest has changed too lately to replace them yet")
		}
		s.declared.follow(source, view.Data)
		if s.declared.isSettled() {
			return nil
		}
		ops, settlement, err := s.declared.plan()
		if err != nil {
			return err
		} else if len(ops) == 0 && !isRestored(view.Data) {
			s.declared.settle()
			tell(source, settlement)
			return nil
		}
		// A guard fails only if another host has made progress.
		err = s.conn.Transact(ctx, append(guard(view.Data), ops...)...)
		if err == nil {
			tell(source, settlement)
		}
		if !refusedAs(err, ovsdb.TimedOut) {
			return err
		}
	}
}

func tell(source *objects.Source, settlement objects.Settlement) {
	if source.Tell != nil {
		source.Tell(settlement)
	}
}

func guard(data *ovsdb.Snapshot) []ovsdb.Op {
	t := kilndb.SourcesTable
	for row := range t.All(data) {
		return []ovsdb.Op{
			ovsdb.Expect(t.Name, t.Revision.Equals(row.Revision())), ovsdb.Update(t.Name, row.UUID(), t.Revision.Is(row.Revision()+1)),
		}
	}
	return []ovsdb.Op{ovsdb.ExpectNone(t.Name), ovsdb.Insert(t.Name, ovsdb.NewUUID())}
}

func (l *ledger) plan() (ops []ovsdb.Op, _ objects.Settlement, _ error) {
	data := l.data
	source, keys := l.inDoubt()
	all, before, rows := map[objects.Key][]declaration{}, map[objects.Key]declaration{}, map[objects.Key]ovsdb.UUID{}
	for key := range keys {
		for _, id := range l.rows[key] {
			row := kilndb.Declaration{Row: data.Row("Declaration", id)}
			d := declaration{row.Host(), row.File(), contentIn(row.Row)}
			if d.host == source.Host {
				before[key], rows[key] = d, id
			} else {
				all[key] = append(all[key], d)
			}
		}
	}
	now, kept, err := declarationsOf(source, before)
	settlement := objects.Settlement{Removed: map[objects.Key]string{}, Kept: kept}
	if err != nil {
		return nil, settlement, err
	}
	for key, old := range before {
		if old.file != "" && now[key].file == "" {
			settlement.Removed[key] = old.file
		}
		if _, ok := now[key]; !ok {
			ops = append(ops, ovsdb.Delete("Declaration", rows[key]))
			all[key] = slices.Clip(all[key])
		}
	}
	for key, d := range now {
		fields := d.columns(key)
		if old, ok := before[key]; !ok {
			ops = append(ops, ovsdb.Insert("Declaration", ovsdb.NewUUID(), fields...))
		} else if old.file != d.file || !old.equal(d.content) {
			ops = append(ops, ovsdb.Update("Declaration", rows[key], fields...))
		}
		all[key] = append(all[key], d)
	}
	for key, declarations := range all {
		ops = append(ops, reconcile(key, kilndb.Object{Row: data.Row("Object", rowID(key))}, declarations)...)
	}
	return ops, settlement, nil
}

// reconcile returns what makes an object, whose row may be nil, follow its declarations.
func reconcile(key objects.Key, row kilndb.Object, declarations []declaration) []ovsdb.Op {
	origin, exists := objects.OriginBuiltIn, row.Row != nil
	if slices.ContainsFunc(declarations, func(d declaration) bool { return d.file != "" }) {
		origin = objects.OriginManifest
		declarations = slices.DeleteFunc(declarations, func(d declaration) bool { return d.file == "" })
	}
	t := objectTable
	switch {
	case objects.Origin(row.Origin()) == objects.OriginAPI && origin == objects.OriginBuiltIn:
		return annotate(row, "")
	case len(declarations) == 0:
		return deletion(key)
	}
	slices.SortFunc(declarations, func(a, b declaration) int { return cmp.Compare(a.host, b.host) })
	chosen, refusal, isAgreed := choose(declarations)
	isValid := exists && !contentIn(row.Row).isInvalid()
	switch {
	case wouldLift(key, row, chosen):
		return annotate(row, declarations[0].file+": "+objects.ErrWouldLift.Error())
	case isValid && chosen.isInvalid() && objects.Origin(row.Origin()) != origin:
		return annotate(row, refusal)
	case isValid && (chosen.isInvalid() || !isAgreed && objects.Origin(row.Origin()) == origin):
		chosen = contentIn(row.Row)
	}
	if chosen.isInvalid() {
		refusal = "" // its flaws say it
	}
	chosen = chosen.withNote(refusalNote, refusal)
	disagreement := disagreementOf(declarations)
	if !exists {
		_, insert := insertion(key, origin, chosen, t.Disagreement.Is(disagreement))
		return []ovsdb.Op{insert}
	}
	fields := append(chosen.fields(), t.Origin.Is(string(origin)), t.Disagreement.Is(disagreement), t.Deleted.Is(0))
	if row.With(fields...).SameValues(row.Row) {
		return nil
	}
	if chosen.spec != row.Spec() {
		fields = append(fields, t.Generation.Is(row.Generation()+1))
	}
	return []ovsdb.Op{ovsdb.Update("Object", row.UUID(), fields...)}
}

// choose returns the first that is valid, or else the first, and the first refusal. All valid ones may agree.
func choose(declarations []declaration) (chosen content, refusal string, isAgreed bool) {
	chosen = declarations[0].withNote(refusalNote, "")
	isAgreed = true
	for _, d := range declarations {
		refusal = cmp.Or(refusal, d.annotations[refusalNote])
		switch bare := d.withNote(refusalNote, ""); {
		case d.isInvalid():
		case chosen.isInvalid():
			chosen = bare
		case !bare.equal(chosen):
			isAgreed = false
		}
	}
	return chosen, refusal, isAgreed
}

// disagreementOf names the hosts if they differ in anything, if only in a refusal. A
// release that knows no refusals does the same, so the two never undo each other's writes.
func disagreementOf(declarations []declaration) string {
	if !slices.ContainsFunc(declarations, func(d declaration) bool { return !d.equal(declarations[0].content) }) {
		return ""
	}
	var hosts []string
	for _, d := range declarations {
		hosts = append(hosts, d.host)
	}
	return strings.Join(hosts, ", ")
}

// annotate changes nothing of an object but its refusal.
func annotate(row kilndb.Object, refusal string) []ovsdb.Op {
	if row.Annotations().Get(refusalNote) == refusal {
		return nil
	}
	noted := contentIn(row.Row).withNote(refusalNote, refusal)
	return []ovsdb.Op{ovsdb.Update("Object", row.UUID(), objectTable.Annotations.Is(noted.annotations))}
}
