package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"kiln/agent/node"
	"kiln/agent/node/attach"
	"kiln/agent/node/flows"
	"kiln/agent/node/hostnet"
	"kiln/agent/wait"
	"kiln/datapath/host"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/vswitch"
)

// switchPatience is for ovs-vswitchd to follow its database.
const switchPatience = 10 * time.Second

func isTunnel(i vswitch.Interface) bool { return i.PortExternalIDs[flows.TunnelKey] != "" }

func isOwnPort(i vswitch.Interface) bool {
	return flows.IsOwn(i) || attach.IsPlugName(i.Name) || attach.IsMirrorSink(i) || i.Name == hostnet.PortName
}

// integrationBridges returns the one that kiln has run, and those that ovn-bridge named before.
// The node takes the tunnels off those, so a further one with tunnels is another chassis's.
func (s *survey) integrationBridges() (own []vswitch.Bridge) {
	h := s.ovs.Host()
	current := node.BridgeOf(h, s.cfg.Name)
	bridges := s.ovs.Bridges()
	for _, name := range slices.Sorted(maps.Keys(bridges)) {
		b := bridges[name]
		isCurrent := name == current && (node.HasProgrammed(b) || node.HasRegistered(h))
		isFormer := node.HasProgrammed(b) && !slices.ContainsFunc(s.ovs.InterfacesOn(name), isTunnel)
		if isCurrent || isFormer {
			own = append(own, b)
		}
	}
	return own
}

func (s *survey) findMirrorsAndQueues(ctx context.Context, bridges []vswitch.Bridge) {
	mirrors, queues, err := s.ovs.CountMirrorsAndQueues(ctx)
	s.fail(err)
	if mirrors > 0 {
		s.add(counted(mirrors, "mirror", "mirrors"), func() (failures error) {
			for _, b := range bridges {
				failures = errors.Join(failures, s.ovs.SetMirrors(ctx, b.Name, nil))
			}
			return failures
		})
	}
	if queues > 0 {
		s.add("the queues of logical ports", func() error {
			_, err := s.ovs.SetQueues(ctx, nil)
			return err
		})
	}
}

// findOnBridge takes the bridge too, if kiln has made it and nobody else has put a port on it.
func (s *survey) findOnBridge(ctx context.Context, b vswitch.Bridge) {
	var own, others []vswitch.Interface
	for _, i := range s.ovs.InterfacesOn(b.Name) {
		if isOwnPort(i) {
			own = append(own, i)
		} else {
			others = append(others, i)
		}
	}
	s.findZoneLimits(ctx, b)
	if len(own) > 0 {
		s.add(counted(len(own), "port of ", "ports of ")+b.Name, func() error { return s.removePorts(ctx, own) })
	}
	if b.ExternalIDs[vswitch.MadeKey] != "" && len(others) == 0 {
		s.add("the bridge "+b.Name, func() error { return s.removeBridge(ctx, b.Name) })
		return
	}
	s.add("the flows of "+b.Name, func() error {
		err := s.clearFlows(ctx, b.Name)
		if err != nil {
			return err
		}
		return s.unmark(ctx, b, others)
	})
}

func (s *survey) findZoneLimits(ctx context.Context, b vswitch.Bridge) {
	var zones []uint16
	for key, value := range b.ExternalIDs {
		zone, err := strconv.ParseUint(value, 10, 16)
		if err == nil && strings.HasPrefix(key, flows.ZonePrefix) {
			zones = append(zones, uint16(zone))
		}
	}
	if len(zones) == 0 {
		return
	}
	conntrack := s.ovs.Conntrack(cmp.Or(b.DatapathType, vswitch.Kernel))
	limited, _, err := conntrack.Zones(ctx)
	if err != nil {
		s.fail(fmt.Errorf("the limits of conntrack zones cannot be read: %w", err))
	}
	zones = slices.DeleteFunc(zones, func(zone uint16) bool {
		_, hasLimit := limited[zone]
		return !hasLimit
	})
	if len(zones) > 0 {
		what := counted(len(zones), "limit of a conntrack zone", "limits of conntrack zones")
		s.add(what, func() error { return conntrack.SetLimits(ctx, nil, zones) })
	}
}

// removePorts takes the far end of each patch too.
func (s *survey) removePorts(ctx context.Context, ports []vswitch.Interface) error {
	var edits []vswitch.Edit
	for _, i := range ports {
		edits = append(edits, vswitch.RemovePort(i.Name))
		peer, hasPeer := s.ovs.Interface(i.Options["peer"])
		if hasPeer && flows.IsPatch(peer) {
			edits = append(edits, vswitch.RemovePort(peer.Name))
		}
	}
	err := s.ovs.Apply(ctx, edits...)
	for _, i := range ports {
		if err == nil && i.Type == "internal" {
			err = awaitGone(ctx, i.Name)
		}
	}
	return err
}

func (s *survey) removeBridge(ctx context.Context, name string) error {
	err := s.ovs.Apply(ctx, vswitch.RemoveBridge(name))
	if err != nil {
		return err
	}
	return awaitGone(ctx, name)
}

// awaitGone waits for ovs-vswitchd to remove a device. One of the userspace datapath can be removed without it.
func awaitGone(ctx context.Context, name string) error {
	const poll = 20 * time.Millisecond
	for giveUp := time.Now().Add(switchPatience); host.IsSwitchDevice(name); {
		if time.Now().After(giveUp) || !wait.Pause(ctx, poll) {
			return host.RemoveLink(name)
		}
	}
	return nil
}

// clearFlows removes all flows, groups and meters, as the node has let no others stay on its bridge.
func (s *survey) clearFlows(ctx context.Context, bridge string) error {
	stream, err := jsonrpc.DialUnix(ctx, filepath.Join(s.cfg.OVSRunDir, bridge+".mgmt"))
	if err != nil {
		return fmt.Errorf("ovs-vswitchd does not serve it: %w", err)
	}
	conn, err := of.Open(ctx, stream, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	return of.NewTables(noRefusals{}).Sync(conn)
}

// noRefusals suits tables that are empty: a removal that is refused is an error.
type noRefusals struct{}

func (noRefusals) Raise(_, _ string) {}
func (noRefusals) Clear(_, _ string) {}

// unmark removes kiln's keys from a bridge that stays, and from the interfaces that others have put on it.
func (s *survey) unmark(ctx context.Context, b vswitch.Bridge, others []vswitch.Interface) error {
	var keys vswitch.Keys
	for key := range b.ExternalIDs {
		if isOwnKey(key) || node.IsChassisKey(key) {
			keys.Remove = append(keys.Remove, key)
		}
	}
	edits := []vswitch.Edit{vswitch.SetBridgeIDs(b.Name, keys)}
	for _, i := range others {
		edits = append(edits, vswitch.SetInterfaceIDs(i.Name, vswitch.Keys{Remove: []string{flows.InstalledKey, flows.InstalledAtKey}}))
	}
	return s.ovs.Apply(ctx, edits...)
}
