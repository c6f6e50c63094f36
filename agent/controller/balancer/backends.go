package balancer

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/nat"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A Backend that is no Pod or machine has no port and no Subnet.
type Backend struct {
	ip                 netip.Addr
	port, subnet, node string
}

// A pool is a rule's Vpc, and its backends there.
type pool struct {
	vpc      string
	backends []Backend
	// flaw is what is left out.
	flaw status.Refusal
	status.Refusal
}

// FindBackends gives each rule its Vpc, and its backends there.
func (rs *Rules) FindBackends(n Network) *Backends {
	b := &Backends{Rules: rs, Network: n}
	b.pools = derive.Map(rs.all, "balancer's backends", func(r *derive.Run, key objects.Key, u rule) (pool, bool) {
		if rs.site.IsSplit() {
			return pool{Refusal: status.Refuse(objects.ReasonNotInZones, "a zone cannot probe the backends of others: use a Service")}, true
		}
		return b.poolOf(r, key, u), true
	})
	b.OnRouters = derive.Map(rs.onRouters.Specs, "balancer on a router",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.RouterLBSpec]) (nat.Balancer, bool) {
			own := nat.Balancer{Seniority: a.Seniority, Spec: a.Spec, Held: rs.all.Must(r, key).held}
			for _, each := range b.pools.Must(r, key).backends {
				own.Backends = append(own.Backends, each.ip)
			}
			return own, true
		})
	return b
}

func (b *Backends) poolOf(r *derive.Run, key objects.Key, u rule) (p pool) {
	members := b.membersOf(r, key, u)
	p.vpc, p.Refusal = b.vpcOf(r, u, members)
	if p.IsRefused() {
		return p
	}
	listed := u.Listed()
	found := map[netip.Addr]bool{}
	for _, m := range members {
		for _, ip := range m.IPs {
			switch isWanted := len(listed) == 0 || slices.Contains(listed, ip); {
			case !isWanted || found[ip] && m.Vpc == p.vpc:
			case m.Vpc == p.vpc:
				found[ip] = true
				if m.CanServe {
					p.backends = append(p.backends, Backend{ip: ip, port: m.Port, subnet: m.Subnet, node: m.Node})
				}
			case len(listed) == 0:
				p.flaw = status.Refuse(objects.ReasonNotAllowed, "its backend %v is left out, as it is in the Vpc %s", ip, m.Vpc)
			}
		}
	}
	for _, ip := range listed {
		if !found[ip] && b.mayServe(r, p.vpc, ip) {
			p.backends = append(p.backends, Backend{ip: ip})
		}
		found[ip] = true
	}
	return p
}

// membersOf returns the Pods that a rule selects, or that have one of its endpoints, in whichever Vpc.
func (b *Backends) membersOf(r *derive.Run, key objects.Key, u rule) (members []endpoint.Member) {
	var pods []objects.Key
	if query, selects := b.queries.Get(r, key); selects {
		pods = b.Found.Of(r, query)
	}
	for _, ip := range u.Listed() {
		pods = append(pods, b.Addresses.Ports.At(r, ip)...)
	}
	for _, pod := range pods {
		if m, hasPort := b.Addresses.Ports.Members.Get(r, pod); hasPort && m.Node != "" && (!m.IsFurther || len(u.Endpoints) > 0) {
			members = append(members, m)
		}
	}
	return members
}

// BackendAt returns what has an address in a Vpc, unless nothing can serve there.
func (b *Backends) BackendAt(r *derive.Run, vpc string, ip netip.Addr) (Backend, bool) {
	for _, pod := range b.Addresses.Ports.At(r, ip) {
		m, hasPort := b.Addresses.Ports.Members.Get(r, pod)
		if hasPort && m.Vpc == vpc && pod.Kind == objects.KindNode {
			return Backend{ip: ip}, true
		}
		if hasPort && m.Vpc == vpc && m.Node != "" {
			return Backend{ip: ip, port: m.Port, subnet: m.Subnet, node: m.Node}, true
		}
	}
	return Backend{ip: ip}, b.mayServe(r, vpc, ip)
}

// mayServe is false for an address of the overlay that nothing has now, such as that of a machine which is stopped.
func (b *Backends) mayServe(r *derive.Run, vpc string, ip netip.Addr) bool {
	use, _ := b.Subnets.Networks.Find(r, vpc, ip)
	l, isInForce := b.Subnets.Layouts.Get(r, use.Owner.Name)
	if use.Owner.Kind != objects.KindSubnet || !isInForce || l.Vlan != "" {
		return true
	}
	return b.Addresses.Vips.IsVirtual(r, use.Owner.Name, ip)
}

// vpcOf returns the one that a rule names, or else that of its selected Pods, or else that of its namespace.
func (b *Backends) vpcOf(r *derive.Run, u rule, members []endpoint.Member) (string, status.Refusal) {
	if u.subnet != "" {
		l, exists := b.Subnets.Layouts.Get(r, u.subnet)
		if !exists || cmp.Or(u.vpc, l.Vpc) != l.Vpc {
			return "", status.Refuse(objects.ReasonSubnetNotFound, "its Vpc has no Subnet %.253q", u.subnet)
		}
		return l.Vpc, status.Refusal{}
	}
	if u.vpc != "" {
		if !b.Addresses.Tenancy.IsVpc.Has(r, u.vpc) {
			return "", status.Refuse(objects.ReasonVpcNotFound, "there is no Vpc %.253q", u.vpc)
		}
		return u.vpc, status.Refusal{}
	}
	var usual string
	if l, exists := b.Subnets.Layouts.Get(r, b.Addresses.Tenancy.SubnetsOf(r, u.PodsNamespace())[0]); exists {
		usual = l.Vpc
	}
	// Any tenant may have a listed address in a Vpc of its own, so only Pods that are selected count.
	var candidates []string
	for _, m := range members {
		if len(u.Endpoints) == 0 {
			candidates = append(candidates, m.Vpc)
		}
	}
	switch {
	// Once its Pods have drawn it out of its namespace's Vpc, no tenant can draw it into another.
	case slices.Contains(candidates, u.held.Vpc) || b.staysAway(r, u, usual):
		return u.held.Vpc, status.Refusal{}
	case len(candidates) > 0:
		return candidates[max(0, slices.Index(candidates, usual))], status.Refusal{}
	case usual == "":
		return "", status.Refuse(objects.ReasonSubnetInvalid, "its namespace has no Subnet that is in force, and so no Vpc")
	}
	return usual, status.Refusal{}
}

func (b *Backends) staysAway(r *derive.Run, u rule, usual string) bool {
	isOnlyByDefault := usual == objects.DefaultVpc && len(u.Endpoints) == 0 && !u.hasMoved
	return isOnlyByDefault && u.held.Vpc != usual && b.Addresses.Tenancy.IsVpc.Has(r, u.held.Vpc)
}
