package provider

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"kiln/agent/objects"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

// A VLAN device takes its frames before the bridge sees them, so no Pod can share its VLAN.
// A port of the bridge stands in for it, and has these marks, from which it can be made again.
const deviceKey, vlanIDKey = "kiln-vlan-device", "kiln-vlan-id"

// standInName is like br-ext.10. Where that is too long, a hash replaces the network's name.
func standInName(network string, id int) string {
	const longest = 15
	name := fmt.Sprintf("%s.%d", objects.ProviderBridge(network), id)
	if len(name) > longest {
		name = fmt.Sprintf("br-%07x.%d", crc32.ChecksumIEEE([]byte(network))>>4, id)
	}
	return name
}

func (k *Keeper) standIns(w wiring) []vswitch.Interface {
	return slices.DeleteFunc(k.ovs.Interfaces(deviceKey), func(i vswitch.Interface) bool { return i.Bridge != w.bridge() })
}

// keepVlans moves the VLAN devices that are asked for to the bridge, and the
// others back. While the objects are not known, it asks for those that were moved before.
func (k *Keeper) keepVlans(ctx context.Context, w wiring, wanted map[string]Uplink) (failures error) {
	u := wanted[w.network]
	moves := func(name string) bool {
		return (u.MovesAllVlans || slices.Contains(u.Vlans, name)) && !isUplink(wanted, name)
	}
	for _, port := range k.standIns(w) {
		name := port.ExternalIDs[deviceKey]
		if wanted == nil {
			u.Vlans = append(u.Vlans, name)
		}
		if !moves(name) {
			failures = errors.Join(failures, k.giveBack(ctx, w, port))
		}
	}
	if !u.MovesAllVlans && len(u.Vlans) == 0 {
		return failures
	}
	devices := host.VlansOn(w.port())
	for _, name := range u.Vlans {
		// One list serves all hosts, so a name that this one lacks is no fault.
		if hasLink(name) && !slices.ContainsFunc(devices, func(v host.Vlan) bool { return v.Name == name }) {
			failures = errors.Join(failures, fmt.Errorf("vlanInterfaces: %s is no VLAN device on %s", name, w.nic))
		}
	}
	for _, device := range devices {
		_, isOnBridge := k.ovs.Interface(device.Name)
		if moves(device.Name) && !isOnBridge && device.Alias != ownAlias {
			failures = errors.Join(failures, k.take(ctx, w, device))
		}
	}
	return failures
}

// checkUnused returns why the host would lose more than a device if that were removed.
func checkUnused(device host.Vlan) error {
	upper := host.StackedOn(device.Link)
	if upper != "" {
		return fmt.Errorf("%s depends on it", upper)
	}
	return host.CheckUplink(device.Name)
}

// take undoes all of it if a step fails, or if a neighbour that answered does so no more.
func (k *Keeper) take(ctx context.Context, w wiring, device host.Vlan) error {
	attempt := wiring{network: w.network, nic: device.Name}
	if earlier, hasFailed := k.setbacks[attempt]; hasFailed {
		return earlier.cause
	}
	err := checkUnused(device)
	if err != nil {
		return fmt.Errorf("the VLAN device %s is left as it was: %w", device.Name, err)
	}
	answering := k.answering(ctx, device.Name)
	name := standInName(w.network, device.ID)
	err = k.replace(ctx, device, vswitch.Port{
		Name: name, Bridge: w.bridge(), MTU: device.MTU,
		ExternalIDs: map[string]string{deviceKey: device.Name, vlanIDKey: strconv.Itoa(device.ID)},
	})
	if err == nil {
		err = checkAnswers(ctx, name, answering)
	}
	if err == nil {
		k.log.Info("moved a VLAN device to a bridge", "interface", device.Name, "port", name)
		return nil
	}
	if ctx.Err() != nil {
		return err
	}
	err = fmt.Errorf("the VLAN device %s is left as it was: %w", device.Name, err)
	if port, _ := k.ovs.Interface(name); port.ExternalIDs[deviceKey] != "" {
		err = errors.Join(err, k.giveBack(ctx, w, port))
	}
	k.setbacks[attempt] = failure{cause: err, at: time.Now()}
	return err
}

func (k *Keeper) replace(ctx context.Context, device host.Vlan, port vswitch.Port) error {
	if present, _ := k.ovs.Interface(port.Name); present.ExternalIDs[deviceKey] == "" && (present.Name != "" || hasLink(port.Name)) {
		return fmt.Errorf("the host has a %s of its own", port.Name)
	}
	err := k.ovs.Apply(ctx, vswitch.AddAccessPort(port, device.ID, device.MAC.String()))
	if err != nil {
		return err
	}
	err = k.awaitPorts(ctx, false, port.Name)
	if err != nil {
		return err
	}
	err = host.MoveAddresses(device.Name, port.Name)
	if err != nil {
		return err
	}
	return host.RemoveLink(device.Name)
}

// giveBack removes the port last, so that it can be repeated.
func (k *Keeper) giveBack(ctx context.Context, w wiring, port vswitch.Interface) error {
	link, isAttached := host.LinkNamed(port.Name)
	device := host.Vlan{Link: link}
	device.Name = port.ExternalIDs[deviceKey]
	device.ID, _ = strconv.Atoi(port.ExternalIDs[vlanIDKey])
	var err error
	if !hasLink(device.Name) && hasLink(w.port()) {
		err = host.AddVlan(w.port(), device)
	}
	if err == nil && isAttached && hasLink(device.Name) {
		err = host.MoveAddresses(port.Name, device.Name)
	}
	if err != nil {
		return err
	}
	k.log.Info("moved a VLAN device back from a bridge", "interface", device.Name, "port", port.Name)
	return k.ovs.Apply(ctx, vswitch.RemovePort(port.Name))
}
