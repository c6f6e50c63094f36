// Package controller translates objects into the Northbound database, and
// writes the results back to them.
//
// An address belongs to a Pod from the Northbound transaction that writes its
// port, and that transaction asserts the controller's lock. Annotations only
// follow what the Northbound shows. So no address is given twice, whichever
// controller ends when.
//
// The same rules make one Node's zone, and the decisions of the zones' manager: see Scope.
package controller

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"kiln/agent/controller/exchange"
	"kiln/agent/controller/lookup"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/enforcement"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Lock is held by the active controller on the Northbound, and by the active manager on the objects.
const Lock = "kiln_controller"

const (
	retryPause    = 200 * time.Millisecond
	writePatience = 30 * time.Second
)

// Config is what the role needs.
type Config struct {
	Settings
	Log    *slog.Logger
	Health *health.Role
	// A manager has no NB. SB is only for the chassis of other zones and clusters.
	NB, SB  ovsdb.Opener
	Objects objects.Store
	// Host names this controller's source of objects.
	Host string
	// Manifests returns a directory of objects, or nothing. It may change.
	Manifests         func() string
	PodCIDR, JoinCIDR []netip.Prefix
	// Given names the settings that are not left to their defaults.
	Given      []string
	DNSServers []netip.AddrPort
	// Exchange is nil without other clusters.
	Exchange *exchange.Exchange
	// Hosts has what the hosts report.
	Hosts *enforcement.Board
	// Findings, if set, has the evaluator's.
	Findings *Findings
	// IsHeld, if set, reports whether another controller still has the objects.
	IsHeld func() bool
	// Observe, if set, asks all hosts for their records.
	Observe observe.Gatherer
}

// A runner is the controller and all that it talks to. What it does not have is nil.
type runner struct {
	*controller
	cfg          Config
	wake         chan struct{}
	north, south ovsdb.Conn
	resolver     *lookup.Resolver
	forgotten    []lookup.Name
	// hasDeclared keeps a first controller from refusing every Pod for want of its own default Subnets.
	hasDeclared atomic.Bool
	// isSettling is the last word of the publisher on its files.
	isSettling atomic.Bool
	caughtUp   bool
	writes     *health.Writes
}

// Run runs the role until ctx ends. A standby computes, and publishes its manifests.
func Run(ctx context.Context, cfg Config) error {
	c := &runner{controller: newController(cfg.Health, cfg.Objects.HasRuntime(), cfg.Settings), cfg: cfg, wake: make(chan struct{}, 1)}
	c.engine.OnProgress = cfg.Health.Advance
	rouse := func() { ovsdb.Wake(c.wake) }
	defer cfg.Objects.Notify(c.wake)()
	defer cfg.Hosts.Notify(c.wake)()
	c.reports.WatchEdits(cfg.Hosts.NoteEdit)
	var workers sync.WaitGroup
	defer workers.Wait()
	c.resolver = lookup.New(cfg.DNSServers, rouse)
	defer c.resolver.Close()
	cfg.Health.Set("ObjectsConnected", false, "connecting")
	if !c.IsManager {
		c.names.Lookups.Watch(func(change derive.Change[lookup.Name, struct{}]) {
			c.resolver.Follow(ctx, change.Key, change.Has)
			if !change.Has {
				c.forgotten = append(c.forgotten, change.Key)
			}
		})
		cfg.Health.Set("NorthboundConnected", false, "connecting")
		c.north = cfg.NB(ovsdb.Subscription{Database: nb.Name, Tables: c.nb.Tables(), Lock: Lock, LeaderOnly: true, Wake: c.wake})
		defer c.north.Close()
	}
	if cfg.SB != nil && !c.IsManager {
		c.south = cfg.SB(ovsdb.Subscription{Database: sb.Name, Tables: c.sb.Tables(), Wake: c.wake})
		defer c.south.Close()
	}
	if cfg.Exchange != nil {
		c.joins.Sides.Watch(func(change derive.Change[int, objects.Side]) { cfg.Exchange.Say(change.Key, change.New, change.Has) })
		workers.Go(func() { cfg.Exchange.Run(ctx, cfg.Health, rouse) })
	}
	c.hasDeclared.Store(c.isZone())
	if !c.isZone() {
		cfg.Health.Set(publishedCondition, false, "reading the manifests")
		workers.Go(func() {
			publish(ctx, cfg, func(isSettling bool) {
				wasSettling := c.isSettling.Swap(isSettling)
				if !c.hasDeclared.Swap(true) || wasSettling != isSettling {
					rouse()
				}
			})
		})
	}
	if c.isZone() {
		cfg.Health.Set("ZoneAssigned", false, "starting")
	}
	c.writes = cfg.Health.NewWrites()
	for {
		cfg.Health.Work()
		retry := c.round(ctx)
		cfg.Health.CountRuns(c.engine.Runs())
		cfg.Health.Rest()
		if !wait.For(ctx, c.wake, retry, c.sink.NextRetry(), c.toSB.NextRetry()) {
			return nil
		}
	}
}

// round returns when the next one is due, even if nothing changes.
func (c *runner) round(ctx context.Context) (retry time.Time) {
	cfg := c.cfg
	var north, south ovsdb.View
	if c.IsManager {
		north.Current, north.Locked = true, cfg.Objects.View().Locked
	} else {
		north = c.north.View()
		cfg.Health.Set("NorthboundConnected", north.Current, north.Reason)
	}
	isHeld := cfg.IsHeld != nil && cfg.IsHeld()
	if !north.Locked || c.isZone() || isHeld {
		c.caughtUp = north.Locked && !isHeld // a zone has no other controller
	} else if !c.caughtUp {
		// The objects must be no older than what the last controller acted on.
		err := within(ctx, cfg.Objects.Sync)
		if err != nil {
			c.writes.Record(err)
		}
		c.caughtUp = err == nil
		retry = time.Now().Add(retryPause)
	}
	mayAct := c.hasDeclared.Load()
	c.hasLeftovers = c.isSettling.Load()
	from := cfg.Objects.View()
	if from.IsRestored {
		from.Current, from.Reason = false, "the objects are a backup's, and wait for a controller or a manager to apply today's manifests"
	}
	cfg.Health.Set("ObjectsConnected", from.Current, from.Reason)
	cfg.Health.SetActive(north.Locked)
	var toSouth rows.Writer
	if c.south != nil {
		south = c.south.View()
		if south.Current {
			toSouth = c.south
		}
	}
	mayAct = mayAct && north.Current && from.Current
	if isHeld {
		c.writes.StandBy()
		return time.Now().Add(retryPause)
	}
	if mayAct {
		cfg.Hosts.Show(north.Data)
		c.takeNews()
		c.compute(north.Data, south.Data, from.Objects)
	}
	_, isAssigned := c.zones.Peek(c.Zone)
	if c.isZone() {
		cause := ""
		if !isAssigned {
			cause = "no manager has given the Node its id and blocks yet"
		}
		cfg.Health.Set("ZoneAssigned", isAssigned, cause)
	}
	if cfg.Exchange != nil {
		cfg.Exchange.SetCurrent(mayAct)
	}
	if mayAct && !north.Locked && !c.isZone() {
		retry = c.writes.StandBy()
	}
	if !mayAct || !c.caughtUp {
		return retry
	}
	err := c.write(ctx, c.north, toSouth, cfg.Objects)
	if isAssigned || !c.isZone() {
		c.writes.Record(err)
	}
	if err != nil && ctx.Err() == nil {
		cfg.Log.Info("a write did not go through, and will be made up for", "cause", err)
		return time.Now().Add(retryPause)
	}
	return c.nextPatch
}

// takeNews gives the engine what the hosts, DNS and other clusters have said.
func (c *runner) takeNews() {
	c.hear(c.cfg.Hosts.News())
	c.takeFindings()
	for _, name := range c.forgotten {
		c.names.Answers.Delete(name)
	}
	c.forgotten = nil
	for name, answer := range c.resolver.News() {
		c.names.Answers.Set(name, answer)
	}
	if c.cfg.Exchange != nil {
		c.links.Heard.Replace(c.cfg.Exchange.Heard())
	}
}

func (c *controller) hear(news *enforcement.News) {
	c.reports.Hear(news)
	c.history.Hear(news)
}

func within(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	return write(ctx)
}
