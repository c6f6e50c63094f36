package agent

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/controller"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/config"
	"kiln/datapath/host"
)

// CheckObjects returns how many objects the manifests declare, and what a controller with these settings would say of them.
func CheckObjects(ctx context.Context, settings *config.Config) (count int, _ []health.Problem, _ error) {
	a := &agent{Config: settings, log: slog.New(slog.DiscardHandler)}
	if settings.Manifests == "" && (!a.decides() || settings.Kubeconfig != "") {
		return 0, nil, nil
	}
	a.live.Store(settings)
	cfg := a.controllerConfig(config.RoleController)
	cfg.IsManager = settings.Has(config.RoleManager)
	return controller.Check(ctx, cfg, knownNodes(settings))
}

// knownNodes returns the hosts whose addresses the settings give, so that a Subnet over those is found.
func knownNodes(settings *config.Config) (nodes []*objects.Node) {
	addresses := map[string][]netip.Addr{settings.Name: {settings.EncapIP, settings.RaftAddr.Addr()}}
	for name, peer := range settings.RaftPeers {
		addresses[name] = append(addresses[name], peer.Addr())
	}
	local := host.Networks()
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		ips := slices.DeleteFunc(addresses[name], func(ip netip.Addr) bool { return !ip.IsGlobalUnicast() })
		var networks []netip.Prefix
		for _, network := range local {
			if slices.Contains(ips, network.Address.Addr()) {
				networks = append(networks, network.Address)
			}
		}
		notes := map[string]string{
			objects.AnnotationAddresses: objects.JoinAddrs(ips), objects.AnnotationNetworks: objects.JoinNetworks(networks),
		}
		if len(ips) > 0 {
			nodes = append(nodes, &objects.Node{Meta: objects.Meta{Name: name, Annotations: notes}})
		}
	}
	return nodes
}
