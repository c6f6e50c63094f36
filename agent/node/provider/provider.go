// Package provider gives the host a bridge to each ProviderNetwork, and moves the
// addresses and routes of the interface there and back.
//
// The bridges themselves are the record. So after a reboot the addresses move before
// any store is in reach, which it could not be without them.
package provider

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

const (
	// networkKey and interfaceKey mark a bridge as kiln's.
	networkKey, interfaceKey = "kiln-provider", "kiln-interface"
	mappingsKey              = "ovn-bridge-mappings"

	auditInterval = 2 * time.Second
	// patience is for ovs-vswitchd, and then for the gateways. Each try may cut the host off for so long.
	patience, retryPause = 5 * time.Second, 5 * time.Minute
	poll                 = 50 * time.Millisecond
)

// ErrStarting is a cause that passes by itself.
var ErrStarting = errors.New("the chassis is starting")

// Keeper keeps the bridges.
type Keeper struct {
	log *slog.Logger
	ovs *vswitch.DB
	// datapath returns the type of the integration bridge's, once that is known.
	datapath func() string
	reserved *reserved.Monitor
	wake     chan struct{}
	setbacks map[[2]string]failure

	mu sync.Mutex
	// wanted has the interface of each network, and is nil until the objects are known.
	wanted, report map[string]string
}

type failure struct {
	cause error
	at    time.Time
}

// New returns a keeper that keeps what is there, until it is told what is wanted.
func New(log *slog.Logger, ovs *vswitch.DB, datapath func() string, needs *reserved.Monitor) *Keeper {
	return &Keeper{log: log, ovs: ovs, datapath: datapath, reserved: needs, wake: make(chan struct{}, 1), setbacks: map[[2]string]failure{}}
}

// Want takes the host's interface on each network.
func (k *Keeper) Want(interfaces map[string]string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.wanted = maps.Collect(maps.All(interfaces))
	ovsdb.Wake(k.wake)
}

// Report returns all networks that the host has, and with a cause those that it cannot have. It is nil at first.
func (k *Keeper) Report() map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.report
}

// Run works until ctx ends, and then leaves all as it is.
func (k *Keeper) Run(ctx context.Context) {
	for due := time.Now(); wait.For(ctx, k.wake, due); {
		due = time.Now().Add(poll)
		if k.ovs.Err() == nil {
			k.audit(ctx)
			due = time.Now().Add(auditInterval)
		}
	}
}

func (k *Keeper) audit(ctx context.Context) {
	k.mu.Lock()
	wanted := k.wanted
	k.mu.Unlock()
	faults := map[string]error{}
	for _, b := range k.ovs.Bridges() {
		network, nic := b.ExternalIDs[networkKey], b.ExternalIDs[interfaceKey]
		if network != "" && wanted != nil && wanted[network] != nic {
			faults[network] = k.remove(ctx, network, nic)
		} else if network != "" {
			faults[network] = k.finish(ctx, network, nic, b.DatapathType)
		}
	}
	maps.DeleteFunc(k.setbacks, func(key [2]string, s failure) bool { return wanted[key[0]] != key[1] || time.Since(s.at) > retryPause })
	for network, nic := range wanted {
		if k.ovs.Bridges()[objects.ProviderBridge(network)].ExternalIDs[networkKey] != network {
			faults[network] = k.add(ctx, network, nic)
		}
	}
	report := map[string]string{}
	for network, bridge := range k.mappings() {
		if _, exists := k.ovs.Bridges()[bridge]; exists {
			report[network] = ""
		}
	}
	for network, err := range faults {
		if err != nil {
			report[network] = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.report = report
}

// mappingKey prefers the key with the chassis's name after it, as the node does.
func (k *Keeper) mappingKey() string {
	ids := k.ovs.Host().ExternalIDs
	if own := mappingsKey + "-" + ids["system-id"]; ids[own] != "" {
		return own
	}
	return mappingsKey
}

func (k *Keeper) mappings() map[string]string {
	bridges := map[string]string{}
	for _, entry := range ether.SplitList(k.ovs.Host().ExternalIDs[k.mappingKey()]) {
		network, bridge, _ := strings.Cut(entry, ":")
		bridges[network] = bridge
	}
	return bridges
}

// mapTo maps a network to a bridge, or to none.
func (k *Keeper) mapTo(network, bridge string) vswitch.Edit {
	var entries []string
	if bridge != "" {
		entries = append(entries, network+":"+bridge)
	}
	for other, its := range k.mappings() {
		if other != network {
			entries = append(entries, other+":"+its)
		}
	}
	slices.Sort(entries)
	if len(entries) == 0 {
		return vswitch.SetHostIDs(vswitch.Keys{Remove: []string{k.mappingKey()}})
	}
	return vswitch.SetHostIDs(vswitch.Keys{Set: map[string]string{k.mappingKey(): strings.Join(entries, ",")}})
}

// add undoes all of it if a step fails, or if a neighbour that answered does so no more.
func (k *Keeper) add(ctx context.Context, network, nic string) error {
	bridge := objects.ProviderBridge(network)
	datapath := k.datapath()
	link, exists := host.LinkNamed(nic)
	switch port, isTaken := k.ovs.Interface(nic); {
	case k.setbacks[[2]string{network, nic}].cause != nil:
		return k.setbacks[[2]string{network, nic}].cause
	case datapath == "":
		return ErrStarting
	case !exists:
		return fmt.Errorf("there is no interface %s", nic)
	case isTaken && port.Bridge != bridge:
		return fmt.Errorf("%s is on the bridge %s", nic, port.Bridge)
	case k.mappings()[network] != "" && k.mappings()[network] != bridge:
		return fmt.Errorf("%s gives the network the bridge %s", mappingsKey, k.mappings()[network])
	}
	err := k.checkUplink(nic, bridge)
	if err != nil {
		return err
	}
	answering := slices.DeleteFunc(k.neighbors(nic), func(ip netip.Addr) bool { return !resolves(ctx, nic, ip, patience/5) })
	marks := map[string]string{networkKey: network, interfaceKey: nic}
	err = k.ovs.Apply(ctx, vswitch.EnsureUplinkBridge(vswitch.Bridge{Name: bridge, DatapathType: datapath, ExternalIDs: marks}, nic,
		link.MAC.String()))
	if err == nil {
		err = k.finish(ctx, network, nic, datapath)
	}
	for _, ip := range answering {
		if err == nil && !resolves(ctx, bridge, ip, patience) {
			err = fmt.Errorf("the gateway or server %v does not answer through the bridge", ip)
		}
	}
	if err == nil {
		k.log.Info("put an interface on a bridge", "interface", nic, "bridge", bridge)
		return nil
	} else if ctx.Err() != nil {
		return err
	}
	err = errors.Join(fmt.Errorf("%s is left as it was: %w", nic, err), k.remove(ctx, network, nic))
	k.setbacks[[2]string{network, nic}] = failure{err, time.Now()}
	return err
}

// checkUplink refuses what would cut the host off later, when nothing undoes it.
func (k *Keeper) checkUplink(nic, bridge string) error {
	port, _ := k.ovs.Interface(nic)
	isInUse := slices.ContainsFunc(host.Networks(), func(n host.Network) bool { return n.Name == bridge })
	switch {
	case port.Bridge == bridge:
		return nil
	case isInUse:
		return fmt.Errorf("the host has a bridge %s of its own, with an address and without %s", bridge, nic)
	case slices.Contains(k.reserved.Links, nic):
		return fmt.Errorf("%s is kiln's own", nic)
	}
	return host.CheckUplink(nic)
}

// neighbors returns the gateways on an interface, and the servers there that the host needs.
func (k *Keeper) neighbors(nic string) []netip.Addr {
	list := host.Gateways(nic)
	needs := k.reserved.Host()
	for _, n := range host.Networks() {
		for ip := range needs.Addresses {
			if n.Name == nic && n.Address.Contains(ip) && !slices.Contains(needs.Own, ip) && !slices.Contains(list, ip) {
				list = append(list, ip)
			}
		}
	}
	return list
}

func resolves(ctx context.Context, name string, ip netip.Addr, within time.Duration) bool {
	link, _ := host.LinkNamed(name)
	for giveUp := time.Now().Add(within); host.NeighborOn(link.Index, ip).IsZero(); {
		if time.Now().After(giveUp) || !wait.Pause(ctx, poll) {
			return false
		}
	}
	return true
}

// finish is all that follows the making of the bridge, and may be repeated.
func (k *Keeper) finish(ctx context.Context, network, nic, datapath string) error {
	bridge := objects.ProviderBridge(network)
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var inner, outer vswitch.Interface
	if k.ovs.Wait(waiting, func() bool {
		inner, _ = k.ovs.Interface(bridge)
		outer, _ = k.ovs.Interface(nic)
		return inner.OFPort != 0 && outer.OFPort != 0 || inner.Error+outer.Error != ""
	}) != nil || inner.Error+outer.Error != "" {
		return fmt.Errorf("ovs-vswitchd does not take %s and %s: %s", bridge, nic, inner.Error+outer.Error)
	}
	if err := host.MoveAddresses(nic, bridge); err != nil {
		return err
	}
	if k.mappings()[network] != bridge {
		if err := k.ovs.Apply(ctx, k.mapTo(network, bridge)); err != nil {
			return err
		}
	}
	return host.SetDeaf(nic, datapath == vswitch.Userspace)
}

func (k *Keeper) remove(ctx context.Context, network, nic string) error {
	bridge := objects.ProviderBridge(network)
	_, hasBridge := host.LinkNamed(bridge)
	if _, exists := host.LinkNamed(nic); exists && hasBridge {
		if err := errors.Join(host.SetDeaf(nic, false), host.MoveAddresses(bridge, nic)); err != nil {
			return err
		}
	}
	k.log.Info("removing a bridge", "interface", nic, "bridge", bridge)
	if err := k.ovs.Apply(ctx, vswitch.RemoveBridge(bridge), k.mapTo(network, "")); err != nil {
		return err
	}
	// To end promiscuous mode, ovs-vswitchd writes all flags as it last saw them, which may turn ARP off again.
	for giveUp := time.Now().Add(patience); host.IsPromiscuous(nic); {
		if time.Now().After(giveUp) || !wait.Pause(ctx, poll) {
			break
		}
	}
	if _, exists := host.LinkNamed(nic); !exists || !hasBridge {
		return nil
	}
	return host.SetDeaf(nic, false)
}
