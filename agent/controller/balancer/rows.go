package balancer

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/nat"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// affinitySeconds is the default of a Service.
const affinitySeconds = "10800"

func declareRules[S objects.CustomSpec](b *Backends, kind status.Kind[S, objects.BalancerResult],
	frontends *derive.Table[objects.Key, nat.Frontend],
) {
	kind.DeclareStatus(b.Statuses, func(r *derive.Run, report *status.Report[S, objects.BalancerResult]) {
		u, isValid := b.all.Get(r, report.Key)
		if !isValid {
			return
		}
		p := b.pools.Must(r, report.Key)
		front := frontends.Must(r, report.Key)
		report.State = cmp.Or(p.Refusal, front.Refusal)
		if report.State.IsRefused() {
			return
		}
		lacksFamily := func(each Backend) bool { return !ipam.OfFamily(front.IPs, each.ip.Is4()).IsValid() }
		backends := slices.DeleteFunc(slices.Clone(p.backends), lacksFamily)
		if len(backends) == 0 {
			r.Notice("it has no backend for its addresses in the Vpc %s, by the namespace %s", p.vpc, u.PodsNamespace())
		}
		probes := b.probingOf(r, u, backends)
		b.addRows(r, u, p.vpc, front.IPs, probes)
		report.State = cmp.Or(front.Waits, p.flaw, probes.Flaw)
		report.Result = objects.BalancerResult{
			Vpc: p.vpc, IPs: objects.JoinAddrs(front.IPs), Ports: u.PortsText(), Backends: countOf(backends), Probed: probes.Subnets,
		}
	})
}

// countOf takes the addresses of one port for one backend.
func countOf(backends []Backend) int {
	seen := map[string]bool{}
	for _, each := range backends {
		seen[cmp.Or(each.port, each.ip.String())] = true
	}
	return len(seen)
}

// addRows makes a load balancer for each protocol. The Vpc's switches have a router's too, or a backend would answer a neighbour directly.
func (b *Backends) addRows(r *derive.Run, u rule, vpc string, ips []netip.Addr, probes Probing) {
	vips := map[objects.Protocol]map[string]string{}
	for _, port := range u.OwnPorts() {
		if vips[port.Protocol] == nil {
			vips[port.Protocol] = map[string]string{}
		}
		for _, ip := range ips {
			var targets []string
			for _, target := range ipam.InFamily(probes.Ready, lflow.FamilyOf(ip)) {
				targets = append(targets, netip.AddrPortFrom(target, port.TargetPort).String())
			}
			vips[port.Protocol][netip.AddrPortFrom(ip, port.Port).String()] = strings.Join(targets, ",")
		}
	}
	options := map[string]string{"reject": "true"}
	if u.SessionAffinity == "ClientIP" {
		options["affinity_timeout"] = affinitySeconds
	}
	for protocol, own := range vips {
		row := owned.Balancer{
			Owner: u.Key, Name: owned.PathOf(u.Key) + "/" + protocol.Lower(), Protocol: protocol.Lower(), VIPs: own, Options: options,
			AwaitsProbe: true,
		}
		if protocol != "SCTP" {
			row.Probes = probes.Probes
		}
		b.Rows.AddProbing(r, row)
		group := vpc
		if u.Key.Kind == objects.KindRouterLBRule {
			group = owned.PublicGroupOf(vpc)
			b.Rows.AddToRouter(r, vpc, row.Name)
		}
		b.Rows.AddToGroup(r, group, row.Name)
	}
}
