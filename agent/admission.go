package agent

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"kiln/agent/admission"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// sharedSettings are those on which hosts must agree, so a host that joins takes them over.
var sharedSettings = []string{
	"pod-cidr", "join-cidr", "service-cidr", "dns-servers", "hybrid-selector", "hybrid-cidr", "kubeconfig", "gateway-label",
	"chassis-selector", "backup-interval", "backup-keep", "left-to-others", "cni-conf-file", "cni-chain",
}

// home returns the remotes at which a host without the cluster's databases finds the database Kiln.
func (a *agent) home() []string {
	if len(a.Objects) > 0 {
		return a.Objects
	}
	return a.SB
}

// centralHosts returns the remotes that the cluster has announced, if these are the ones that lead to it.
func (a *agent) centralHosts(remotes []string) []jsonrpc.Remote {
	if a.Companion.Southbounds != nil {
		current, _ := jsonrpc.ParseRemotes(a.Companion.Southbounds()...)
		return current
	}
	parsed, _ := jsonrpc.ParseRemotes(remotes...)
	if a.keeper == nil || a.office != nil || !slices.Equal(remotes, a.home()) || !slices.ContainsFunc(parsed, jsonrpc.Remote.TLS) {
		return nil
	}
	return a.keeper.Remotes()
}

// withCentralHosts adds them to the remotes.
func (a *agent) withCentralHosts(remotes []string) []string {
	all := slices.Clone(remotes)
	for _, remote := range a.centralHosts(remotes) {
		if !slices.Contains(all, remote.String()) {
			all = append(all, remote.String())
		}
	}
	return all
}

// prepareOffice is for a member of the cluster's Raft group.
func (a *agent) prepareOffice() task {
	cfg := admission.OfficeConfig{
		Log: a.log, Name: a.db.Member.State().Name, Identity: a.tls, Open: a.db.Store.Open, Members: a.db.Member,
		Remote: a.ownRemote(), Listed: a.TLSCentral, Welcome: a.welcome,
	}
	for _, peer := range a.Interconnect.Peers {
		cfg.Partners = append(cfg.Partners, peer.Name)
	}
	a.office = admission.NewOffice(cfg)
	a.db.Reception = a.office
	return func(ctx context.Context) error { a.office.Run(ctx); return nil }
}

func (a *agent) keepCertificate(home ovsdb.Opener) task {
	if a.office != nil {
		home = a.db.Store.Open
	}
	return func(ctx context.Context) error { a.keeper.Run(ctx, home, a.office, a.home()); return nil }
}

func (a *agent) ownRemote() string {
	for _, text := range a.SBListen {
		endpoint, _ := jsonrpc.ParseEndpoint(text)
		ip := endpoint.TCP.Addr()
		if ip.IsUnspecified() {
			ip = cmp.Or(a.RaftAddr.Addr(), a.EncapIP)
		}
		if endpoint.TLS && ip.IsValid() {
			return "ssl:" + netip.AddrPortFrom(ip, endpoint.TCP.Port()).String()
		}
	}
	return ""
}

func (a *agent) welcome() admission.Offer {
	offer := admission.Offer{Version: Version(), Members: a.db.Member.Status().Members, Settings: map[string][]string{}}
	for _, role := range a.Roles {
		offer.Roles = append(offer.Roles, string(role))
	}
	given := a.settings().Values()
	for _, key := range sharedSettings {
		if values := given[key]; len(values) > 0 {
			offer.Settings[key] = values
		}
	}
	if c := a.chassis.Load(); c != nil {
		link, _ := host.LinkWith(c.EncapIP())
		offer.TunnelIP = c.EncapIP()
		offer.MTU = link.MTU
	}
	offer.Encrypts = objects.IsEncrypted(a.view())
	offer.HasZones = a.Has(config.RoleManager)
	return offer
}

// certificateProblems belong to the process, as all its roles share the certificate.
func (a *agent) certificateProblems() (problems []health.Problem) {
	if a.keeper != nil {
		problems = a.keeper.Problems()
	}
	if a.office != nil {
		problems = slices.Concat(problems, a.office.Problems())
	}
	return problems
}
