package balancer

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// sourceOf names the address from which a Subnet's backends are probed. No real namespace has a dot.
func sourceOf(subnet string) objects.Key {
	return objects.Key{Kind: objects.KindInterface, Namespace: "lb.probes", Name: subnet + "/probe"}
}

// askForSources goes by the rules' status, as their backends are known only once all addresses are given out.
func (rs *Rules) askForSources(ports *endpoint.Requests) {
	subnets := derive.NewSet[string](rs.engine, "probed Subnet")
	derive.Each(rs.all, "probed Subnets", func(r *derive.Run, _ objects.Key, u rule) {
		for _, subnet := range u.held.Probed {
			subnets.Add(r, subnet)
		}
	})
	derive.Each(derive.Distinct(subnets), "source of probes", func(r *derive.Run, subnet string, _ struct{}) {
		if !rs.site.IsSplit() {
			ports.Reserve(r, sourceOf(subnet), endpoint.Reservation{Request: objects.Request{Subnet: subnet}, UID: objects.UID("probe/" + subnet)})
		}
	})
}

// A probing is how a rule's backends are probed. Without mappings they are not.
type probing struct {
	// ready holds the backends that may be written.
	ready    []netip.Addr
	mappings map[string]string
	subnets  []string
	flaw     status.Refusal
}

// probingOf probes all backends or none, as northd leaves out one that it cannot probe.
func (b *Backends) probingOf(r *derive.Run, u rule, backends []backend) probing {
	var unprobed probing
	for _, each := range backends {
		unprobed.ready = append(unprobed.ready, each.ip)
	}
	if !u.isProbed {
		return unprobed
	}
	if at := slices.IndexFunc(backends, func(each backend) bool { return each.port == "" }); at >= 0 {
		r.Notice("no backend is probed, as %v is no Pod's or machine's own address", backends[at].ip)
		return unprobed
	}
	p := probing{mappings: map[string]string{}}
	for _, each := range backends {
		if !slices.Contains(p.subnets, each.subnet) {
			p.subnets = append(p.subnets, each.subnet)
		}
		given, isAnswered := b.Addresses.Assignments.ByEndpoint.Get(r, sourceOf(each.subnet))
		source := ipam.OfFamily(given.IPs(), each.ip.Is4())
		switch {
		case !isAnswered:
		case given.IsRefused() || !source.IsValid():
			p.flaw = status.Refuse(objects.ReasonSubnetFull, "no backend is probed, as the Subnet %s has no address to probe %v from",
				each.subnet, each.ip)
		default:
			p.ready = append(p.ready, each.ip)
			p.mappings[bracketed(each.ip)] = each.port + ":" + bracketed(source)
		}
	}
	slices.Sort(p.subnets)
	if p.flaw.IsRefused() {
		p.ready, p.mappings = unprobed.ready, nil
	}
	return p
}

func bracketed(ip netip.Addr) string {
	if ip.Is6() {
		return "[" + ip.String() + "]"
	}
	return ip.String()
}
