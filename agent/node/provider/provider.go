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
	"reflect"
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
	mappingsKey = "ovn-bridge-mappings"

	auditInterval = 2 * time.Second
	// patience is for ovs-vswitchd, and then for the gateways. Each try may cut the host off for so long.
	patience, retryPause = 5 * time.Second, 5 * time.Minute
	poll                 = 50 * time.Millisecond
)

// ErrStarting is a cause that passes by itself.
var ErrStarting = errors.New("the chassis is starting")

// An Uplink is what a network asks of this host. The fields are those of objects.ProviderSpec.
type Uplink struct {
	Interface                                  string
	Vlans                                      []string
	IsExchanged, MakesInterface, MovesAllVlans bool
}

// UplinkOf returns one without an Interface for a Node that is left out.
func UplinkOf(spec objects.ProviderSpec, node *objects.Node) Uplink {
	u := Uplink{
		Interface:   spec.InterfaceOn(node.Name, node.Labels),
		IsExchanged: spec.ExchangeLinkName, MakesInterface: spec.MakesInterface, MovesAllVlans: spec.MovesAllVlans,
	}
	for _, name := range spec.VlanInterfaces {
		u.Vlans = append(u.Vlans, string(name))
	}
	return u
}

func (u Uplink) wiring(network string) wiring {
	return wiring{network: network, nic: u.Interface, isExchanged: u.IsExchanged}
}

// Keeper keeps the bridges.
type Keeper struct {
	log *slog.Logger
	ovs *vswitch.DB
	// datapath returns the type of the integration bridge's, once that is known.
	datapath func() string
	reserved *reserved.Monitor
	wake     chan struct{}
	// setbacks has the moves that were undone, and audited what was wanted at the last audit.
	setbacks map[wiring]failure
	audited  map[string]Uplink
	// needsSweep means that an interface of kiln's making may be left over.
	needsSweep bool

	mu sync.Mutex
	// wanted has the interface of each network, and is nil until the objects are known.
	wanted             map[string]Uplink
	report, vlanFaults map[string]string
}

type failure struct {
	cause error
	at    time.Time
}

// New returns a keeper that keeps what is there, until it is told what is wanted.
func New(log *slog.Logger, ovs *vswitch.DB, datapath func() string, needs *reserved.Monitor) *Keeper {
	return &Keeper{log: log, ovs: ovs, datapath: datapath, reserved: needs, wake: make(chan struct{}, 1), setbacks: map[wiring]failure{}}
}

// Want takes the host's interface on each network.
func (k *Keeper) Want(interfaces map[string]Uplink) {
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

// VlanFaults returns why some of the host's VLAN devices are not where a network wants them. The network itself works.
func (k *Keeper) VlanFaults() map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.vlanFaults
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
	k.needsSweep = k.needsSweep || !reflect.DeepEqual(wanted, k.audited)
	maps.DeleteFunc(k.setbacks, func(w wiring, s failure) bool {
		return k.audited != nil && !reflect.DeepEqual(wanted[w.network], k.audited[w.network]) || time.Since(s.at) > retryPause
	})
	k.audited = wanted
	faults := k.keepBridges(ctx, wanted)
	vlanFaults := map[string]error{}
	for network, b := range k.ownBridges() {
		if faults[network] == nil {
			vlanFaults[network] = k.keepVlans(ctx, wiringOf(b), wanted)
		}
	}
	if k.needsSweep {
		k.needsSweep = k.sweepInterfaces(wanted)
	}
	report := map[string]string{}
	for network, bridge := range k.mappings() {
		if _, exists := k.ovs.Bridges()[bridge]; exists {
			report[network] = ""
		}
	}
	maps.Copy(report, causesOf(faults))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.report, k.vlanFaults = report, causesOf(vlanFaults)
}

func causesOf(faults map[string]error) map[string]string {
	causes := map[string]string{}
	for network, err := range faults {
		if err != nil {
			causes[network] = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
	}
	return causes
}

// ownBridges returns them by network.
func (k *Keeper) ownBridges() map[string]vswitch.Bridge {
	own := map[string]vswitch.Bridge{}
	for _, b := range k.ovs.Bridges() {
		if network := b.ExternalIDs[networkKey]; network != "" {
			own[network] = b
		}
	}
	return own
}

func (k *Keeper) keepBridges(ctx context.Context, wanted map[string]Uplink) map[string]error {
	faults := map[string]error{}
	for network, b := range k.ownBridges() {
		w, u := wiringOf(b), wanted[network]
		if wanted != nil && u.wiring(network) != w {
			faults[network] = k.remove(ctx, w)
			continue
		}
		if u.MakesInterface {
			faults[network] = makeInterface(w, true)
		}
		if faults[network] == nil {
			faults[network] = k.finish(ctx, w, b.DatapathType)
		}
	}
	for network, u := range wanted {
		if _, exists := k.ownBridges()[network]; exists || faults[network] != nil {
			continue
		}
		if u.MakesInterface {
			faults[network] = makeInterface(u.wiring(network), false)
		}
		if faults[network] == nil {
			faults[network] = k.add(ctx, u.wiring(network))
		}
	}
	return faults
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
func (k *Keeper) add(ctx context.Context, w wiring) error {
	// The names may be exchanged already, by another program or by a move that was cut short.
	nic := w.nic
	if hasLink(w.port()) && !host.IsSwitchDevice(w.port()) && (!hasLink(w.nic) || host.IsSwitchDevice(w.nic)) {
		nic = w.port()
	}
	datapath := k.datapath()
	link, exists := host.LinkNamed(nic)
	switch mapped := k.mappings()[w.network]; {
	case k.setbacks[w].cause != nil:
		return k.setbacks[w].cause
	case datapath == "":
		return ErrStarting
	case !exists:
		return fmt.Errorf("there is no interface %s", nic)
	case mapped != "" && mapped != w.bridge():
		return fmt.Errorf("%s gives the network the bridge %s", mappingsKey, mapped)
	}
	err := k.checkUplink(w, nic)
	if err != nil {
		return err
	}
	answering := k.answering(ctx, nic)
	bridge := vswitch.Bridge{Name: w.bridge(), DatapathType: datapath, ExternalIDs: k.marksFor(w)}
	_, err = w.yieldName()
	if err == nil {
		err = k.ovs.Apply(ctx, vswitch.EnsureUplinkBridge(bridge, w.port(), link.MAC.String()))
	}
	if err == nil {
		err = k.finish(ctx, w, datapath)
	}
	if err == nil {
		err = checkAnswers(ctx, w.bridge(), answering)
	}
	if err == nil {
		k.log.Info("put an interface on a bridge", "interface", w.port(), "bridge", w.bridge())
		return nil
	} else if ctx.Err() != nil {
		return err
	}
	err = errors.Join(fmt.Errorf("%s is left as it was: %w", w.nic, err), k.remove(ctx, w))
	k.setbacks[w] = failure{err, time.Now()}
	return err
}

// checkUplink refuses what would cut the host off later, when nothing undoes it.
func (k *Keeper) checkUplink(w wiring, nic string) error {
	port, isTaken := k.ovs.Interface(nic)
	isInUse := slices.ContainsFunc(host.Networks(), func(n host.Network) bool { return n.Name == w.bridge() })
	switch {
	case port.Bridge == w.bridge() && nic == w.port():
		return nil
	case isTaken:
		return fmt.Errorf("%s is on the bridge %s", nic, port.Bridge)
	case nic != w.port() && hasLink(w.port()):
		return fmt.Errorf("%s cannot take the name %s, as the host has such an interface", nic, w.port())
	case isInUse && !w.isExchanged:
		return fmt.Errorf("the host has a bridge %s of its own, with an address and without %s", w.bridge(), nic)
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

// answering returns those of the neighbors that are there now.
func (k *Keeper) answering(ctx context.Context, nic string) []netip.Addr {
	return slices.DeleteFunc(k.neighbors(nic), func(ip netip.Addr) bool { return !resolves(ctx, nic, ip, patience/5) })
}

func checkAnswers(ctx context.Context, name string, neighbors []netip.Addr) error {
	for _, ip := range neighbors {
		if !resolves(ctx, name, ip, patience) {
			return fmt.Errorf("the gateway or server %v does not answer through the bridge", ip)
		}
	}
	return nil
}

func resolves(ctx context.Context, name string, ip netip.Addr, limit time.Duration) bool {
	link, _ := host.LinkNamed(name)
	return within(ctx, limit, func() bool { return !host.NeighborOn(link.Index, ip).IsZero() })
}

func within(ctx context.Context, limit time.Duration, holds func() bool) bool {
	for giveUp := time.Now().Add(limit); !holds(); {
		if time.Now().After(giveUp) || !wait.Pause(ctx, poll) {
			return false
		}
	}
	return true
}

// awaitPorts waits until ovs-vswitchd has attached some interfaces. With isRetry, the errors that it shows may be old ones.
func (k *Keeper) awaitPorts(ctx context.Context, isRetry bool, names ...string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var causes string
	err := k.ovs.Wait(ctx, func() bool {
		areAttached := true
		causes = ""
		for _, name := range names {
			i, _ := k.ovs.Interface(name)
			areAttached = areAttached && i.OFPort != 0 && i.Error == ""
			causes += i.Error
		}
		return areAttached || causes != "" && !isRetry
	})
	if err != nil || causes != "" {
		return fmt.Errorf("ovs-vswitchd does not take %s: %s", strings.Join(names, " and "), causes)
	}
	return nil
}

// finish is all that follows the making of the bridge, and may be repeated.
func (k *Keeper) finish(ctx context.Context, w wiring, datapath string) error {
	hasRenamed, err := w.yieldName()
	if err != nil {
		return err
	}
	if err := k.awaitPorts(ctx, hasRenamed, w.bridge(), w.port()); err != nil {
		return err
	}
	if err := host.MoveAddresses(w.port(), w.bridge()); err != nil {
		return err
	}
	if k.mappings()[w.network] != w.bridge() {
		if err := k.ovs.Apply(ctx, k.mapTo(w.network, w.bridge())); err != nil {
			return err
		}
	}
	return host.SetDeaf(w.port(), datapath == vswitch.Userspace)
}

func (k *Keeper) remove(ctx context.Context, w wiring) error {
	for _, port := range k.standIns(w) {
		if err := k.giveBack(ctx, w, port); err != nil {
			return err
		}
	}
	hasBridge := hasLink(w.bridge())
	if hasLink(w.port()) && hasBridge {
		if err := errors.Join(host.SetDeaf(w.port(), false), host.MoveAddresses(w.bridge(), w.port())); err != nil {
			return err
		}
	}
	k.log.Info("removing a bridge", "interface", w.port(), "bridge", w.bridge())
	if err := k.ovs.Apply(ctx, vswitch.RemoveBridge(w.bridge()), k.mapTo(w.network, "")); err != nil {
		return err
	}
	// To end promiscuous mode, ovs-vswitchd writes all flags as it last saw them, which may turn ARP off again.
	within(ctx, patience, func() bool { return !host.IsPromiscuous(w.port()) })
	if !hasLink(w.port()) {
		return nil
	}
	var err error
	if hasBridge {
		err = host.SetDeaf(w.port(), false)
	}
	return errors.Join(err, w.regainName(ctx))
}
