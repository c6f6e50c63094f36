package provider

import (
	"context"
	"fmt"

	"kiln/agent/objects"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

// These mark a bridge as kiln's.
const networkKey, interfaceKey = "kiln-provider", "kiln-interface"

// A wiring is a network's bridge and its interface. If any of it changes, the bridge is made anew.
type wiring struct {
	network string
	// nic is the interface's name without a bridge.
	nic string
	// isExchanged gives the bridge that name, and the interface the bridge's.
	isExchanged bool
}

func wiringOf(b vswitch.Bridge) wiring {
	nic := b.ExternalIDs[interfaceKey]
	return wiring{network: b.ExternalIDs[networkKey], nic: nic, isExchanged: b.Name == nic}
}

func (w wiring) marks() map[string]string {
	return map[string]string{networkKey: w.network, interfaceKey: w.nic}
}

func (w wiring) bridge() string {
	if w.isExchanged {
		return w.nic
	}
	return objects.ProviderBridge(w.network)
}

// port is the interface's name on the bridge.
func (w wiring) port() string {
	if w.isExchanged {
		return objects.ProviderBridge(w.network)
	}
	return w.nic
}

// yieldName frees the interface's name for the bridge, which ovs-vswitchd cannot make until then. Each boot undoes that.
func (w wiring) yieldName() (hasRenamed bool, _ error) {
	if !w.isExchanged || hasLink(w.port()) || !hasLink(w.nic) || host.IsSwitchDevice(w.nic) {
		return false, nil
	}
	return true, host.RenameLink(w.nic, w.port())
}

// regainName is for when the bridge has been removed.
func (w wiring) regainName(ctx context.Context) error {
	if !w.isExchanged {
		return nil
	}
	if !within(ctx, patience, func() bool { return !hasLink(w.nic) }) {
		return fmt.Errorf("%s keeps that name, as ovs-vswitchd does not give up %s", w.port(), w.nic)
	}
	return host.RenameLink(w.port(), w.nic)
}

func hasLink(name string) bool {
	_, exists := host.LinkNamed(name)
	return exists
}
