package uninstall

import (
	"context"
	"maps"
	"slices"
	"strings"

	"kiln/agent/node"
	"kiln/agent/node/flows"
	"kiln/agent/node/provider"
	"kiln/ovsdb/vswitch"
)

func isOwnKey(key string) bool {
	return strings.HasPrefix(key, "kiln-") || strings.HasPrefix(key, "kiln/")
}

func (s *survey) findProviders(ctx context.Context) {
	for _, b := range provider.Bridges(s.ovs) {
		s.add("the provider network on "+b.Name, func() error {
			// The integration bridge may have been removed by hand, and then has not taken its patches along.
			patches := slices.DeleteFunc(s.ovs.InterfacesOn(b.Name), func(i vswitch.Interface) bool { return !flows.IsPatch(i) })
			err := s.removePorts(ctx, patches)
			if err == nil {
				err = provider.Release(ctx, s.ovs, b)
			}
			if _, stays := s.ovs.Bridges()[b.Name]; err != nil || stays {
				return err
			}
			return awaitGone(ctx, b.Name)
		})
	}
}

func (s *survey) findSettings(ctx context.Context) {
	own := slices.DeleteFunc(slices.Collect(maps.Keys(s.ovs.Host().ExternalIDs)), func(key string) bool { return !isOwnKey(key) })
	if len(own) == 0 {
		return
	}
	s.add("kiln's settings in Open vSwitch", func() error {
		gateway := node.WithoutGatewayOption(s.ovs.Host())
		return s.ovs.Apply(ctx, vswitch.SetHostIDs(gateway), vswitch.RestoreHost(), vswitch.SetHostIDs(vswitch.Keys{Remove: own}))
	})
}

// tracesOfStock names what makes the host a chassis of ovn-controller. Host leaves all of that alone.
func (s *survey) tracesOfStock() (traces []string) {
	const remoteKey = "ovn-remote"
	h := s.ovs.Host()
	if remote := h.ExternalIDs[remoteKey]; remote != "" && !slices.Contains(h.Overridden(), remoteKey) {
		traces = append(traces, "the setting external_ids:"+remoteKey+"="+remote+" in Open vSwitch")
	}
	b := s.ovs.Bridges()[node.BridgeOf(h, s.cfg.Name)]
	if node.HasProgrammed(b) || node.HasRegistered(h) {
		return traces
	}
	hasKeys := slices.ContainsFunc(slices.Collect(maps.Keys(b.ExternalIDs)), node.IsChassisKey)
	if hasKeys || slices.ContainsFunc(s.ovs.InterfacesOn(b.Name), flows.IsOwn) {
		traces = append(traces, "the bridge "+b.Name+" of ovn-controller")
	}
	return traces
}
