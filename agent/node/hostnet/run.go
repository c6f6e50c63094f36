// Package hostnet joins the host itself to the default Vpc: its port ovn0, its routes
// there, and the nftables rules for the way out and for Services. It reads objects,
// and does nothing until a controller has given the Node an address.
package hostnet

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/provider"
	"kiln/agent/node/recorder"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
	"kiln/datapath/nft"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

const (
	portName      = "ovn0"
	auditInterval = 2 * time.Second
	retryPause    = 200 * time.Millisecond
)

// Config is what the host's network needs.
type Config struct {
	Log      *slog.Logger
	Health   *health.Role
	OVS      *vswitch.DB
	Node     string
	Reserved *reserved.Monitor
	// Bridge returns the integration bridge, if that is known yet, and the MTU of its ports.
	Bridge func() (name string, mtu int)
	// Datapath returns the type of that bridge's.
	Datapath func() string
	// NamespaceAt finds that of the Pod behind an interface.
	NamespaceAt func(link string) (string, bool)
	Drained     func() (is, isKnown bool)
	// Speaks returns the IP families in which the host announces by BGP.
	Speaks func() string
	// OnDead hears, several times a second, which of the possible holders of an address do not answer this host.
	OnDead func(nodes []string)
	// Returns tells whether northd leads answers back to the host by which a client came.
	Returns func() (does, isKnown bool)
	// IsForwarding reports whether Open vSwitch is there for the host.
	IsForwarding func() bool
	// HealthAddr is where load balancers check the host, if anywhere.
	HealthAddr string
	// Connections is the least size of the kernel's connection table, or zero.
	Connections int
	// Recorder, if it is on, gets what the Services' rules drop.
	Recorder *recorder.Recorder
}

type network struct {
	Config
	*rules
	table         *nft.Table
	port          host.Port
	changedRoutes map[netip.Prefix]netip.Addr
	needsSweep    bool
	// dueAt is when there is more to do before the next audit, or zero.
	auditAt, sweepAt, dueAt time.Time
	claims                  *claims
	neighborhood            neighborhood
	// surveyNow is set when a BFD session has news.
	surveyNow      atomic.Bool
	hopFaults      *health.Standing
	uplinksChanged bool
	// released is what the host last made way for without objects.
	released  *reserved.Host
	firewalls firewalls
	leftovers leftovers
	checks    *healthChecks
	drops     *dropLog
	// checkFaults is about the ports of the health checks, and isTuned about the kernel's connection table.
	checkFaults *health.Standing
	isTuned     bool
}

// Run keeps the host in line with the objects until ctx ends, and then leaves all as it is.
func Run(ctx context.Context, cfg Config, store objects.Store) {
	n := &network{Config: cfg, rules: newRules(cfg.Node, cfg.Health), table: newTable(), changedRoutes: map[netip.Prefix]netip.Addr{}}
	n.port = host.Port{Name: portName, Routes: map[netip.Prefix]netip.Addr{}}
	wake, standing := make(chan struct{}, 1), cfg.Health.NewStanding()
	defer n.table.Close()
	defer store.Notify(wake)()
	defer cfg.Reserved.Notify(wake)()
	providers := provider.New(cfg.Log, cfg.OVS, cfg.Datapath, cfg.Reserved)
	n.checks = newHealthChecks(cfg, store)
	n.checkFaults = cfg.Health.NewStanding()
	n.firewalls.standing = cfg.Health.NewStanding()
	n.leftovers.standing = cfg.Health.NewStanding()
	defer n.leftovers.standing.Replace()
	defer n.checks.close()
	defer n.checkFaults.Replace()
	defer n.firewalls.standing.Replace()
	n.drops = &dropLog{recorder: cfg.Recorder, standing: cfg.Health.NewStanding()}
	defer n.drops.close()
	n.claims = newClaims()
	defer n.claims.close()
	n.neighborhood.isSteering = true
	n.neighborhood.states = map[netip.Addr]liveness{}
	n.neighborhood.wake = func() { n.surveyNow.Store(true); ovsdb.Wake(wake) }
	defer n.neighborhood.sessions.Keep(func(netip.Addr) bool { return false })
	n.hopFaults, n.uplinksChanged = cfg.Health.NewStanding(), true
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { (&watcher{Config: cfg, providers: providers}).run(ctx, store) })
	workers.Go(func() { providers.Run(ctx) })
	n.follow()
	n.needsSweep = true
	for failures := 0; ; {
		isSurveyed := n.reserved.Pull(cfg.Reserved)
		due := n.releaseUnlessJoined(standing)
		if view := store.View(); view.Objects != nil && isSurveyed {
			n.feed.PullWhole(view.Objects)
			n.followDropLog()
			n.engine.Settle(time.Now())
		}
		if self, ok := n.self.Peek(rows.Only{}); ok {
			// A server that does not serve their kind has not said that there are none.
			if _, hasGap := n.feed.Gaps.Peek(objects.KindProviderNetwork); n.uplinksChanged && !hasGap {
				providers.Want(maps.Collect(n.uplinks.All()))
				n.uplinksChanged = false
			}
			err := n.apply(ctx, self)
			due = wait.Earlier(n.auditAt, n.dueAt)
			failures++
			if err == nil {
				failures = 0
				n.checks.setInSync(true)
				standing.Replace()
			} else {
				n.auditAt = time.Time{}
				due = time.Now().Add(min(time.Duration(failures)*retryPause, auditInterval))
				if failures > 5 && ctx.Err() == nil {
					n.checks.setInSync(false)
					standing.Replace(health.Problem{
						Subject: "the host's own network", Message: strings.ReplaceAll(err.Error(), "\n", "; "),
					})
				}
			}
			n.checkFaults.Replace(n.checks.listen(n.firewalls.hasKubeProxy)...)
		}
		if !wait.For(ctx, wake, due) {
			return
		}
	}
}

// releaseUnlessJoined returns when to try again. Once the host has its place on join, the rules see to all of it.
func (n *network) releaseUnlessJoined(standing *health.Standing) (retry time.Time) {
	needs := n.Reserved.Host()
	if n.self.Len() > 0 || needs == n.released {
		return retry
	}
	err := n.release(*needs)
	if err != nil {
		standing.Replace(health.Problem{Subject: "the host's own network", Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
		return time.Now().Add(auditInterval)
	}
	standing.Replace()
	n.released = needs
	return retry
}

func (n *network) follow() {
	n.items.Watch(func(c derive.Change[nft.Item, nft.Content]) { n.table.Put(c.Key, c.New, c.Has) })
	n.routes.Watch(func(c derive.Change[netip.Prefix, netip.Addr]) {
		n.changedRoutes[c.Key], n.port.Routes[c.Key] = c.New, c.New
		if !c.Has {
			delete(n.port.Routes, c.Key)
		}
	})
	n.self.Watch(func(derive.Change[rows.Only, self]) { n.auditAt = time.Time{} })
	n.held.Watch(n.claims.note)
	n.peers.Watch(func(derive.Change[string, host.Peer]) { n.auditAt = time.Time{} })
	n.hops.Watch(func(derive.Change[host.Hop, hopUse]) { n.surveyNow.Store(true) })
	n.uplinks.Watch(func(derive.Change[string, provider.Uplink]) { n.uplinksChanged = true })
	n.translations.Watch(func(c derive.Change[translationKey, translation]) {
		n.needsSweep = n.needsSweep || c.Key.Protocol == "UDP"
	})
	n.healthChecks.Watch(n.checks.put)
	n.backed.Watch(func(derive.Change[translationKey, struct{}]) {
		n.firewalls.isDue = n.firewalls.isDue || n.firewalls.hasKubeProxy
	})
}

// apply writes what has changed, and now and then repairs what others have.
func (n *network) apply(ctx context.Context, self self) (err error) {
	changed := maps.Clone(n.changedRoutes)
	clear(n.changedRoutes)
	isAudit := time.Now().After(n.auditAt)
	if isAudit {
		n.auditAt = time.Now().Add(auditInterval)
	}
	if isAudit && n.peers.Len() == 0 {
		err = host.RemoveLink(hybridLink)
	}
	if n.surveyNow.Swap(false) || isAudit {
		n.surveyHops(ctx)
	}
	// Guards and translations must be there before a link, a route or an address draws packets.
	tableErr := n.table.Sync()
	err = errors.Join(err, tableErr, n.claims.keep(n.held, isAudit))
	if isAudit {
		err = errors.Join(err, n.repairPort(ctx, self))
	} else {
		for to, via := range changed {
			err = errors.Join(err, n.port.SetRoute(to, via))
		}
	}
	if isAudit && n.peers.Len() > 0 && tableErr == nil {
		err = errors.Join(err, n.repairTunnel(self))
	}
	if isAudit && tableErr == nil {
		n.reviewFirewalls(self)
		n.growConnectionTable()
		n.drops.countMissed(n.table)
	}
	if isAudit && err == nil {
		n.removeLeftovers()
	}
	n.dueAt = (time.Time{})
	if tableErr == nil {
		err = errors.Join(err, n.sweepConnections())
	}
	return err
}

// growConnectionTable acts once, when kiln's table has made the kernel load its tracker.
func (n *network) growConnectionTable() {
	if n.isTuned || n.Connections == 0 || n.Datapath() == "" || n.Datapath() == vswitch.Userspace {
		return
	}
	n.isTuned = true
	err := host.GrowConnectionTable(host.Sysctls, n.Connections)
	if err != nil {
		n.Log.Warn("the kernel's connection table stays as it is", "cause", err)
	}
}

func (n *network) surveyHops(ctx context.Context) {
	found, err := n.neighborhood.survey(ctx, n.hops)
	n.neighbors.Replace(found)
	n.engine.Settle(time.Now())
	for _, hop := range found {
		if hop.mac.IsZero() && hop.state != dead {
			n.auditAt = wait.Earlier(n.auditAt, time.Now().Add(2*retryPause))
		}
	}
	if err != nil {
		n.hopFaults.Replace(health.Problem{Subject: "external gateways", Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
	} else {
		n.hopFaults.Replace()
	}
}

func (n *network) repairPort(ctx context.Context, self self) error {
	bridge, mtu := n.Bridge()
	if bridge == "" {
		return errors.New("the bridge is not ready")
	}
	ctx, cancel := context.WithTimeout(ctx, auditInterval)
	defer cancel()
	port := vswitch.Port{
		Name: portName, Bridge: bridge, Type: "internal", MTU: mtu, ExternalIDs: map[string]string{
			"iface-id": self.portName, "iface-id-ver": string(self.uid),
		},
	}
	if err := n.OVS.Apply(ctx, vswitch.EnsurePort(port)); err != nil {
		return err
	}
	if err := n.OVS.Wait(ctx, func() bool { i, _ := n.OVS.Interface(portName); return i.OFPort != 0 }); err != nil {
		return errors.New("ovs-vswitchd does not make " + portName)
	}
	n.port.MAC, n.port.Addresses, n.port.HasSideTable = self.MAC, nil, n.Datapath() == vswitch.Userspace
	for _, a := range self.Addresses {
		n.port.Addresses = append(n.port.Addresses, a.IP)
	}
	return n.port.Repair()
}
