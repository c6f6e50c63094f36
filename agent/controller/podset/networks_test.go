package podset

import (
	"testing"

	"kiln/agent/objects"
)

// The names of stored rows follow from it, so it may never change.
func TestANarrowedSetKeepsItsID(t *testing.T) {
	whole := IDOf(objects.PodSet{})
	narrowed := Narrowed{Providers: []string{"blue.ns.ovn", "ovn"}}.ID()
	if (Narrowed{}).ID() != whole || narrowed != whole+" on blue.ns.ovn,ovn" {
		t.Errorf("got %s", narrowed)
	}
}
