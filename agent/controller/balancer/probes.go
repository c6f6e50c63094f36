package balancer

import (
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// sourceOf names the address from which a Subnet's backends are probed.
func sourceOf(subnet string) objects.Key {
	return objects.Key{Kind: objects.KindInterface, Namespace: endpoint.ProbeNamespace, Name: subnet + "/probe"}
}

// askForSources goes by the rules' status and the Services' grants, as their backends are known only once all addresses are given out.
func (rs *Rules) askForSources(ports *endpoint.Requests) {
	subnets := derive.NewSet[string](rs.engine, "probed Subnet")
	derive.Each(rs.all, "probed Subnets", func(r *derive.Run, _ objects.Key, u rule) {
		for _, subnet := range u.held.Probed {
			subnets.Add(r, subnet)
		}
	})
	derive.Each(rs.grants, "Service's probed Subnets", func(r *derive.Run, _ objects.Key, g admit.Grant) {
		for _, subnet := range g.Probed {
			subnets.Add(r, subnet)
		}
	})
	probed := derive.Distinct(subnets)
	rs.probed = derive.NewIndex(probed, func(string, struct{}) (rows.Only, bool) { return rows.Only{}, true })
	derive.Each(probed, "source of probes", func(r *derive.Run, subnet string, _ struct{}) {
		if !rs.site.IsSplit() {
			asked := endpoint.Reservation{Request: objects.Request{Subnet: subnet}, UID: objects.UID("probe/" + subnet)}
			ports.Reserve(r, sourceOf(subnet), asked)
		}
	})
}

// AskForNodes has the hosts watched whose agents do not answer. One that is dead cannot tell that its backends are.
func (rs *Rules) AskForNodes(stalled *derive.Table[string, struct{}], nodeHosts *hosts.Hosts, watchlist *hosts.Watchlist) {
	rs.suspects = derive.Map(stalled, "host that may be dead", func(r *derive.Run, node string, _ struct{}) (struct{}, bool) {
		isSuspect := rs.probed.Count(r, rows.Only{}) > 0 && nodeHosts.ByName.Has(r, node)
		if isSuspect {
			watchlist.Watch(r, hosts.Target{Node: node})
		}
		return struct{}{}, isSuspect
	})
}

// A Probing is how backends are probed. Without Probes they are not.
type Probing struct {
	// Ready holds the backends that wait for no address to be probed from.
	Ready  []netip.Addr
	Probes map[netip.Addr]owned.Probe
	// Dead counts the backends that are left out, as their Nodes are.
	Dead int
	// Subnets are those in which it needs such an address.
	Subnets []string
	Flaw    status.Refusal
	// Obstacle says why these backends can never be probed, if so.
	Obstacle string
}

func unprobed(backends []Backend) (p Probing) {
	for _, each := range backends {
		p.Ready = append(p.Ready, each.ip)
	}
	return p
}

func (b *Backends) probingOf(r *derive.Run, u rule, backends []Backend) Probing {
	if !u.isProbed {
		return unprobed(backends)
	}
	const mostProbes = 10_000
	if len(backends)*len(u.Ports) > mostProbes {
		p := unprobed(backends)
		p.Flaw = status.Refuse(objects.ReasonOverBudget,
			"no backend is probed, as it has more than %d pairs of a backend and a port", mostProbes)
		return p
	}
	p := b.Probe(r, backends)
	if p.Obstacle != "" {
		r.Notice("%s", p.Obstacle)
	}
	return p
}

// Probe probes all backends or none, as northd leaves out one that it cannot probe.
func (b *Backends) Probe(r *derive.Run, backends []Backend) Probing {
	if at := slices.IndexFunc(backends, func(each Backend) bool { return each.port == "" }); at >= 0 {
		p := unprobed(backends)
		p.Obstacle = fmt.Sprintf("no backend is probed, as %v is no Pod's or machine's own address", backends[at].ip)
		return p
	}
	p := Probing{Probes: map[netip.Addr]owned.Probe{}}
	for _, each := range backends {
		if !slices.Contains(p.Subnets, each.subnet) {
			p.Subnets = append(p.Subnets, each.subnet)
		}
		given, isAnswered := b.Addresses.Assignments.ByEndpoint.Get(r, sourceOf(each.subnet))
		source := ipam.OfFamily(given.IPs(), each.ip.Is4())
		switch {
		case !isAnswered:
		case given.IsRefused():
			p.Flaw = given.At("no backend is probed, for want of an address in the Subnet " + each.subnet)
		case b.suspects.Has(r, each.node) && b.Liveness.IsSilent(r, each.node):
			p.Dead++
		case !source.IsValid():
		default:
			p.Ready = append(p.Ready, each.ip)
			p.Probes[each.ip] = owned.Probe{Port: each.port, Source: source}
		}
	}
	slices.Sort(p.Subnets)
	if p.Flaw.IsRefused() {
		p.Ready, p.Probes = unprobed(backends).Ready, nil
	}
	return p
}
