package agent

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/plan"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// NetworkRoute gives a plan.Cluster, with those of its parts that this process has.
const NetworkRoute = "/v1/network"

func (a *agent) serveNetwork(w http.ResponseWriter, _ *http.Request) {
	cluster, err := a.network()
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	out := bufio.NewWriter(w)
	_ = errors.Join(cluster.Write(out), out.Flush()) // the reader finds what is cut short
}

// network copies nothing.
func (a *agent) network() (c plan.Cluster, _ error) {
	c.Settings.Settings = a.controllerSettings()
	c.IsManager = a.Zone || a.Has(config.RoleManager)
	// A zone has only a part of the objects.
	if a.Zone && !a.decides() {
		return c, nil
	}
	if a.db != nil && !c.IsManager {
		c.North, c.South = a.latest(nb.Name), a.latest(sb.Name)
	}
	if a.store() == nil {
		return c, nil
	}
	view := a.store().View()
	if view.Objects == nil {
		return c, fmt.Errorf("the object store is out of reach: %s", view.Reason)
	}
	for _, kind := range slices.Sorted(maps.Keys(view.Objects.Gaps())) {
		if gap := view.Objects.Gaps()[kind]; gap.Extent != objects.Absent {
			c.Gaps = append(c.Gaps, fmt.Sprintf("the %s are not up to date: %s", kind.Resource().Plural, gap.Cause))
		}
	}
	c.Objects, c.HasRuntime = view.Objects, a.store().HasRuntime()
	return c, nil
}

func (a *agent) latest(name string) *ovsdb.Snapshot {
	if database := a.db.Store.Database(name); database != nil {
		return database.Latest().Data
	}
	return nil
}
