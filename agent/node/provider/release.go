package provider

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

// foundKey marks a bridge that the host had before the network, and lists what else it had of these.
const foundKey = "kiln-found"

const foundBridge, foundUplink, foundMapping = "bridge", "uplink", "mapping"

// marksFor returns those of a bridge that is about to be made or taken over.
func (k *Keeper) marksFor(w wiring) map[string]string {
	marks := w.marks()
	if _, exists := k.ovs.Bridges()[w.bridge()]; !exists {
		return marks
	}
	found := []string{foundBridge}
	if port, _ := k.ovs.Interface(w.port()); port.Bridge == w.bridge() {
		found = append(found, foundUplink)
	}
	if k.mappings()[w.network] == w.bridge() {
		found = append(found, foundMapping)
	}
	marks[foundKey] = strings.Join(found, ",")
	return marks
}

func idleKeeper(ovs *vswitch.DB) *Keeper {
	return &Keeper{log: slog.New(slog.DiscardHandler), ovs: ovs}
}

// Bridges returns those that a Keeper has left, in order of network.
func Bridges(ovs *vswitch.DB) (bridges []vswitch.Bridge) {
	own := idleKeeper(ovs).ownBridges()
	for _, network := range slices.Sorted(maps.Keys(own)) {
		bridges = append(bridges, own[network])
	}
	return bridges
}

// Release undoes one of the Bridges for good, once its patch ports are gone. The bridge
// itself stays if the host had it before, or if someone else has put a port on it.
func Release(ctx context.Context, ovs *vswitch.DB, b vswitch.Bridge) error {
	k := idleKeeper(ovs)
	w := wiringOf(b)
	found := ether.SplitList(b.ExternalIDs[foundKey])
	others := slices.DeleteFunc(ovs.InterfacesOn(b.Name), func(i vswitch.Interface) bool {
		return i.Name == w.port() || i.ExternalIDs[deviceKey] != ""
	})
	keepsUplink := slices.Contains(found, foundUplink)
	switch {
	case len(others) == 0 && (len(found) == 0 || w.isExchanged && !keepsUplink):
		return k.remove(ctx, w)
	case w.isExchanged && !keepsUplink:
		return fmt.Errorf("it must go to give the interface its name back, but has the port %s, which is not kiln's", others[0].Port)
	}
	for _, port := range k.standIns(w) {
		err := k.giveBack(ctx, w, port)
		if err != nil {
			return err
		}
	}
	// After the next boot, nothing would move the addresses to the bridge.
	if !keepsUplink {
		err := k.freeUplink(ctx, w)
		if err != nil {
			return err
		}
	}
	edits := []vswitch.Edit{vswitch.SetBridgeIDs(b.Name, vswitch.Keys{Remove: []string{networkKey, interfaceKey, foundKey}})}
	if !slices.Contains(found, foundMapping) {
		edits = append(edits, k.mapTo(w.network, ""))
	}
	return ovs.Apply(ctx, edits...)
}

// freeUplink takes the interface off a bridge that stays, with its addresses and routes.
func (k *Keeper) freeUplink(ctx context.Context, w wiring) error {
	if hasLink(w.port()) && hasLink(w.bridge()) {
		err := errors.Join(host.SetDeaf(w.port(), false), host.MoveAddresses(w.bridge(), w.port()))
		if err != nil {
			return err
		}
	}
	err := k.ovs.Apply(ctx, vswitch.RemovePort(w.port()), vswitch.UnpinMAC(w.bridge()))
	if err != nil || !hasLink(w.port()) {
		return err
	}
	// As in remove, ovs-vswitchd may turn ARP off again.
	within(ctx, patience, func() bool { return !host.IsPromiscuous(w.port()) })
	return host.SetDeaf(w.port(), false)
}

// MadeInterfaces returns the VLAN devices that a Keeper has made to be a network's interface.
func MadeInterfaces() []host.Vlan {
	return slices.DeleteFunc(host.Vlans(), func(v host.Vlan) bool { return v.Alias != ownAlias })
}

// RemoveInterface removes one of those, whatever its name is by now, unless the host has found another use for it.
func RemoveInterface(ovs *vswitch.DB, device host.Vlan) (isRemoved bool, _ error) {
	device.Name = host.LinkName(device.Index)
	_, isOnBridge := ovs.Interface(device.Name)
	if isOnBridge || len(host.LastingAddresses(device.Name)) > 0 || checkUnused(device) != nil {
		return false, nil
	}
	return true, host.RemoveLink(device.Name)
}
