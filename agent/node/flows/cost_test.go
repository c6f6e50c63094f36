package flows

import (
	"context"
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
		_ = northd.Run(ctx, northd.Config{Log: log, Health: health.NewRole("northd", log), NB: open, SB: open,
			Control: northd.NewControl()})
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

func clusterWith(t *testing.T, w *workload.Workload) *cluster {
	c := newCluster(t)
	for _, ops := range w.North {
		c.commit(c.north, ops...)
	}
	c.commit(c.south, w.South[0]...)
	for _, port := range w.LocalPorts {
		c.plug(port, vswitch.Interface{ExternalIDs: map[string]string{PortNameKey: port}})
	}
	c.converge()
	c.converge()
	return c
}

// A cost leaves out the lists that are written whole by their nature: a flood's ports and tunnels, a monitor's conditions,
// and the local part of a group.
type cost struct{ Steps, Flows uint64 }

func costsAt(t *testing.T, w *workload.Workload) (costs map[string]cost, lists map[string]uint64) {
	c := clusterWith(t, w)
	costs, lists = map[string]cost{}, map[string]uint64{}
	for _, change := range w.Changes {
		step, steps, merged, flows := change.Make(0), c.Engine.Steps(), c.Engine.Merged(), c.changes
		if step.Plug != "" {
			c.plug(step.Plug, vswitch.Interface{ExternalIDs: map[string]string{PortNameKey: step.Plug}})
		}
		c.commit(c.north, step.North...)
		c.commit(c.south, step.South...)
		c.converge()
		if c.changes == flows && step.South == nil {
			t.Errorf("%s: no flow changed", change.Name)
		}
		lists[change.Name] = c.Engine.Merged() - merged
		costs[change.Name] = cost{Steps: c.Engine.Steps() - steps - lists[change.Name], Flows: uint64(c.changes - flows)}
	}
	return costs, lists
}

func TestAChangeCostsTheSameInAClusterOfAnySize(t *testing.T) {
	for name, shape := range workload.Shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			small, shortLists := costsAt(t, shape(22))
			large, longLists := costsAt(t, shape(44))
			if diff := cmp.Diff(small, large); diff != "" {
				t.Errorf("(-small +larger):\n%s", diff)
			}
			for change, short := range shortLists {
				if long := longLists[change]; long > 2*short {
					t.Errorf("%s: lists take %d steps, and %d at twice the size", change, short, long)
				}
			}
		})
	}
}

// The set has 5,000 members, and each ACL has its own port besides 80.
func TestAnACLOverALargeSetTakesAFewFlowsOfItsOwn(t *testing.T) {
	const members, fewer, more = 5000, 50, 500
	flowsOf := func(acls int) (count, actionBytes int) {
		c := clusterWith(t, workload.SecurityGroups(members, acls))
		for key, flow := range c.flows {
			if key.Priority == 1000+1001 {
				count++
				actionBytes += len(flow.Actions)
			}
		}
		return count, actionBytes
	}
	for _, acls := range []int{fewer, more} {
		count, actionBytes := flowsOf(acls)
		if count < members || count > members+3*acls || actionBytes > 32*count {
			t.Errorf("%d ACLs take %d flows, with %d bytes of actions", acls, count, actionBytes)
		}
	}
}

func TestAHostWithoutAPortOfAGroupDoesNoWorkForItsACLs(t *testing.T) {
	stepsOf := func(acls int) uint64 {
		w := workload.SecurityGroups(5000, acls)
		// The first group has the two that stay.
		w.LocalPorts = w.LocalPorts[:2]
		c := clusterWith(t, w)
		before := c.Engine.Steps()
		c.commit(c.north, w.Changes[0].Make(0).North...)
		c.commit(c.north, ovsdb.DeleteWhere("Port_Group", nb.PortGroupTable.Name.Equals("sg1")))
		c.converge()
		return c.Engine.Steps() - before
	}
	if few, many := stepsOf(20), stepsOf(500); few != many {
		t.Errorf("the changes take %d steps beside 10 ACLs of other hosts, and %d beside 490", few, many)
	}
}
