// Package uninstall undoes what the role node has done to a host.
//
// It keeps no list of its own, but reads the host for the marks that the role leaves. So it works after a crash
// at any point, and a second run finishes what the first could not. Some marks are shared with ovn-controller:
// what bears those counts as kiln's only where a mark of kiln's own shows that kiln ran the chassis.
//
// These stay, as others may have come to rely on them, or to undo them would open the host:
//   - IP forwarding, the accept_ra that goes with it, and the size and timeouts of the kernel's connection table;
//   - the fail_mode "secure" of a bridge that stays, without which it would join all of its ports;
//   - Open vSwitch's system-id.
//
// All netlink requests are made on the caller's goroutine, and so in its network namespace.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"kiln/agent/node"
	"kiln/agent/node/attach"
	"kiln/agent/node/hostnet"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

// A leftover is one thing that kiln has done to the host.
type leftover struct {
	what string
	undo func() error
}

// errStays is the outcome of an undo that finds the thing to be in someone else's use by now.
var errStays = errors.New("it stays")

// A survey is the leftovers of a host, in the order in which to undo them.
type survey struct {
	cfg *config.Config
	// ovs is empty if Open vSwitch is out of reach.
	ovs       *vswitch.DB
	leftovers []leftover
	failures  error
}

func (s *survey) add(what string, undo func() error) {
	s.leftovers = append(s.leftovers, leftover{what: what, undo: undo})
}

func (s *survey) fail(err error) { s.failures = errors.Join(s.failures, err) }

// Host undoes all that it can, and returns a phrase for each thing that it has removed, and every failure.
// kiln must have been stopped.
func Host(ctx context.Context, cfg *config.Config) (undone []string, err error) {
	s, end := open(ctx, cfg)
	defer end()
	s.findAll(ctx)
	for _, l := range s.leftovers {
		err := l.undo()
		if err == nil {
			undone = append(undone, l.what)
		} else if !errors.Is(err, errStays) {
			s.fail(fmt.Errorf("cannot remove %s: %w", l.what, err))
		}
	}
	return undone, s.failures
}

// Traces names what an earlier kiln or ovn-controller has left on the host. It changes nothing.
func Traces(ctx context.Context, cfg *config.Config) (traces []string, err error) {
	s, end := open(ctx, cfg)
	defer end()
	s.findAll(ctx)
	for _, l := range s.leftovers {
		traces = append(traces, l.what)
	}
	return append(traces, s.tracesOfStock()...), s.failures
}

// Workloads returns the names of those that are plugged into the integration bridge: a Pod's, or else a logical port's.
func Workloads(ctx context.Context, cfg *config.Config) (names []string, err error) {
	s, end := open(ctx, cfg)
	defer end()
	seen := map[string]bool{"": true}
	for _, i := range s.ovs.InterfacesOn(node.BridgeOf(s.ovs.Host(), cfg.Name)) {
		name := attach.WorkloadAt(i)
		// A port outlasts a workload that has ended while kiln was down.
		isAlive, err := host.IsPlugged(i.Name)
		s.fail(err)
		if i.Name != hostnet.PortName && !seen[name] && (isAlive || i.Type != "" && i.OFPort != 0) {
			seen[name] = true
			names = append(names, name)
		}
	}
	return names, s.failures
}

// open connects to Open vSwitch, until end is called.
func open(ctx context.Context, cfg *config.Config) (s *survey, end func()) {
	s = &survey{cfg: cfg, ovs: vswitch.New(cfg.OVSRunDir)}
	// The node writes this file when it first reaches Open vSwitch.
	wasReached := exists(filepath.Join(cfg.DataDir, "system-id"))
	if !wasReached && !exists(filepath.Join(cfg.OVSRunDir, "db.sock")) {
		return s, func() {}
	}
	running, stop := context.WithCancel(ctx)
	var session sync.WaitGroup
	session.Go(func() { s.ovs.Run(running) })
	err := s.ovs.AwaitFirstAttempt(ctx)
	if err != nil {
		s.fail(fmt.Errorf("what kiln has left in Open vSwitch cannot be read, so start that and try again: %w", err))
		// A later connection would show half of the survey a different host.
		stop()
	}
	return s, func() {
		stop()
		session.Wait()
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// findAll puts the host's packet filter after the ports that it guards, and the marks after all that is known by them.
func (s *survey) findAll(ctx context.Context) {
	bridges := s.integrationBridges()
	s.findPluginFiles()
	s.findPlugs()
	s.findRouting()
	if len(bridges) > 0 {
		s.findOffers()
		s.findMirrorsAndQueues(ctx, bridges)
	}
	for _, b := range bridges {
		s.findOnBridge(ctx, b)
	}
	s.findProviders(ctx)
	s.findDevices()
	s.findFilters()
	s.findSettings(ctx)
}
