package flows

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/northd"
	of "kiln/datapath/openflow"
	"kiln/e2e/eventually"
	"kiln/e2e/workload"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/store/storetest"
	"kiln/ovsdb/vswitch"
)

// A cluster is the node's rules behind a real northd, with a switch that makes whatever ports they want.
type cluster struct {
	*bench
	t            *testing.T
	north, south ovsdb.Conn
	sequence     int64
}

func newCluster(t *testing.T) *cluster {
	open, log := storetest.New(t, nb.Schema(), sb.Schema()).Open, slog.New(slog.DiscardHandler)
	c := &cluster{
		bench: startRulesAs(workload.Local, derivetest.Problems{}), t: t, north: open(ovsdb.Subscription{Database: nb.Name}),
		south: open(ovsdb.Subscription{Database: sb.Name}),
	}
	c.TunnelField.Set(rows.Only{}, of.TunnelOption(0))
	c.commit(c.north, ovsdb.Insert("NB_Global", id("global")))
	ctx, stop := context.WithCancel(t.Context())
	var central sync.WaitGroup
	central.Go(func() {
		_ = northd.Run(ctx, northd.Config{Log: log, Health: health.NewRole("northd", log), NB: open, SB: open})
	})
	t.Cleanup(func() { stop(); central.Wait(); c.north.Close(); c.south.Close() })
	return c
}

func (c *cluster) commit(db ovsdb.Conn, ops ...ovsdb.Op) {
	if err := db.Transact(c.t.Context(), ops...); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) plug(name string, i vswitch.Interface) {
	if _, ok := c.Interfaces.Peek(name); !ok {
		c.sequence++
		i.Name, i.OFPort = name, uint32(c.sequence)
		c.Interfaces.Set(name, i)
	}
}

// converge takes as many rounds as any change needs, so that each has the same overhead.
func (c *cluster) converge() {
	for range 3 {
		c.sequence++
		c.commit(c.north, ovsdb.Update("NB_Global", id("global"), nb.NBGlobalTable.NBCfg.Is(c.sequence)))
		eventually.True(c.t, "northd has caught up", func() bool {
			return nb.NBGlobalTable.View(c.north.View().Data.Row("NB_Global", id("global"))).SBCfg() == c.sequence
		})
		settle(c.bench, c.south.View().Data)
		for _, sink := range []*rows.Sink{c.Registration, c.Status} {
			if err := sink.Flush(c.t.Context(), c.south); err != nil {
				c.t.Fatal(err)
			}
		}
	}
}

func costsAt(t *testing.T, w *workload.Workload) map[string]string {
	c, costs := newCluster(t), map[string]string{}
	for _, ops := range w.North {
		c.commit(c.north, ops...)
	}
	c.commit(c.south, w.South[0]...)
	for _, port := range w.LocalPorts {
		c.plug(port, vswitch.Interface{ExternalIDs: map[string]string{PortNameKey: port}})
	}
	c.converge()
	c.converge()
	for _, change := range w.Changes {
		step, runs, flows := change.Make(0), c.Engine.Runs(), c.changes
		if step.Plug != "" {
			c.plug(step.Plug, vswitch.Interface{ExternalIDs: map[string]string{PortNameKey: step.Plug}})
		}
		c.commit(c.north, step.North...)
		c.commit(c.south, step.South...)
		c.converge()
		if c.changes == flows && step.South == nil {
			t.Errorf("%s: no flow changed", change.Name)
		}
		costs[change.Name] = fmt.Sprint(c.Engine.Runs()-runs, " rules, ", c.changes-flows, " flows")
	}
	return costs
}

func TestAChangeCostsTheSameInAClusterOfAnySize(t *testing.T) {
	for name, shape := range workload.Shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if diff := cmp.Diff(costsAt(t, shape(22)), costsAt(t, shape(44))); diff != "" {
				t.Errorf("(-small +larger):\n%s", diff)
			}
		})
	}
}
