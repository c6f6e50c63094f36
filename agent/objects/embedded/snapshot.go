package embedded

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

func rowID(key objects.Key) ovsdb.UUID {
	return ovsdb.DeriveUUID(fmt.Appendf(nil, "%s/%s/%s", key.Kind, key.Namespace, key.Name))
}

func keyOf(row kilndb.Object) objects.Key {
	return objects.Key{Kind: objects.Kind(row.Kind()), Namespace: row.Namespace(), Name: row.Name()}
}

// IsWellPlaced reports whether a row has the UUID of its key, and so is the only one with it.
func IsWellPlaced(row kilndb.Object) bool { return row.UUID() == rowID(keyOf(row)) }

// IsZone reports whether a manager has made a Node a zone.
func IsZone(data *ovsdb.Snapshot, node string) bool {
	n := objects.View{Objects: snapshot{data: data}}.Node(node)
	return n != nil && n.Status.Zone.ID != 0
}

// content is the part of an object that its author gives. Objects and
// declarations hold it in columns of the same names.
type content struct {
	labels, annotations map[string]string
	spec                string
}

// body is the members of an object that are stored as JSON.
type body struct {
	Spec   jsontext.Value `json:"spec,omitzero"`
	Status jsontext.Value `json:"status,omitzero"`
}

func contentOf(object objects.Object) (content, error) {
	var parts body
	text, err := object.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &parts)
	}
	if err != nil {
		return content{}, fmt.Errorf("%v %w: %w", object.Key(), objects.ErrInvalid, err)
	}
	return content{object.Metadata().Labels, object.Metadata().Annotations, string(parts.Spec)}.withoutNotes(), nil
}

func contentIn(row *ovsdb.Row) content {
	return content{objectTable.Labels.Of(row).Clone(), objectTable.Annotations.Of(row).Clone(), objectTable.Spec.Of(row)}
}

func (c content) fields() []ovsdb.Field {
	return []ovsdb.Field{objectTable.Labels.Is(c.labels), objectTable.Annotations.Is(c.annotations), objectTable.Spec.Is(c.spec)}
}

func (c content) equal(other content) bool {
	return c.spec == other.spec && maps.Equal(c.labels, other.labels) && maps.Equal(c.annotations, other.annotations)
}

func decode(row kilndb.Object) (objects.Object, error) {
	kind := objects.Kind(row.Kind())
	if kind.Resource().Kind == "" {
		return nil, fmt.Errorf("this kiln does not know the kind %q", kind)
	}
	object := kind.Decode(row.Spec(), row.Status(), kind.Strictness())
	meta := object.Metadata()
	*meta = objects.Meta{
		Name: row.Name(), Namespace: row.Namespace(), Labels: row.Labels().Clone(), Annotations: row.Annotations().Clone(),
		UID: objects.UID(row.UID()), Generation: row.Generation(), Created: time.UnixMilli(row.Created()).UTC(),
		Held: row.Held(), Origin: objects.Origin(row.Origin()), Disagreement: row.Disagreement(), Flaws: meta.Flaws,
	}
	takeNotes(meta)
	if row.Deleted() != 0 {
		meta.Deleted = time.UnixMilli(row.Deleted()).UTC()
	}
	return object, nil
}

type snapshot struct {
	data *ovsdb.Snapshot
	gaps map[objects.Kind]objects.Gap
}

func (s snapshot) Gaps() map[objects.Kind]objects.Gap { return s.gaps }

func (s snapshot) Get(key objects.Key) objects.Object {
	object, _ := decode(kilndb.Object{Row: s.data.Row("Object", rowID(key))})
	return object
}

func (s snapshot) List(kind objects.Kind) (list []objects.Object) {
	for row := range objectTable.All(s.data) {
		if objects.Kind(row.Kind()) != kind {
			continue
		}
		if object, err := decode(row); err == nil {
			list = append(list, object)
		}
	}
	slices.SortFunc(list, func(a, b objects.Object) int { return a.Key().Compare(b.Key()) })
	return list
}

func (s snapshot) Changes(since objects.Snapshot, kinds ...objects.Kind) iter.Seq[objects.Change] {
	earlier, _ := since.(snapshot)
	return func(yield func(objects.Change) bool) {
		for c := range ovsdb.Changes(earlier.data, s.data, "Object") {
			change := objects.Change{Key: keyOf(kilndb.Object{Row: cmp.Or(c.New, c.Old)})}
			if len(kinds) > 0 && !slices.Contains(kinds, change.Key.Kind) {
				continue
			}
			if c.New != nil {
				change.Object, change.Err = decode(kilndb.Object{Row: c.New})
			}
			if !yield(change) {
				return
			}
		}
	}
}
