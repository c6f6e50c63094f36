package judge

import (
	"strings"

	"kiln/agent/enforcement"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// RebuildStore gives each object a new UID and no status, as a new store would that is filled from the same files.
func (c *Cluster) RebuildStore() {
	c.t.Helper()
	t := kilndb.ObjectTable
	for change := range c.store.View().Objects.Changes(nil) {
		row := kilndb.Object{Row: c.raw.View().Data.Row("Object", rowOf(change.Key))}
		c.write(ovsdb.Delete("Object", row.UUID()))
		c.write(ovsdb.Insert("Object", row.UUID(),
			t.Kind.Is(row.Kind()), t.Namespace.Is(row.Namespace()), t.Name.Is(row.Name()), t.Origin.Is(row.Origin()),
			t.Labels.Is(row.Labels().Clone()), t.Annotations.Is(row.Annotations().Clone()), t.Spec.Is(row.Spec()),
			t.UID.Is(ovsdb.NewUUID().String()), t.Generation.Is(1), t.Created.Is(row.Created())))
	}
	c.Settle()
}

// ReportFaults tells the manager of the faults that the zones have now. It keeps the reports until it restarts.
func (c *Cluster) ReportFaults() {
	c.t.Helper()
	news := &enforcement.News{Standings: map[string]enforcement.Standing{}}
	for _, s := range c.sites[1:] {
		faults := map[objects.Key]string{}
		for change := range c.store.View().Objects.Changes(nil) {
			for problem := range s.problems {
				message, isOfObject := strings.CutPrefix(problem, change.Key.String()+": ")
				if isOfObject && (faults[change.Key] == "" || message < faults[change.Key]) {
					faults[change.Key] = message
				}
			}
		}
		news.Standings[s.scope.Zone] = enforcement.Standing{Faults: faults}
	}
	c.sites[0].controller.Hear(news)
	c.Settle()
}
