package node

import (
	"strings"

	"kiln/agent/node/flows"
	"kiln/ovsdb/vswitch"
)

// What follows lets another package find what the role has left in Open vSwitch.

// BridgeOf returns the name of a host's integration bridge. The chassis has the given name unless Open vSwitch has one for it.
func BridgeOf(h vswitch.Host, name string) string {
	return readSettings(Config{Name: name}, h).Bridge
}

// HasRegistered reports whether the role has made the host a chassis.
func HasRegistered(h vswitch.Host) bool { return h.ExternalIDs[registeredKey] != "" }

// HasProgrammed reports whether the role has made a bridge, or put flows on it.
func HasProgrammed(b vswitch.Bridge) bool {
	return b.ExternalIDs[vswitch.MadeKey] != "" || b.ExternalIDs[acceptedKey] != ""
}

// IsChassisKey reports whether a key of a bridge's external_ids is one that the role shares with ovn-controller.
func IsChassisKey(key string) bool {
	return strings.HasPrefix(key, flows.ZonePrefix) || strings.HasPrefix(key, nbCfgKey)
}

// WithoutGatewayOption returns what takes away a gateway option that the role gave.
func WithoutGatewayOption(h vswitch.Host) vswitch.Keys { return gatewayKeys(h, false) }
