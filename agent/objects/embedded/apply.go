package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// Apply creates an object, or replaces one that no manifest declares.
func (s *Store) Apply(ctx context.Context, object objects.Object) error {
	key, t := object.Key(), objectTable
	c, err := contentOf(object)
	if err != nil {
		return err
	}
	if _, err := s.Create(ctx, object); !errors.Is(err, objects.ErrExists) {
		return err
	}
	if err := s.Sync(ctx); err != nil {
		return err
	}
	row := kilndb.Object{Row: s.conn.View().Data.Row("Object", rowID(key))}
	if objects.Origin(row.Origin()) == objects.OriginManifest {
		return fmt.Errorf("%v %w by a manifest: change that instead", key, objects.ErrDeclared)
	}
	if wouldLift(key, row, c) {
		return fmt.Errorf("%v: %w", key, objects.ErrWouldLift)
	}
	fields := append(c.fields(), t.Origin.Is(string(objects.OriginAPI)), t.Deleted.Is(0), t.Disagreement.Is(""))
	if c.spec != row.Spec() {
		fields = append(fields, t.Generation.Is(row.Generation()+1))
	}
	unchanged := ovsdb.Expect("Object", ovsdb.HasUUID(rowID(key)), t.Origin.Equals(row.Origin()), t.Generation.Equals(row.Generation()))
	ops := []ovsdb.Op{unchanged, ovsdb.Update("Object", rowID(key), fields...)}
	if key.Kind.AsksForStaging(c.annotations) {
		// Enforcing it meanwhile would not have changed the generation.
		staged := t.Annotations.Is(map[string]string{objects.AnnotationMode: objects.ModeStaged})
		isStillStaged := ovsdb.Condition{Column: staged.Column, Function: ovsdb.Includes, Value: staged.Value}
		ops = slices.Insert(ops, 0, ovsdb.Expect("Object", ovsdb.HasUUID(rowID(key)), isStillStaged))
	}
	err = s.conn.Transact(ctx, ops...)
	if refusedAs(err, ovsdb.TimedOut) {
		return fmt.Errorf("%v was changed by another at the same time: try again", key)
	}
	return err
}

// wouldLift reports whether some content stages a policy that is in force. The row may be nil.
func wouldLift(key objects.Key, row kilndb.Object, next content) bool {
	return row.Row != nil && key.Kind.AsksForStaging(next.annotations) && !key.Kind.AsksForStaging(row.Annotations().Clone())
}

// DeleteNode removes a Node with its Pods, which only that host would have deleted.
func (s *Store) DeleteNode(ctx context.Context, name string) error {
	return s.conn.Transact(ctx, NodeDeletion(s.View(), name)...)
}

// NodeDeletion is the transaction of DeleteNode.
func NodeDeletion(view objects.View, names ...string) (ops []ovsdb.Op) {
	isDeleted := map[string]bool{}
	for _, name := range names {
		isDeleted[name] = true
		ops = append(ops, deletion(objects.KindNode.Named(name))...)
	}
	for _, pod := range objects.ListOf[*objects.Pod](view, objects.KindPod) {
		if isDeleted[pod.Spec.NodeName] {
			ops = append(ops, deletion(pod.Key())...)
		}
	}
	return ops
}
