package service

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A serviceLeases is the leases of a Service, IPv4 first, and why it lacks something that it asks for.
type serviceLeases struct {
	leases []admit.Lease
	status.Refusal
}

// A leaseRequest is what a Service has from the pools, and what it claims beside or instead of that.
type leaseRequest struct {
	held   []admit.Lease
	wishes []derive.Claim[poolFamily, netip.Addr]
	status.Refusal
}

// A leaseClaim is a Service's for the address that it has or for a new one, or else stands for one that is skipped.
type leaseClaim struct {
	service     objects.Key
	is4, isWish bool
	skipped     netip.Addr
}

// declareLeases gives the Services their addresses, and records them. No edit of a pool takes one away.
func (b *leasing) declareLeases(admitted *derive.Table[objects.Key, service],
	backends *derive.Table[feed.ServicePort, []feed.Backend], strays *derive.Table[objects.Key, foreignBackends],
) *derive.Table[objects.Key, serviceLeases] {
	b.declareRoom()
	claims := derive.NewCollector[leaseClaim, derive.Claim[poolFamily, netip.Addr]](b.engine, "claim on a pool")
	derive.Each(b.skipped, "skipped address's claim", func(r *derive.Run, ip netip.Addr, _ string) {
		p, _ := b.balancerPools.all(r).containing(ip)
		reserve := derive.Claim[poolFamily, netip.Addr]{Pool: poolFamily{p.Key.Name, ip.Is4()}, Want: ip, Need: derive.Reserve}
		claims.Emit(r, leaseClaim{skipped: ip}, reserve)
	})
	applications := derive.Map(admitted, "application", func(r *derive.Run, key objects.Key, v service) (leaseRequest, bool) {
		s := b.services.Must(r, key)
		if !b.site.Decides || !s.IsForPools() || len(b.balancerPools.all(r)) == 0 && !s.AsksForSubnet() {
			return leaseRequest{}, false
		}
		a := b.apply(r, s, v)
		for _, l := range a.held {
			claim := derive.Claim[poolFamily, netip.Addr]{Pool: poolFamily{l.Pool, l.IP.Is4()}, Held: l.IP}
			claims.Emit(r, leaseClaim{service: key, is4: l.IP.Is4()}, claim)
		}
		for _, wish := range a.wishes {
			claims.Emit(r, leaseClaim{service: key, is4: wish.Pool.is4, isWish: true}, wish)
		}
		return a, true
	})
	grants := derive.Allocate(derive.Unique(claims), b.poolSpaces, "address from a pool")
	granted := derive.Map(applications, "granted leases", func(r *derive.Run, key objects.Key, a leaseRequest) (serviceLeases, bool) {
		return b.settle(r, key, a, grants), true
	})
	b.declarePoolReports(granted)
	placed := b.declareHolders(granted, admitted, backends, strays)
	derive.Each(placed, "record of leases", func(r *derive.Run, key objects.Key, t serviceLeases) {
		if len(t.leases) > 0 && !b.isUnsure(r) {
			record := admit.RecordLeases(key, t.leases)
			b.statuses.WantIP(r, record)
		}
	})
	derive.Each(b.balancerPools.recorded, "kept record of leases", func(r *derive.Run, key objects.Key, leases []admit.Lease) {
		if b.isUnsure(r) {
			record := admit.RecordLeases(key, leases)
			b.statuses.WantIP(r, record)
		}
	})
	return placed
}

// isUnsure reports whether there may be pools, records or egress addresses that cannot be listed. All leases then stay as they are.
func (b *leasing) isUnsure(r *derive.Run) bool {
	gap := b.feed.Gaps.OrZero(r, objects.KindBalancerPool)
	return gap.Extent == objects.Absent || slices.ContainsFunc(
		[]objects.Kind{objects.KindBalancerPool, objects.KindIP, objects.KindEgressIP},
		func(kind objects.Kind) bool { return b.kindsInDoubt.Has(r, kind) })
}

// heldBy returns a Service's leases, each with the pool that has its address now, or else with the one that gave it.
func (b *leasing) heldBy(r *derive.Run, s *objects.Service) (held []admit.Lease) {
	leases, isRecorded := b.balancerPools.recorded.Get(r, s.Key())
	// If the record is lost, the status tells.
	for _, ip := range b.shownBy(s) {
		if !isRecorded && !b.balancerPools.Lessees.Has(r, ip) && !b.skipped.Has(r, ip) {
			leases = append(leases, admit.Lease{IP: ip})
		}
	}
	for _, l := range leases {
		p, exists := b.balancerPools.all(r).containing(l.IP)
		if !exists {
			p, exists = b.balancerPools.all(r).named(l.Pool)
		}
		if exists {
			l.Pool = p.Key.Name
			held = append(held, l)
		}
	}
	return held
}

// shownBy is PoolIPs, but does not believe a manifest that has the annotations of Kubernetes' store.
func (b *leasing) shownBy(s *objects.Service) []netip.Addr {
	if b.hasRuntime {
		return s.PoolIPs()
	}
	return s.Status.LoadBalancer.IPs()
}

func (b *leasing) apply(r *derive.Run, s *objects.Service, v service) leaseRequest {
	a := leaseRequest{held: b.heldBy(r, s)}
	request, err := s.BalancerRequest()
	scope, unknown := b.balancerPools.scopeOf(r, s)
	switch {
	case len(v.ips) == 0:
		return a // it is refused for another cause, and keeps what it has
	case v.vpc != objects.DefaultVpc:
		a.Refusal = status.Refuse(objects.ReasonNotAllowed, "it gets no address from a pool, as the hosts have no way into the Vpc %s",
			v.vpc)
		return a
	case err != nil:
		a.Refusal = status.Refuse(objects.ReasonInvalidRequest, "its request for a load balancer's address cannot be read: %v", err)
		return a
	case unknown.IsRefused():
		a.Refusal = unknown
		return a
	}
	lacksFamily := func(ip netip.Addr) bool { return !ipam.OfFamily(v.ips, ip.Is4()).IsValid() }
	a.held = slices.DeleteFunc(a.held, func(l admit.Lease) bool { return lacksFamily(l.IP) })
	if at := slices.IndexFunc(request.IPs, lacksFamily); at >= 0 {
		a.Refusal = status.Refuse(objects.ReasonInvalidRequest, "it asks for %v, and has no cluster address of that IP family",
			request.IPs[at])
	}
	isAsAsked := func(l admit.Lease) bool { return cmp.Or(request.Pool, l.Pool) == l.Pool && scope.allows(l.IP) }
	var unoffered status.Refusal
	for _, cluster := range v.ips {
		is4 := cluster.Is4()
		want := ipam.OfFamily(request.IPs, is4)
		held := leaseOf(a.held, is4)
		if held.IP.IsValid() && cmp.Or(want, held.IP) == held.IP && isAsAsked(held) {
			continue
		}
		p, why := b.choosePool(r, s.Namespace, request.Pool, scope, want, is4)
		wish := derive.Claim[poolFamily, netip.Addr]{Pool: poolFamily{p.Key.Name, is4}, Want: want}
		if want.IsValid() {
			wish.Need = derive.Exactly
		}
		switch {
		case !why.IsRefused():
			a.wishes = append(a.wishes, wish)
		case why.Reason == objects.ReasonNoPool && !want.IsValid():
			unoffered = why
		default:
			a.Refusal = cmp.Or(a.Refusal, why)
		}
	}
	// One IP family will do, unless it insists on both.
	isMet := len(a.wishes) > 0 || slices.ContainsFunc(a.held, isAsAsked)
	if !isMet || s.Spec.IPFamilyPolicy == "RequireDualStack" {
		a.Refusal = cmp.Or(a.Refusal, unoffered)
	}
	return a
}

func leaseOf(leases []admit.Lease, is4 bool) admit.Lease {
	for _, l := range leases {
		if l.IP.Is4() == is4 {
			return l
		}
	}
	return admit.Lease{}
}

// choosePool takes the name and the address that are asked for, if any.
func (b *leasing) choosePool(r *derive.Run, namespace, name string, scope poolScope, want netip.Addr, is4 bool,
) (balancerPool, status.Refusal) {
	if name == "" && !want.IsValid() {
		return b.chooseAutomatic(r, namespace, scope, is4)
	}
	p, exists := b.balancerPools.all(r).named(name)
	if name == "" {
		p, exists = b.balancerPools.all(r).containing(want)
	}
	switch {
	case !exists && name == "":
		return p, status.Refuse(objects.ReasonNoPool, "it asks for %v, which no LoadBalancerPool has", want)
	case !exists && b.balancerPools.kind.Objects.Has(r, objects.KindBalancerPool.Named(name)):
		return p, status.Refuse(objects.ReasonNoPool, "the LoadBalancerPool %q is not in force: see its status", name)
	case !exists:
		return p, status.Refuse(objects.ReasonNoPool, "there is no LoadBalancerPool %q", name)
	case !p.IsFor(namespace):
		return p, status.Refuse(objects.ReasonNotAllowed, "the %v is not for its namespace", p.Key)
	case p.isTerminating:
		return p, status.Refuse(objects.ReasonNoPool, "the %v is deleted, and gives out no more addresses", p.Key)
	case want.IsValid() && !p.has(want):
		return p, status.Refuse(objects.ReasonNoPool, "it asks for %v, which the %v does not have", want, p.Key)
	case !p.hasFamily(is4):
		return p, status.Refuse(objects.ReasonNoPool, "the %v has no %s addresses", p.Key, objects.FamilyName(is4))
	case want.IsValid() && !scope.allows(want):
		return p, status.Refuse(objects.ReasonInvalidRequest, "it asks for %v, which is outside the %s", want, scope.name)
	case !want.IsValid() && !scope.covers(p, is4):
		return p, status.Refuse(objects.ReasonNoPool, "the %v has addresses outside the %s", p.Key, scope.name)
	}
	return p, status.Refusal{}
}

// chooseAutomatic prefers a pool that names the namespace to one that is for all. To name a Subnet is to ask for its pools.
func (b *leasing) chooseAutomatic(r *derive.Run, namespace string, scope poolScope, is4 bool) (balancerPool, status.Refusal) {
	offers := slices.DeleteFunc(slices.Clone(b.balancerPools.all(r)), func(p balancerPool) bool {
		isOnOffer := (p.IsAutomatic() || scope.isSet()) && scope.covers(p, is4)
		return p.isTerminating || !isOnOffer || !p.IsFor(namespace) || !p.hasFamily(is4)
	})
	if len(offers) == 0 && scope.isSet() {
		const format = "no LoadBalancerPool gives its namespace %s addresses within the excludeIps of the %s"
		return balancerPool{}, status.Refuse(objects.ReasonNoPool, format, objects.FamilyName(is4), scope.name)
	}
	if len(offers) == 0 {
		const format = "no LoadBalancerPool gives its namespace %s addresses unasked"
		return balancerPool{}, status.Refuse(objects.ReasonNoPool, format, objects.FamilyName(is4))
	}
	slices.SortStableFunc(offers, func(x, y balancerPool) int {
		return derive.Rank(len(x.Namespaces) == 0) - derive.Rank(len(y.Namespaces) == 0)
	})
	if p, ok := offers.find(func(p balancerPool) bool { return b.hasRoom.Has(r, poolFamily{p.Key.Name, is4}) }); ok {
		return p, status.Refusal{}
	}
	return offers[0], status.Refusal{}
}

// settle leaves a Service the address that it has for as long as it cannot get the one that it asks for.
func (b *leasing) settle(r *derive.Run, key objects.Key, a leaseRequest, grants *derive.Table[leaseClaim, derive.Grant[netip.Addr]],
) serviceLeases {
	t := serviceLeases{Refusal: a.Refusal}
	for _, is4 := range []bool{true, false} {
		lease := leaseOf(a.held, is4)
		kept := grants.OrZero(r, leaseClaim{service: key, is4: is4})
		lease.IP = kept.ID
		for _, wish := range a.wishes {
			if wish.Pool.is4 != is4 {
				continue
			}
			grant := grants.OrZero(r, leaseClaim{service: key, is4: is4, isWish: true})
			if grant.Refusal == derive.Granted {
				lease = admit.Lease{IP: grant.ID, Pool: wish.Pool.pool}
			} else {
				t.Refusal = cmp.Or(t.Refusal, b.explainRefusal(r, wish))
			}
		}
		if lease.IP.IsValid() {
			t.leases = append(t.leases, lease)
		}
	}
	return t
}

func (b *leasing) explainRefusal(r *derive.Run, wish derive.Claim[poolFamily, netip.Addr]) status.Refusal {
	if !wish.Want.IsValid() {
		const format = "the LoadBalancerPool %q has no %s address left"
		return status.Refuse(objects.ReasonPoolFull, format, wish.Pool.pool, objects.FamilyName(wish.Pool.is4))
	}
	cause := b.skipped.OrZero(r, wish.Want)
	if lessee, ok := b.balancerPools.Lessees.Get(r, wish.Want); ok {
		cause = "an address of the " + lessee.String()
	}
	return status.Refuse(objects.ReasonAddressInUse, "it asks for %v, which is %s", wish.Want, cmp.Or(cause, "given to another Service"))
}

// ingressOf returns the addresses for a Service's status. Those follow the record, so no address is shown that could still go to another.
func (b *leasing) ingressOf(r *derive.Run, s *objects.Service, t serviceLeases) []netip.Addr {
	if len(t.leases) == 0 && len(b.shownBy(s)) == 0 {
		return nil
	}
	recorded := b.balancerPools.recorded.OrZero(r, s.Key())
	ips := admit.LeasedIPs(t.leases)
	if b.isUnsure(r) || len(ips) > 0 && !slices.Equal(ips, admit.LeasedIPs(recorded)) {
		return b.shownBy(s)
	}
	return ips
}

// barred returns the external addresses that a Service names, and that are for the pools to give. One that it had before a pool came stays.
func (b *leasing) barred(r *derive.Run, s *objects.Service, grant admit.Grant) (ips []netip.Addr) {
	given, balanced := s.ExternalIPs()
	written := balanced
	if !b.hasRuntime {
		written = s.Status.LoadBalancer.IPs()
	}
	for _, ip := range slices.Concat(given, balanced) {
		lessee, isLeased := b.balancerPools.Lessees.Get(r, ip)
		_, isInPool := b.balancerPools.all(r).containing(ip)
		isOwnStatus := slices.Contains(written, ip)
		isHeld := slices.ContainsFunc(grant.Held, func(e admit.Entry) bool { return e.At.Addr() == ip })
		if isLeased && lessee != s.Key() || !isLeased && isInPool && !isOwnStatus && !isHeld {
			ips = append(ips, ip)
		}
	}
	return ips
}

// checkClusterIP refuses a cluster address that is for the pools to give, unless the Service had it first.
func (b *leasing) checkClusterIP(r *derive.Run, s *objects.Service, ip netip.Addr) status.Refusal {
	if lessee, ok := b.balancerPools.Lessees.Get(r, ip); ok {
		return status.Refuse(objects.ReasonAddressInUse, "its cluster address %v is an address of the %v", ip, lessee)
	}
	if p, ok := b.balancerPools.all(r).containing(ip); ok && !slices.Contains(s.Status.ClusterIPs, ip) {
		return status.Refuse(objects.ReasonAddressInUse, "its cluster address %v belongs to the %v", ip, p.Key)
	}
	return status.Refusal{}
}
