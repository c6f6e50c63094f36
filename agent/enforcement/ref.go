package enforcement

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"kiln/agent/objects"
	"kiln/ovsdb"
)

// A Ref is what a fault is about: an object as "Kind/namespace/name", or a
// Northbound row as "#" and the start of its UUID, or as "=" and its name.
type Ref string

const (
	hintMark, nameMark = "#", "="
	// longestName is above that of any row that the controller makes.
	longestName = 600
)

func refOfObject(key objects.Key) Ref { return Ref(string(key.Kind) + "/" + key.Path()) }

// object returns the Pod for a Pod's further interface.
func (r Ref) object() (objects.Key, bool) {
	kind, path, _ := strings.Cut(string(r), "/")
	key := objects.Kind(kind).At(path)
	if key.Kind == objects.KindInterface {
		pod, _, _ := strings.Cut(key.Name, "/")
		key = objects.PodKey(key.Namespace, pod)
	}
	if key.Kind.Resource().Kind == "" {
		return objects.Key{}, false
	}
	return key, true
}

var (
	namedSubject = regexp.MustCompile(`^(\w+) ("(?:[^"\\]|\\.)*")`)
	hintedRow    = regexp.MustCompile(`Northbound row ([0-9a-f]{8})`)
	unnamedRow   = regexp.MustCompile(`^\w+ ([0-9a-f]{8})-[0-9a-f]{4}-`)
)

// refsIn reads a problem's subject, as objects.Key and rows.Feed write it.
func refsIn(subject string) (refs []Ref) {
	named := namedSubject.FindStringSubmatch(subject)
	if named != nil {
		name, _ := strconv.Unquote(named[2])
		ref := Ref(named[1] + "/" + name)
		_, isObject := ref.object()
		switch {
		case len(name) > longestName:
			return nil
		case isObject:
			return []Ref{ref}
		}
		// A gateway port's binding is named after the router's port.
		return []Ref{Ref(nameMark + strings.TrimPrefix(name, "cr-"))}
	}
	hints := hintedRow.FindAllStringSubmatch(subject, -1)
	if hints == nil {
		hints = unnamedRow.FindAllStringSubmatch(subject, 1)
	}
	for _, hint := range hints {
		refs = append(refs, Ref(hintMark+hint[1]))
	}
	return refs
}

var externalIDs = ovsdb.MapColumn[string, string]("external_ids")

// owners finds the objects that Northbound rows are for.
type owners struct {
	north *ovsdb.Snapshot
	// byRow is made when it is first needed, which on healthy hosts is never.
	byRow map[Ref]Ref
}

func (o *owners) index() {
	o.byRow = map[Ref]Ref{}
	if o.north == nil {
		return
	}
	for _, table := range o.north.Schema().Tables {
		for row := range o.north.Rows(table.Name) {
			ids := externalIDs.Of(row)
			owner := Ref(ids.Get(objects.OwnerKey))
			if owner == "" {
				continue
			}
			id := row.UUID()
			o.byRow[Ref(hintMark+hex.EncodeToString(id[:4]))] = owner
			for _, name := range []string{ovsdb.Column[string]("name").Of(row), ids.Get(objects.ContentKey)} {
				if name != "" {
					o.byRow[Ref(nameMark+name)] = owner
				}
			}
		}
	}
}

// trace puts objects in the place of their rows, and leaves out the rows of others.
func (o *owners) trace(found causes) causes {
	traced := causes{}
	for subject, cause := range found {
		key, isObject := subject.object()
		if !isObject {
			if o.byRow == nil {
				o.index()
			}
			key, isObject = o.byRow[subject].object()
		}
		if isObject {
			traced.add(refOfObject(key), cause)
		}
	}
	return traced
}
