package workload

import (
	"bytes"
	"slices"
	"testing"

	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const tiny Size = 5

func commit(t *testing.T, data *ovsdb.Snapshot, transactions ...[]ovsdb.Op) *ovsdb.Snapshot {
	t.Helper()
	for _, ops := range transactions {
		outcome := ovsdb.Execute(data, ops, ovsdb.Env{})
		if outcome.Err != nil {
			t.Fatal(outcome.Err)
		}
		data = outcome.Data
	}
	return data
}

func TestEveryShapeCommitsAndEveryChangeChangesIt(t *testing.T) {
	for name, shape := range Shapes {
		t.Run(name, func(t *testing.T) {
			w := shape(tiny)
			north := commit(t, ovsdb.NewSnapshot(nb.Schema()), w.North...)
			south := commit(t, ovsdb.NewSnapshot(sb.Schema()), w.South...)
			for _, port := range w.LocalPorts {
				if north.Find(switchPortTable, switchPorts.Name.Equals(port)) == nil || !w.Holders[port].IsZero() {
					t.Errorf("the local port %s is missing, or held by another chassis", port)
				}
			}
			for _, change := range w.Changes {
				step := change.Make(0)
				nextNorth := commit(t, north, step.North)
				nextSouth := commit(t, south, step.South)
				if nextNorth == north && nextSouth == south {
					t.Errorf("%q changes nothing", change.Name)
				}
				north = nextNorth
				south = nextSouth
			}
		})
	}
}

func TestEveryRunMakesTheSameOperations(t *testing.T) {
	for name, shape := range Shapes {
		first := ovsdb.AppendOps([]byte{'['}, nb.Schema(), slices.Concat(shape(tiny).North...))
		second := ovsdb.AppendOps([]byte{'['}, nb.Schema(), slices.Concat(shape(tiny).North...))
		if !bytes.Equal(first, second) {
			t.Errorf("two runs of %s differ", name)
		}
	}
}
