// Package hostnet joins the host itself to the default Vpc: its port ovn0, its routes
// there, and the nftables rules for the way out and for Services. It reads objects,
// and does nothing until a controller has given the Node an address.
package hostnet

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
	"kiln/datapath/nft"
	"kiln/ovsdb/vswitch"
)

const (
	portName      = "ovn0"
	auditInterval = 2 * time.Second
	retryPause    = 200 * time.Millisecond
)

// Config is what the host's network needs.
type Config struct {
	Health *health.Role
	OVS    *vswitch.DB
	Node   string
	// Bridge returns the integration bridge, if that is known yet, and the MTU of its ports.
	Bridge  func() (name string, mtu int)
	Drained func() (is, isKnown bool)
}

type network struct {
	Config
	*rules
	table         *nft.Table
	port          host.Port
	changedRoutes map[netip.Prefix]netip.Addr
	abandoned     []udpFlow
	auditAt       time.Time
}

// Run keeps the host in line with the objects until ctx ends, and then leaves all as it is.
func Run(ctx context.Context, cfg Config, store objects.Store) {
	n := &network{Config: cfg, rules: newRules(cfg.Node, cfg.Health), table: nft.NewTable("kiln", frame), changedRoutes: map[netip.Prefix]netip.Addr{}}
	n.port = host.Port{Name: portName, Routes: map[netip.Prefix]netip.Addr{}}
	wake, standing := make(chan struct{}, 1), cfg.Health.NewStanding()
	defer store.Notify(wake)()
	probes, checks := &watcher{node: cfg.Node, drained: cfg.Drained}, newHealthChecks()
	defer checks.close()
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { probes.run(ctx, store) })
	n.follow(checks)
	for failures := 0; ; {
		if view := store.View(); view.Objects != nil {
			n.feed.Pull(view.Objects)
			n.engine.Settle(time.Now())
		}
		due := time.Time{}
		if self, ok := n.self.Peek(rows.Only{}); ok {
			err := errors.Join(n.apply(ctx, self), checks.listen())
			if due, failures = n.auditAt, failures+1; err == nil {
				failures = 0
				standing.Replace()
			} else if n.auditAt, due = (time.Time{}), time.Now().Add(min(time.Duration(failures)*retryPause, auditInterval)); failures > 5 && ctx.Err() == nil {
				standing.Replace(health.Problem{Subject: "the host's own network", Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
			}
		}
		if !wait.For(ctx, wake, due) {
			return
		}
	}
}

func (n *network) follow(checks *healthChecks) {
	n.items.Watch(func(c derive.Change[nft.Item, string]) { n.table.Put(c.Key, c.New, c.Has) })
	n.routes.Watch(func(c derive.Change[netip.Prefix, netip.Addr]) {
		if n.changedRoutes[c.Key], n.port.Routes[c.Key] = c.New, c.New; !c.Has {
			delete(n.port.Routes, c.Key)
		}
	})
	n.self.Watch(func(derive.Change[rows.Only, self]) { n.auditAt = time.Time{} })
	n.udpFlows.Watch(func(c derive.Change[udpFlow, struct{}]) {
		if !c.Has {
			n.abandoned = append(n.abandoned, c.Key)
		}
	})
	n.healthChecks.Watch(checks.put)
}

// apply writes what has changed, and now and then repairs what others have.
func (n *network) apply(ctx context.Context, self self) (err error) {
	changed := maps.Clone(n.changedRoutes)
	clear(n.changedRoutes)
	if time.Now().After(n.auditAt) {
		n.auditAt = time.Now().Add(auditInterval)
		err = n.repairPort(ctx, self)
	} else {
		for to, via := range changed {
			err = errors.Join(err, n.port.SetRoute(to, via))
		}
	}
	err = errors.Join(err, n.table.Sync(ctx))
	for _, flow := range n.abandoned {
		err = errors.Join(err, host.ForgetUDP(flow.port, flow.backend))
	}
	n.abandoned = nil
	return err
}

func (n *network) repairPort(ctx context.Context, self self) error {
	bridge, mtu := n.Bridge()
	if bridge == "" {
		return errors.New("the bridge is not ready")
	}
	ctx, cancel := context.WithTimeout(ctx, auditInterval)
	defer cancel()
	port := vswitch.Port{Name: portName, Bridge: bridge, Type: "internal", MTU: mtu, ExternalIDs: map[string]string{"iface-id": self.portName, "iface-id-ver": string(self.uid)}}
	if err := n.OVS.Apply(ctx, vswitch.EnsurePort(port)); err != nil {
		return err
	}
	if err := n.OVS.Wait(ctx, func() bool { i, _ := n.OVS.Interface(portName); return i.OFPort != 0 }); err != nil {
		return errors.New("ovs-vswitchd does not make " + portName)
	}
	n.port.MAC, n.port.Addresses = self.MAC, nil
	for _, a := range self.Addresses {
		n.port.Addresses = append(n.port.Addresses, a.IP)
	}
	return n.port.Repair()
}
