package provider

import (
	"fmt"
	"strconv"
	"strings"

	"kiln/datapath/host"
)

// ownAlias marks a VLAN device that kiln has made to be a network's interface.
const ownAlias = "made by kiln for a ProviderNetwork"

// makeInterface makes one that is named like eth1.100, if it is missing.
func makeInterface(w wiring, hasBridge bool) error {
	if hasLink(w.port()) || hasLink(w.nic) && !host.IsSwitchDevice(w.nic) {
		return nil
	}
	dot := strings.LastIndexByte(w.nic, '.')
	id, err := strconv.Atoi(w.nic[dot+1:])
	if dot < 1 || err != nil || id < 1 || id > 4094 {
		return fmt.Errorf("there is no interface %s, and to be made it needs a name like eth1.100, with an id from 1 to 4094", w.nic)
	}
	name := w.nic
	if hasBridge {
		name = w.port()
	}
	return host.AddVlan(w.nic[:dot], host.Vlan{Link: host.Link{Name: name}, ID: id, Alias: ownAlias})
}

// sweepInterfaces removes those that no network needs any more, unless the host has found another use for them.
func (k *Keeper) sweepInterfaces(wanted map[string]Uplink) (isAnyLeft bool) {
	for _, device := range host.Vlans() {
		if device.Alias != ownAlias || isUplink(wanted, device.Name) {
			continue
		}
		_, isOnBridge := k.ovs.Interface(device.Name)
		isUnused := !isOnBridge && len(host.LastingAddresses(device.Name)) == 0 && checkUnused(device) == nil
		if !isUnused || host.RemoveLink(device.Name) != nil {
			isAnyLeft = true
		}
	}
	return isAnyLeft
}

func isUplink(wanted map[string]Uplink, name string) bool {
	for _, u := range wanted {
		if u.Interface == name {
			return true
		}
	}
	return false
}
