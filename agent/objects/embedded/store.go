// Package embedded is the objects.Store that lives in kiln's own database.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

var objectTable = kilndb.ObjectTable

// Store implements objects.Store.
type Store struct {
	conn    ovsdb.Conn
	lock    string
	closed  chan struct{}
	relayer sync.WaitGroup
	objects.Notifier

	declaring sync.Mutex
	declared  ledger
}

// Open connects to the store, which the caller must close.
func Open(open ovsdb.Opener) *Store { return OpenLocked(open, "") }

// OpenLocked also asks for a lock, without which Patch then fails.
func OpenLocked(open ovsdb.Opener, lock string) *Store {
	return connect(open, ovsdb.Subscription{Tables: []string{"Object", "Declaration", "Sources"}, Lock: lock})
}

// OpenForZone leaves out what a zone does not read. It cannot declare.
func OpenForZone(open ovsdb.Opener) *Store {
	return connect(open, ovsdb.Subscription{Tables: []string{"Object", "Sources"}, Where: ovsdb.Where{"Object": {
		{Column: "kind", Function: ovsdb.NotEqual, Value: objectTable.Kind.Is(string(objects.KindIP)).Value},
		{Column: "labels", Function: ovsdb.Includes, Value: objectTable.Labels.Is(map[string]string{objects.EdgeLabel: "true"}).Value},
	}}})
}

func connect(open ovsdb.Opener, wanted ovsdb.Subscription) *Store {
	wake := make(chan struct{}, 1)
	s := &Store{closed: make(chan struct{}), lock: wanted.Lock}
	wanted.Database, wanted.Wake = kilndb.Name, wake
	s.conn = open(wanted)
	s.relayer.Go(func() {
		for {
			select {
			case <-wake:
			case <-s.closed:
				return
			}
			s.Wake()
		}
	})
	return s
}

// Close ends the connection.
func (s *Store) Close() {
	s.conn.Close()
	close(s.closed)
	s.relayer.Wait()
}

// View implements objects.Store.
func (s *Store) View() objects.View {
	from := s.conn.View()
	view := objects.View{Current: from.Current, Reason: from.Reason, Locked: from.Locked}
	if from.Data != nil {
		view.Objects = snapshot{data: from.Data}
		view.IsRestored = isRestored(from.Data)
	}
	return view
}

// ViewOf returns the objects in a snapshot of the database.
func ViewOf(data *ovsdb.Snapshot) objects.View {
	return objects.View{Current: true, Objects: snapshot{data: data}}
}

// HasRuntime implements objects.Store.
func (*Store) HasRuntime() bool { return false }

// Sync implements objects.Store. Any transaction but a select passes the leader.
func (s *Store) Sync(ctx context.Context) error {
	return s.conn.Transact(ctx, ovsdb.ExpectNone("Object", ovsdb.HasUUID(ovsdb.UUID{})))
}

func refusedAs(err error, name string) bool {
	refusal, ok := errors.AsType[*ovsdb.TxnError](err)
	return ok && refusal.Name == name
}

// Create implements objects.Store.
func (s *Store) Create(ctx context.Context, object objects.Object) (objects.UID, error) {
	key := object.Key()
	if faults := objects.Check(object); len(faults) > 0 {
		return "", fmt.Errorf("%v %w: %s", key, objects.ErrInvalid, objects.Summarize(faults))
	}
	c, err := contentOf(object)
	if err != nil {
		return "", err
	}
	uid, insert := insertion(key, objects.OriginAPI, c)
	if err = s.conn.Transact(ctx, insert); refusedAs(err, ovsdb.DuplicateUUID) {
		err = fmt.Errorf("%v %w", key, objects.ErrExists)
	}
	return uid, err
}

func insertion(key objects.Key, origin objects.Origin, c content, more ...ovsdb.Field) (objects.UID, ovsdb.Op) {
	uid, t := ovsdb.NewUUID().String(), objectTable
	return objects.UID(uid), ovsdb.Insert("Object", rowID(key), slices.Concat(c.fields(), more, []ovsdb.Field{
		t.Kind.Is(string(key.Kind)), t.Namespace.Is(key.Namespace), t.Name.Is(key.Name), t.UID.Is(uid),
		t.Origin.Is(string(origin)), t.Generation.Is(1), t.Created.Is(time.Now().UnixMilli()),
	})...)
}

// Delete implements objects.Store.
func (s *Store) Delete(ctx context.Context, key objects.Key, uid objects.UID) error {
	exists := []ovsdb.Condition{ovsdb.HasUUID(rowID(key))}
	if uid != "" {
		exists = append(exists, objectTable.UID.Equals(string(uid)))
	}
	err := s.conn.Transact(ctx, append([]ovsdb.Op{
		ovsdb.Expect("Object", exists...),
		ovsdb.Expect("Object", exists[0], objectTable.Origin.Equals(string(objects.OriginAPI))),
	}, deletion(key)...)...)
	if refusal, ok := errors.AsType[*ovsdb.TxnError](err); ok && refusal.Name == ovsdb.TimedOut {
		return fmt.Errorf("%v %w", key, []error{objects.ErrNotFound, objects.ErrDeclared}[refusal.Op])
	}
	return err
}

func deletion(key objects.Key) []ovsdb.Op {
	return []ovsdb.Op{
		ovsdb.Delete("Object", rowID(key)).If(objectTable.Held.Equals(false)),
		ovsdb.Update("Object", rowID(key), objectTable.Deleted.Is(time.Now().UnixMilli())).If(objectTable.Deleted.Equals(0)),
	}
}

// Patch implements objects.Store.
func (s *Store) Patch(ctx context.Context, patches ...objects.Patch) error {
	var ops []ovsdb.Op
	if s.lock != "" {
		ops = append(ops, ovsdb.Assert(s.lock))
	}
	for _, p := range patches {
		id := rowID(p.Key)
		sameObject := objectTable.UID.Equals(string(p.UID))
		if p.Remove {
			ops = append(ops, ovsdb.Delete("Object", id).If(sameObject))
			continue
		} else if p.Put != nil {
			c, err := contentOf(p.Put)
			if err != nil {
				return err
			}
			if _, insert := insertion(p.Key, objects.OriginAPI, c); p.UID == "" {
				ops = append(ops, insert)
			} else {
				ops = append(ops, ovsdb.Update("Object", id, c.fields()...).If(sameObject))
			}
			continue
		}
		var fields []ovsdb.Field
		if p.Labels != nil {
			fields = append(fields, objectTable.Labels.Is(p.Labels))
		}
		if p.Status != nil {
			text, err := json.Marshal(p.Status, json.Deterministic(true))
			if err != nil {
				return fmt.Errorf("the status of %v: %w", p.Key, err)
			}
			fields = append(fields, objectTable.Status.Is(string(text)))
		}
		if p.Hold != nil {
			fields = append(fields, objectTable.Held.Is(*p.Hold))
		}
		keys := ovsdb.SetColumn[string]("").Is(slices.Collect(maps.Keys(p.Annotations))...).Value
		set := maps.Clone(p.Annotations)
		maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
		isDeleted := ovsdb.Condition{Column: "deleted", Function: ovsdb.NotEqual, Value: objectTable.Deleted.Is(0).Value}
		ops = append(ops,
			ovsdb.Update("Object", id, fields...).If(sameObject),
			ovsdb.Mutate("Object", id, "annotations", keys, objectTable.Annotations.Is(set).Value).If(sameObject),
			ovsdb.Delete("Object", id).If(sameObject, isDeleted, objectTable.Held.Equals(false)))
	}
	return s.conn.Transact(ctx, ops...)
}
