// Package northd translates the Northbound database into the Southbound, and
// reports status back: the job of ovn-northd.
//
// Each file declares the rules of one feature. Every Southbound table holds
// what ovn-northd would put there, except Logical_Flow and Logical_DP_Group,
// whose flows behave the same but are fewer.
package northd

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/restored"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// lock is the one that ovn-northd takes, so the two never write at once.
const lock = "ovn_northd"

// Config is what the role needs.
type Config struct {
	Log     *slog.Logger
	Health  *health.Role
	NB, SB  ovsdb.Opener
	Control *Control
}

// serve returns when ctx ends, or when the operator interrupts it.
func serve(ctx context.Context, cfg Config) {
	defer cfg.Health.ClearAll()
	defer cfg.Health.SetActive(false)
	n := newNorthd(cfg.Health)
	n.engine.OnProgress = cfg.Health.Advance
	wake := cfg.Control.wake
	north := cfg.NB(ovsdb.Subscription{Database: nb.Name, Tables: n.nb.Tables(), LeaderOnly: true, Wake: wake})
	defer north.Close()
	south := cfg.SB(ovsdb.Subscription{Database: sb.Name, Tables: n.sb.Tables(), Lock: lock, LeaderOnly: true, Wake: wake})
	defer south.Close()
	cfg.Health.Set("NorthboundConnected", false, "connecting")
	cfg.Health.Set("SouthboundConnected", false, "connecting")
	writes := cfg.Health.NewWrites()
	for {
		cfg.Health.Work()
		// The lock first, so that the Northbound is no older than its grant.
		to, from := south.View(), north.View()
		cfg.Health.Set("NorthboundConnected", from.Current, from.Reason)
		cfg.Health.Set("SouthboundConnected", to.Current, to.Reason)
		cfg.Health.SetActive(to.Locked)
		var deadline time.Time
		if from.Current && to.Current {
			n.compute(from.Data, to.Data)
			deadline = n.engine.NextDeadline()
			if to.Locked {
				err := n.write(ctx, north, south)
				if err != nil && ctx.Err() == nil {
					cfg.Log.Info("a write did not go through, and will be made up for", "cause", err)
				}
				writes.Record(err)
			} else {
				deadline = wait.Earlier(deadline, writes.StandBy())
			}
		}
		cfg.Health.CountRuns(n.engine.Runs())
		cfg.Health.Rest()
		if !wait.For(ctx, wake, deadline, n.toSB.NextRetry(), n.toNB.NextRetry()) || cfg.Control.interrupts() {
			return
		}
	}
}

// Audit compares the databases with a fresh computation.
func Audit(north, south *ovsdb.Snapshot) []rows.Difference {
	n := newNorthd(rows.Quiet{})
	n.compute(north, south)
	return append(n.toNB.Differences(), n.toSB.Differences()...)
}

// northd is the rules, and the tables that more than one feature reads.
type northd struct {
	engine     *derive.Engine
	nb, sb     *rows.Feed
	toNB, toSB *rows.Sink
	// once has a single key, for rules about no row in particular.
	once *derive.Table[rows.Only, struct{}]
	// hasEntrances has its key while answers are led back to any host.
	hasEntrances   *derive.Table[rows.Only, struct{}]
	functionGroups *derive.Table[ovsdb.UUID, nb.NetworkFunctionGroup]

	advertised *rows.Owned[advertisedKey]

	claims claims

	optionTables
	datapathTables
	portTables
	gatewayTables
	flowTables
	natTables
	balancerTables
	bindingTables
	setTables
}

func newNorthd(reporter derive.Reporter) *northd {
	e := derive.New(reporter)
	n := &northd{engine: e, nb: rows.NewFeed(e), sb: rows.NewFeed(e), once: rows.Once(e), claims: claims{}}
	n.toNB = rows.NewSink(n.nb, reporter)
	n.toSB = rows.NewSink(n.sb, reporter)

	n.declareOptions()
	n.declareChassis()
	n.declareVariables()
	n.declareBackups()
	n.declareAddressSets()
	n.declareDatapaths()
	n.declarePortRows()
	n.declareRouterPorts()
	n.declareSwitchPorts()
	n.declareGateways()
	n.declareNetworks()
	n.parseNAT()
	n.declareBindings()
	n.declareFlowTables()
	n.parseBalancers()

	n.declareDefaults()
	n.declareSwitching()
	n.declarePortSecurity()
	n.declareQueues()
	n.declareACLs()
	n.declareSwitchBalancing()
	n.declareReturns()
	n.declareLastHops()
	n.declareResponders()
	n.declareDHCP()
	n.declareDNS()
	n.declareMulticast()

	n.declareRouterInput()
	n.declareRouterAddresses()
	n.declareAdvertisements()
	n.declareRouterBalancing()
	n.declareNAT()
	n.declareTemplateVIPs()
	n.declareCommitAll()
	n.declareAdvertisedRoutes()
	n.declareRoutes()
	n.declareRoutingDaemons()
	n.declareTransitRouters()
	n.declareTunnelMTU()
	n.declareNeighbors()
	n.declareLearnedRows()
	n.declareMTU()

	n.declareAnnouncements()
	n.declareSenders()
	n.declareGlobals()
	n.declareRBAC()
	n.declareUnsupported()
	n.toNB.Seal()
	n.toSB.Seal()
	return n
}

func (n *northd) compute(north, south *ovsdb.Snapshot) {
	n.nb.Pull(north)
	n.sb.Pull(south)
	n.engine.Settle(time.Now())
}

var flowTablesInOrder = []string{sb.DatapathBindingTable.Name, sb.LogicalDPGroupTable.Name, sb.LogicalFlowTable.Name}

func (n *northd) write(ctx context.Context, north, south rows.Writer) error {
	global, _ := n.southRow.Peek(rows.Only{})
	guards := append(restored.Guard(global), ovsdb.Assert(lock))
	// Without ports, no packet meets a flow. So a first filling need not hold the leader, or twice the memory, for all at once.
	if n.sb.Len(sb.PortBindingTable.Name) == 0 {
		hasWritten, err := n.toSB.FlushAhead(ctx, south, flowTablesInOrder, guards...)
		if hasWritten {
			return err
		}
	}
	// Neither waits for the other's commit. They only read what they share.
	var status sync.WaitGroup
	var northErr error
	status.Go(func() { northErr = n.toNB.Flush(ctx, north) })
	southErr := n.toSB.Flush(ctx, south, guards...)
	status.Wait()
	return errors.Join(southErr, northErr)
}
