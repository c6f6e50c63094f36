package db

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// hostOf returns the host whose object it is, or nothing.
func hostOf(row *ovsdb.Row) string {
	object := kilndb.Object{Row: row}
	var spec objects.PodSpec
	switch kind := objects.Kind(object.Kind()); {
	case kind == objects.KindNode && object.Namespace() == "":
		return object.Name()
	case kind == objects.KindPod && json.Unmarshal([]byte(object.Spec()), &spec) == nil:
		return spec.NodeName
	}
	return ""
}

// objectsAllow leaves a chassis its own Node and Pods, but not the results that
// the controller writes on them: with those it could claim another's address.
// A zone writes those of its Pods itself, and other zones believe only addresses of its blocks.
func (j *judge) objectsAllow(change ovsdb.RowChange) bool {
	if change.Old == nil {
		return hostOf(change.New) == j.chassis && isFresh(kilndb.Object{Row: change.New})
	}
	object := kilndb.Object{Row: change.Old}
	isPod := objects.Kind(object.Kind()) == objects.KindPod
	switch {
	case hostOf(change.Old) != j.chassis:
		return false
	case change.New == nil:
		return objects.Origin(object.Origin()) == objects.OriginAPI && !object.Held()
	case isPod && embedded.IsZone(j.base, j.chassis):
		return changesOnly(change, "labels", "deleted", "annotations", "status")
	}
	allowed := []string{"labels", "deleted"}
	for _, key := range objects.HostAnnotations {
		allowed = append(allowed, "annotations:"+key)
	}
	return changesOnly(change, allowed...)
}

// isFresh reports whether a new Pod or Node is valid, and holds nothing that only the controller may say.
func isFresh(row kilndb.Object) bool {
	isHost := isNode(row.Row)
	for key := range row.Annotations().All() {
		if strings.HasSuffix(key, "/allocated") || isHost && !slices.Contains(objects.HostAnnotations, key) {
			return false
		}
	}
	meta := objects.Meta{Name: row.Name(), Namespace: row.Namespace()}
	var object objects.Object = &objects.Pod{Meta: meta}
	if isHost {
		object = &objects.Node{Meta: meta}
	}
	isPlain := row.Status() == "" && row.Disagreement() == "" && !row.Held() && objects.Origin(row.Origin()) == objects.OriginAPI
	return isPlain && embedded.IsWellPlaced(row) && len(object.Validate()) == 0
}

// An objectCheck keeps a host from passing itself off as another.
type objectCheck struct {
	chassis string
	data    *ovsdb.Snapshot
}

// objection returns why a change is refused, or nothing.
func (c objectCheck) objection(change ovsdb.RowChange) string {
	before := kilndb.Object{Row: change.Old}.Annotations()
	after := kilndb.Object{Row: change.New}.Annotations()
	name := after.Get(objects.AnnotationChassis)
	encapIP := after.Get(objects.AnnotationEncapIP)
	takesName := name != "" && name != c.chassis && name != before.Get(objects.AnnotationChassis)
	takesIP := encapIP != "" && encapIP != before.Get(objects.AnnotationEncapIP)
	if !isNode(change.New) || !takesName && !takesIP {
		return ""
	}
	for other := range kilndb.ObjectTable.All(c.data) {
		switch {
		case other.Row == change.New || !isNode(other.Row):
		case takesName && (name == other.Name() || name == other.Annotations().Get(objects.AnnotationChassis)):
			return fmt.Sprintf("the chassis %q is that of the Node %q", name, other.Name())
		case takesIP && isSameIP(encapIP, other.Annotations().Get(objects.AnnotationEncapIP)):
			return fmt.Sprintf("the tunnel address %s is that of the Node %q", encapIP, other.Name())
		}
	}
	return ""
}

func isNode(row *ovsdb.Row) bool {
	return objects.Kind(kilndb.Object{Row: row}.Kind()) == objects.KindNode
}

func isSameIP(a, b string) bool {
	first, firstErr := netip.ParseAddr(a)
	second, secondErr := netip.ParseAddr(b)
	return firstErr == nil && secondErr == nil && first.Unmap().WithZone("") == second.Unmap().WithZone("")
}
