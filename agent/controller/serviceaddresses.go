package controller

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// A service is one that has addresses, or why it has none.
type service struct {
	ips []netip.Addr
	vpc string
	refusal
}

type serviceTables struct {
	isVpc     *derive.Table[string, struct{}]
	wantedIPs *derive.Collector[objects.Key, *objects.IP]
}

// declareServiceAddresses gives each Service that names none an address, where Kubernetes does not.
func (c *controller) declareServiceAddresses() *derive.Table[objects.Key, service] {
	spaces, grants := derive.NewInput[bool, ipam.Space](c.engine, "Service addresses"), map[bool]*addressGrants{}
	for _, network := range c.ServiceCIDR {
		hosts := objects.Block{CIDR: network}.Hosts()
		spaces.Set(network.Addr().Is4(), ipam.NewSpace(hosts, hosts.From(), nil).TakingAny())
	}
	for _, is4 := range []bool{true, false} {
		grants[is4] = derive.Allocate(derive.Map(c.services, "Service's claim", func(_ *derive.Run, _ objects.Key, s *objects.Service) (derive.Claim[bool, netip.Addr], bool) {
			claim := derive.Claim[bool, netip.Addr]{Pool: is4, Held: ofFamily(s.Status.ClusterIPs, is4), Want: ofFamily(s.GivenIPs(), is4)}
			if claim.Want.IsValid() {
				claim.Need = derive.Exactly
			}
			return claim, !c.hasRuntime && !c.isZone() && s.IsVirtual() && (claim.Want.IsValid() || len(s.GivenIPs()) == 0 && c.drawsFamily(s.Spec, is4))
		}), spaces.Table, "Service's address")
	}
	return derive.Map(c.services, "Service", func(r *derive.Run, key objects.Key, s *objects.Service) (v service, _ bool) {
		if !s.HasValidSpec() {
			return service{refusal: rejectionOf(s, "")}, true
		} else if !s.IsVirtual() {
			return v, true
		}
		if v.ips = s.GivenIPs(); c.isZone() && !c.hasRuntime {
			v.ips = s.Status.ClusterIPs
		}
		for _, is4 := range []bool{true, false} {
			switch grant, isClaimed := grants[is4].Get(r, key); {
			case !isClaimed:
			case grant.Refusal == derive.Taken:
				return service{refusal: refuse(objects.ReasonAddressInUse, "another Service has its address")}, true
			case len(s.GivenIPs()) > 0:
			case grant.Refusal != derive.Granted:
				return service{refusal: refuse(objects.ReasonSubnetFull, "service-cidr has no address of its IP family left")}, true
			default:
				v.ips = append(v.ips, grant.ID)
			}
		}
		return v, true
	})
}

func (c *controller) drawsFamily(spec objects.ServiceSpec, is4 bool) bool {
	isOffered := slices.ContainsFunc(c.ServiceCIDR, func(p netip.Prefix) bool { return p.Addr().Is4() == is4 })
	switch {
	case spec.IPFamilyPolicy == "RequireDualStack":
		return true
	case spec.IPFamilyPolicy == "PreferDualStack":
		return isOffered
	case len(spec.IPFamilies) > 0:
		return slices.Contains(spec.IPFamilies, map[bool]string{true: "IPv4", false: "IPv6"}[is4])
	}
	return len(c.ServiceCIDR) > 0 && c.ServiceCIDR[0].Addr().Is4() == is4
}

// admitServices gives each Service its Vpc, and refuses a cluster address that is something else's there.
func (c *controller) admitServices(grants *derive.Table[objects.Key, admit.Grant], homes *derive.Table[objects.Key, home],
	pools *balancerPools,
) *derive.Table[objects.Key, service] {
	held := derive.NewCollector[netip.Addr, objects.Key](c.engine, "external address")
	derive.Each(grants, "external address", func(r *derive.Run, key objects.Key, g admit.Grant) {
		for _, entry := range g.Held {
			held.Emit(r, entry.At.Addr(), key)
		}
	})
	holders := derive.Merge(held, func(_ netip.Addr, keys []objects.Key) (objects.Key, error) { return keys[0], nil })
	return derive.Map(c.declareServiceAddresses(), "admitted Service", func(r *derive.Run, key objects.Key, v service) (service, bool) {
		if v.reason != "" {
			return v, true
		}
		h, _ := homes.Get(r, key)
		v.vpc, v.refusal = h.vpc, h.refusal
		if v.reason != "" {
			return service{refusal: v.refusal}, true
		}
		for _, ip := range v.ips {
			if cause := c.networks.Check(r, v.vpc, ip, false); cause != "" {
				return service{refusal: refuse(objects.ReasonAddressInUse, "its cluster address %s", cause)}, true
			}
			// An address of the Service range is for cluster addresses, whoever has named it first.
			if c.hasRuntime || isWithin(ip, c.ServiceCIDR) {
				continue
			}
			if cause := c.networks.CheckChoice(r, v.vpc, ip, c.trusted.Has(r, key.Namespace)); cause != "" {
				return service{refusal: refuse(objects.ReasonNotAllowed, "its cluster address %s", cause)}, true
			}
			if link, isOnLink := c.networks.LinkOf(r, v.vpc, ip); isOnLink {
				return service{refusal: refuse(objects.ReasonAddressInUse, "its cluster address %v is in the hosts' network %v", ip, link)}, true
			}
			s, _ := c.services.Get(r, key)
			if why := pools.checkClusterIP(r, s, ip); why.reason != "" {
				return service{refusal: why}, true
			}
			if holder, ok := holders.Get(r, ip); ok && holder != key {
				return service{refusal: refuse(objects.ReasonAddressInUse, "its cluster address %v is an address of the %v", ip, holder)}, true
			}
		}
		return v, true
	})
}

// declareEntries decides on the external addresses and node ports as each host does, and records what those cannot know.
func (c *controller) declareEntries(admitted *derive.Table[objects.Key, service], grants *derive.Table[objects.Key, admit.Grant],
	strays *derive.Table[objects.Key, strays], pools *balancerPools, egress *egressIPs,
) *derive.Table[objects.Key, admit.Verdict] {
	requests := derive.Map(admitted, "served Service", func(r *derive.Run, key objects.Key, v service) (admit.Request, bool) {
		s, _ := c.services.Get(r, key)
		isServed := v.vpc == objects.DefaultVpc && s.IsVirtual()
		grant, _ := grants.Get(r, key)
		q := admit.Request{Service: s, ClusterIPs: v.ips, IsTrusted: c.trusted.Has(r, key.Namespace), Barred: pools.barred(r, s, grant)}
		given, _ := s.ExternalIPs()
		for _, ip := range given {
			if !q.IsTrusted && egress.addresses.Has(r, ip) {
				q.Barred = append(q.Barred, ip)
			}
		}
		return q, isServed
	})
	verdicts := admit.Entries(c.engine, requests, grants, c.networks)
	if c.isZone() {
		return verdicts
	}
	derive.Each(admitted, "Service's grant", func(r *derive.Run, key objects.Key, served service) {
		s, _ := c.services.Get(r, key)
		q, _ := requests.Get(r, key)
		v, _ := verdicts.Get(r, key)
		grant := admit.Grant{Held: slices.DeleteFunc(slices.Clone(v.Entries), func(e admit.Entry) bool { return !e.At.Addr().IsValid() })}
		grant.HasStrays = strays.Has(r, key)
		grant.IsTrusted = q.IsTrusted && (len(grant.Held) > 0 || slices.ContainsFunc(v.Entries, admit.Entry.IsPrivileged))
		// An address from a pool is held by its lease alone, or the Service could keep it among its externalIPs.
		leased := s.PoolIPs()
		grant.Held = slices.DeleteFunc(grant.Held, func(e admit.Entry) bool {
			return slices.Contains(leased, e.At.Addr()) || pools.lessees.Has(r, e.At.Addr())
		})
		grant.Barred = q.Barred
		// In Kubernetes its status is an annotation, which a tenant can write, and which goes when the Service is replaced.
		if c.hasRuntime && s.IsVirtual() {
			grant.UID, grant.Vpc = s.UID, served.vpc
		}
		if q.Service != nil && s.Announcement() != objects.NotAnnounced {
			grant.BGP = objects.ParseAnnouncement(c.announcementOf(r, &s.Meta, c.subnetsOf(r, key.Namespace)...))
		}
		if grant.BGP != objects.NotAnnounced && !q.IsTrusted && len(s.Spec.ExternalIPs) > 0 {
			r.Notice("its externalIPs are not announced: that needs %s on its Namespace", objects.AnnotationTrusted)
		}
		if record := grant.Record(key); record != nil {
			c.wantedIPs.Emit(r, record.Key(), record)
		}
	})
	return verdicts
}
