package embedded

import (
	"context"
	"errors"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// Forget drops the declarations of a host that has gone. An object that only its manifests had
// stays, as if it had been applied. It returns how many those are.
func (s *Store) Forget(ctx context.Context, host string) (orphans int, err error) {
	for {
		view := s.conn.View()
		if !view.Current {
			return 0, errors.New(view.Reason)
		}
		ops, orphans := forgetting(view.Data, host)
		if len(ops) == 0 {
			return 0, nil
		}
		err := s.conn.Transact(ctx, append(guard(view.Data), ops...)...)
		if !refusedAs(err, ovsdb.TimedOut) {
			return orphans, err
		}
	}
}

func forgetting(data *ovsdb.Snapshot, host string) (ops []ovsdb.Op, orphans int) {
	hadFile := map[objects.Key]bool{}
	others := map[objects.Key][]declaration{}
	for row := range kilndb.DeclarationTable.All(data) {
		key := objects.Kind(row.Kind()).At(row.Name())
		if row.Host() == host {
			hadFile[key] = row.File() != ""
			ops = append(ops, ovsdb.Delete("Declaration", row.UUID()))
		} else {
			others[key] = append(others[key], declaration{host: row.Host(), file: row.File(), content: contentIn(row.Row)})
		}
	}
	for key, wasFile := range hadFile {
		row := kilndb.Object{Row: data.Row("Object", rowID(key))}
		hasFile := slices.ContainsFunc(others[key], func(d declaration) bool { return d.file != "" })
		switch {
		case wasFile && !hasFile:
			orphans++
			ops = append(ops, ovsdb.Update("Object", rowID(key), objectTable.Origin.Is(string(objects.OriginAPI)),
				objectTable.Disagreement.Is("")))
		case len(others[key]) > 0:
			ops = append(ops, reconcile(key, row, others[key])...)
		}
	}
	return ops, orphans
}
