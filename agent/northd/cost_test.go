package northd

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/e2e/workload"
	"kiln/ovsdb"
)

func costsAt(t *testing.T, w *workload.Workload) map[string]string {
	f, costs := newFixture(t), map[string]string{}
	f.apply(ovsdb.Insert("NB_Global", id("global")))
	for _, ops := range w.North {
		f.apply(ops...)
	}
	applySouth := func(ops []ovsdb.Op) {
		if err := f.south.Transact(t.Context(), ops...); err != nil {
			t.Fatal(err)
		}
	}
	applySouth(w.South[0])
	f.settle()
	written := func() uint64 { return f.northd.toSB.Written() + f.northd.toNB.Written() }
	for _, change := range w.Changes {
		step, steps, rows := change.Make(0), f.northd.engine.Steps(), written()
		f.apply(step.North...)
		applySouth(step.South)
		f.settle()
		if f.northd.engine.Steps() == steps {
			t.Errorf("%s: no rule ran", change.Name)
		}
		costs[change.Name] = fmt.Sprint(f.northd.engine.Steps()-steps, " steps, ", written()-rows, " rows")
	}
	if len(f.problems) > 0 {
		t.Errorf("problems:\n%v", f.problems)
	}
	return costs
}

func TestAChangeCostsTheSameInAClusterOfAnySize(t *testing.T) {
	for name, shape := range workload.Shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if diff := cmp.Diff(costsAt(t, shape(workload.Small)), costsAt(t, shape(2*workload.Small))); diff != "" {
				t.Errorf("(-small +larger):\n%s", diff)
			}
		})
	}
}
