package embedded

import (
	"context"
	"maps"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// DataOf returns the database behind the objects of any store, or an empty one for nil.
func DataOf(all objects.Snapshot) *ovsdb.Snapshot {
	if s, ok := all.(snapshot); ok {
		return s.data
	}
	return ovsdb.NewSnapshot(kilndb.Schema())
}

// A Sketch is a private copy of some objects, in which a change can be tried. It is not safe for concurrent use.
type Sketch struct {
	*Store
	memory *ovsdb.Memory
	// followed is what the copy was last made from.
	followed *ovsdb.Snapshot
}

// NewSketch takes nil for no objects. It needs no closing.
func NewSketch(all objects.Snapshot) *Sketch {
	memory := &ovsdb.Memory{Data: DataOf(all)}
	return &Sketch{Store: &Store{conn: memory}, memory: memory, followed: memory.Data}
}

// Follow copies each object that has changed in the original.
func (s *Sketch) Follow(all objects.Snapshot) {
	data := DataOf(all)
	edit := s.memory.Data.Edit()
	for c := range ovsdb.Changes(s.followed, data, "Object") {
		if c.New == nil {
			edit.Delete(c.Old.Table(), c.Old.UUID())
		} else {
			edit.Put(c.New)
		}
	}
	s.memory.Data = edit.Done()
	s.followed = data
}

// Restore makes some objects as they are in the original, which may lack them.
func (s *Sketch) Restore(keys ...objects.Key) {
	edit := s.memory.Data.Edit()
	for _, key := range keys {
		original, own := s.followed.Row("Object", rowID(key)), s.memory.Data.Row("Object", rowID(key))
		if original != nil {
			edit.Put(original)
		} else if own != nil {
			edit.Delete(own.Table(), own.UUID())
		}
	}
	s.memory.Data = edit.Done()
}

// Override does what a host's declarations would, if no other host had any. It removes nothing.
func (s *Sketch) Override(ctx context.Context, source *objects.Source) error {
	rowOf := func(key objects.Key) kilndb.Object {
		return kilndb.Object{Row: s.memory.Data.Row("Object", rowID(key))}
	}
	// An invalid edit leaves what is there.
	before := map[objects.Key]declaration{}
	for _, d := range source.Invalid {
		if row := rowOf(d.Object.Key()); row.Row != nil {
			before[d.Object.Key()] = declaration{file: d.File, content: contentIn(row.Row)}
		}
	}
	now, _, err := declarationsOf(source, before)
	if err != nil {
		return err
	}
	var ops []ovsdb.Op
	for key, d := range now {
		row := rowOf(key)
		// The hosts and the controller keep their results in the annotations of these.
		if row.Row != nil && (key.Kind == objects.KindPod || key.Kind == objects.KindNode) {
			notes := maps.Collect(row.Annotations().All())
			maps.Copy(notes, d.annotations)
			d.annotations = notes
		}
		// A manifest's Node would be one without kiln.
		switch isHost := key.Kind == objects.KindNode && d.annotations[objects.AnnotationHybridMAC] == ""; {
		case isHost && row.Row != nil:
			ops = append(ops, ovsdb.Update("Object", row.UUID(), d.fields()...))
		case isHost:
			_, insert := insertion(key, objects.OriginAPI, d.content)
			ops = append(ops, insert)
		default:
			ops = append(ops, reconcile(key, row, []declaration{d})...)
		}
	}
	return s.memory.Transact(ctx, ops...)
}

// Remove deletes objects, whoever has declared them.
func (s *Sketch) Remove(ctx context.Context, keys ...objects.Key) error {
	var ops []ovsdb.Op
	for _, key := range keys {
		ops = append(ops, deletion(key)...)
	}
	return s.memory.Transact(ctx, ops...)
}
