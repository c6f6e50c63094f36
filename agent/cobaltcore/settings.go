package cobaltcore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kiln/agent/node"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

const (
	integrationBridge = "br-int"
	mappingsKey       = "ovn-bridge-mappings"
	probeKey          = "ovn-remote-probe-interval"
	// ownMappingsKey has those of mappingsKey that came from an assignment. A ProviderNetwork adds others.
	ownMappingsKey = "kiln-assigned-mappings"
)

// apply writes the orders to Open vSwitch, from where the role node takes them. They stay there when the host leaves.
func (f *Follower) apply(ctx context.Context, ovs *vswitch.DB, o orders) error {
	if err := ovs.Err(); err != nil {
		return err
	}
	state := ovs.Host()
	ids := map[string]string{"hostname": f.Node, "ovn-encap-type": o.EncapType, probeKey: strconv.Itoa(o.ProbeIntervalMs)}
	if f.Central != "" {
		ids["ovn-remote"] = o.Central.Southbound
	}
	keys, conflicts := mappingKeys(state.ExternalIDs, o.BridgeMappings, f.Central == "")
	err := ovs.Apply(ctx, vswitch.OverrideHostIDs(ids), vswitch.SetHostIDs(keys), vswitch.SetHostIDs(node.AdoptGatewayOption(state)))
	if err != nil {
		return err
	}
	return errors.Join(conflicts, makeBridges(ctx, ovs, o.BridgeMappings))
}

// mappingKeys keeps the mappings of others only if the host is shared with kiln's own objects.
func mappingKeys(ids map[string]string, wanted []mapping, isShared bool) (keys vswitch.Keys, conflicts error) {
	var others, own []string
	if isShared {
		former := ether.SplitList(ids[ownMappingsKey])
		others = slices.DeleteFunc(ether.SplitList(ids[mappingsKey]), func(entry string) bool { return slices.Contains(former, entry) })
	}
	for _, m := range wanted {
		entry := m.PhysicalNetwork + ":" + m.Bridge
		at := slices.IndexFunc(others, func(other string) bool { return strings.HasPrefix(other, m.PhysicalNetwork+":") })
		switch {
		case at < 0:
			own = append(own, entry)
		case others[at] != entry:
			conflicts = errors.Join(conflicts, fmt.Errorf("%s is left out, as the host has %s in %s", entry, others[at], mappingsKey))
		}
	}
	keys.Set = map[string]string{}
	for key, entries := range map[string][]string{mappingsKey: slices.Concat(others, own), ownMappingsKey: own} {
		if len(entries) == 0 {
			keys.Remove = append(keys.Remove, key)
		} else {
			keys.Set[key] = strings.Join(slices.Sorted(slices.Values(entries)), ",")
		}
	}
	return keys, conflicts
}

// makeBridges waits for the integration bridge, as patch ports join only bridges of one datapath.
// No bridge is ever removed: it may have the host's uplink.
func makeBridges(ctx context.Context, ovs *vswitch.DB, mappings []mapping) (failures error) {
	bridges := ovs.Bridges()
	integration, exists := bridges[cmp.Or(ovs.Host().ExternalIDs["ovn-bridge"], integrationBridge)]
	if !exists {
		return nil
	}
	for _, m := range mappings {
		if _, exists := bridges[m.Bridge]; exists {
			continue
		}
		if _, isTaken := host.LinkNamed(m.Bridge); isTaken {
			failures = errors.Join(failures, fmt.Errorf("the bridge %s cannot be made, as another interface has that name", m.Bridge))
			continue
		}
		failures = errors.Join(failures, ovs.Apply(ctx, vswitch.EnsureBridge(m.Bridge, integration.DatapathType)))
	}
	return failures
}

// Probing has the connections of an opener follow the host's probe interval.
func Probing(ovs *vswitch.DB, open ovsdb.Opener) ovsdb.Opener {
	probe := func() (time.Duration, bool) {
		milliseconds, err := strconv.ParseUint(ovs.Host().ExternalIDs[probeKey], 10, 31)
		if milliseconds > 0 {
			// As in ovn-controller.
			milliseconds = max(milliseconds, 1000)
		}
		return time.Duration(milliseconds) * time.Millisecond, err == nil
	}
	return func(sub ovsdb.Subscription) ovsdb.Conn {
		sub.Probe = probe
		return open(sub)
	}
}
