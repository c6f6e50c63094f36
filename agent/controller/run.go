// Package controller translates objects into the Northbound database, and
// writes the results back to them.
//
// An address belongs to a Pod from the Northbound transaction that writes its
// port, and that transaction asserts the controller's lock. Annotations only
// follow what the Northbound shows. So no address is given twice, whichever
// controller ends when.
package controller

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"kiln/agent/controller/lookup"
	"kiln/agent/derive"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

const (
	lock          = "kiln_controller"
	retryPause    = 200 * time.Millisecond
	writePatience = 30 * time.Second
)

// Config is what the role needs.
type Config struct {
	Log     *slog.Logger
	Health  *health.Role
	NB      ovsdb.Opener
	Objects objects.Store
	// Host names this controller's source of objects.
	Host string
	// Manifests returns a directory of objects, or nothing. It may change.
	Manifests         func() string
	PodCIDR, JoinCIDR []netip.Prefix
	Networks
	DNSServers []netip.AddrPort
}

// Run runs the role until ctx ends. A standby computes, and publishes its manifests.
func Run(ctx context.Context, cfg Config) error {
	c := newController(cfg.Health, cfg.Objects.HasRuntime(), cfg.Networks)
	wake := make(chan struct{}, 1)
	defer cfg.Objects.Notify(wake)()
	resolver := lookup.New(cfg.DNSServers, func() { ovsdb.Wake(wake) })
	defer resolver.Close()
	var forgotten []string
	c.lookups.Watch(func(change derive.Change[string, struct{}]) {
		if resolver.Follow(ctx, change.Key, change.Has); !change.Has {
			forgotten = append(forgotten, change.Key)
		}
	})
	north := cfg.NB(ovsdb.Subscription{Database: nb.Name, Tables: c.nb.Tables(), Lock: lock, LeaderOnly: true, Wake: wake})
	defer north.Close()
	cfg.Health.Set("NorthboundConnected", false, "connecting")
	cfg.Health.Set("ObjectsConnected", false, "connecting")
	cfg.Health.Set(publishedCondition, false, "reading the manifests")
	var publisher sync.WaitGroup
	defer publisher.Wait()
	// Without its own defaults, a first controller would refuse every Pod for want of a Subnet.
	var hasTried atomic.Bool
	publisher.Go(func() {
		publish(ctx, cfg, func() {
			if !hasTried.Swap(true) {
				ovsdb.Wake(wake)
			}
		})
	})

	for caughtUp := false; ; {
		cfg.Health.Work()
		var retry time.Time
		view := north.View()
		if !view.Locked {
			caughtUp = false
		} else if !caughtUp {
			// The objects must be no older than what the last controller acted on.
			caughtUp, retry = within(ctx, cfg.Objects.Sync) == nil, time.Now().Add(retryPause)
		}
		mayAct := hasTried.Load()
		from := cfg.Objects.View()
		cfg.Health.Set("NorthboundConnected", view.Current, view.Reason)
		cfg.Health.Set("ObjectsConnected", from.Current, from.Reason)
		cfg.Health.SetActive(view.Locked)
		if view.Current && from.Current && mayAct {
			for _, name := range forgotten {
				c.answers.Delete(name)
			}
			forgotten = nil
			for name, answer := range resolver.News() {
				c.answers.Set(name, answer)
			}
			if c.compute(view.Data, from.Objects); caughtUp {
				if err := c.write(ctx, north, cfg.Objects); err != nil && ctx.Err() == nil {
					cfg.Log.Info("a write did not go through, and will be made up for", "cause", err)
					retry = time.Now().Add(retryPause)
				} else {
					retry = c.nextPatch
				}
			}
		}
		cfg.Health.CountRuns(c.engine.Runs())
		cfg.Health.Rest()
		if !wait.For(ctx, wake, retry, c.sink.NextRetry()) {
			return nil
		}
	}
}

func within(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	return write(ctx)
}
