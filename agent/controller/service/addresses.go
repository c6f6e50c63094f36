package service

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// A service is one that has addresses, or why it has none.
type service struct {
	ips []netip.Addr
	vpc string
	status.Refusal
}

// declareServiceAddresses gives each Service that names none an address, where Kubernetes does not.
func (sv *serving) declareServiceAddresses() *derive.Table[objects.Key, service] {
	spaces := derive.NewInput[bool, ipam.Space](sv.engine, "Service addresses")
	grants := map[bool]*address.AddressGrants{}
	for _, network := range sv.serviceCIDR {
		hosts := objects.Block{CIDR: network}.Hosts()
		spaces.Set(network.Addr().Is4(), ipam.NewSpace(hosts, hosts.From(), nil).TakingAny())
	}
	for _, is4 := range []bool{true, false} {
		grants[is4] = derive.Allocate(derive.Map(sv.services, "Service's claim",
			func(_ *derive.Run, _ objects.Key, s *objects.Service) (derive.Claim[bool, netip.Addr], bool) {
				claim := derive.Claim[bool, netip.Addr]{
					Pool: is4, Held: ipam.OfFamily(s.Status.ClusterIPs, is4), Want: ipam.OfFamily(s.GivenIPs(), is4),
				}
				if claim.Want.IsValid() {
					claim.Need = derive.Exactly
				}
				return claim, !sv.hasRuntime && sv.site.Decides && s.IsVirtual() &&
					(claim.Want.IsValid() || len(s.GivenIPs()) == 0 && sv.drawsFamily(s.Spec, is4))
			}), spaces.Table, "Service's address")
	}
	return derive.Map(sv.services, "Service", func(r *derive.Run, key objects.Key, s *objects.Service) (v service, _ bool) {
		if s.AsksForProbes() {
			sv.askForProbes.Add(r, key)
		}
		if s.AsksForVips() {
			sv.askForVips.Add(r, key)
		}
		if !s.HasValidSpec() {
			return service{Refusal: status.RejectionOf(s, "")}, true
		} else if !s.IsVirtual() {
			return v, true
		}
		v.ips = s.GivenIPs()
		if !sv.site.Decides && !sv.hasRuntime {
			v.ips = s.Status.ClusterIPs
		}
		for _, is4 := range []bool{true, false} {
			switch grant, isClaimed := grants[is4].Get(r, key); {
			case !isClaimed:
			case grant.Refusal == derive.Taken:
				return service{Refusal: status.Refuse(objects.ReasonAddressInUse, "another Service has its address")}, true
			case len(s.GivenIPs()) > 0:
			case grant.Refusal != derive.Granted:
				return service{Refusal: status.Refuse(objects.ReasonSubnetFull, "service-cidr has no address of its IP family left")}, true
			default:
				v.ips = append(v.ips, grant.ID)
			}
		}
		return v, true
	})
}

func (sv *serving) drawsFamily(spec objects.ServiceSpec, is4 bool) bool {
	isOffered := slices.ContainsFunc(sv.serviceCIDR, func(p netip.Prefix) bool { return p.Addr().Is4() == is4 })
	switch {
	case spec.IPFamilyPolicy == "RequireDualStack":
		return true
	case spec.IPFamilyPolicy == "PreferDualStack":
		return isOffered
	case len(spec.IPFamilies) > 0:
		return slices.Contains(spec.IPFamilies, objects.FamilyName(is4))
	}
	return len(sv.serviceCIDR) > 0 && sv.serviceCIDR[0].Addr().Is4() == is4
}

// admitServices gives each Service its Vpc, and refuses a cluster address that is something else's there.
func (sv *serving) admitServices(grants *derive.Table[objects.Key, admit.Grant], homes *derive.Table[objects.Key, serviceVpc],
) *derive.Table[objects.Key, service] {
	held := derive.NewCollector[netip.Addr, objects.Key](sv.engine, "external address")
	derive.Each(grants, "external address", func(r *derive.Run, key objects.Key, g admit.Grant) {
		for _, entry := range g.Held {
			held.Emit(r, entry.At.Addr(), key)
		}
	})
	holders := derive.Merge(held, func(_ netip.Addr, keys []objects.Key) (objects.Key, error) { return keys[0], nil })
	return derive.Map(sv.declareServiceAddresses(), "admitted Service", func(r *derive.Run, key objects.Key, v service) (service, bool) {
		if v.IsRefused() {
			return v, true
		}
		h := homes.OrZero(r, key)
		v.vpc, v.Refusal = h.vpc, h.Refusal
		if v.IsRefused() {
			return service{Refusal: v.Refusal}, true
		}
		for _, ip := range v.ips {
			if cause := sv.networks.Check(r, v.vpc, ip, false); cause != "" {
				return service{Refusal: status.Refuse(objects.ReasonAddressInUse, "its cluster address %s", cause)}, true
			}
			if v.vpc == objects.DefaultVpc && sv.publicAddresses.Has(r, ip) {
				const format = "its cluster address %v is a Vpc's public one, or a SwitchLBRule's"
				return service{Refusal: status.Refuse(objects.ReasonAddressInUse, format, ip)}, true
			}
			// An address of the Service range is for cluster addresses, whoever has named it first.
			if sv.hasRuntime || ipam.IsWithin(ip, sv.serviceCIDR) {
				continue
			}
			if cause := sv.networks.CheckChoice(r, v.vpc, ip, sv.trusted.Has(r, key.Namespace)); cause != "" {
				return service{Refusal: status.Refuse(objects.ReasonNotAllowed, "its cluster address %s", cause)}, true
			}
			if link, isOnLink := sv.networks.LinkOf(r, v.vpc, ip); isOnLink {
				return service{
					Refusal: status.Refuse(objects.ReasonAddressInUse, "its cluster address %v is in the hosts' network %v", ip, link),
				}, true
			}
			s := sv.services.Must(r, key)
			if why := sv.leasing.checkClusterIP(r, s, ip); why.IsRefused() {
				return service{Refusal: why}, true
			}
			if holder, ok := holders.Get(r, ip); ok && holder != key {
				return service{
					Refusal: status.Refuse(objects.ReasonAddressInUse, "its cluster address %v is an address of the %v", ip, holder),
				}, true
			}
		}
		return v, true
	})
}

// declareEntries decides on the external addresses and node ports as each host does, and records what those cannot know.
func (sv *serving) declareEntries(admitted *derive.Table[objects.Key, service], grants *derive.Table[objects.Key, admit.Grant],
	strays *derive.Table[objects.Key, foreignBackends], asked extras,
) *derive.Table[objects.Key, admit.Verdict] {
	requests := derive.Map(admitted, "served Service", func(r *derive.Run, key objects.Key, v service) (admit.Request, bool) {
		s := sv.services.Must(r, key)
		isServed := v.vpc == objects.DefaultVpc && s.IsVirtual()
		grant := grants.OrZero(r, key)
		q := admit.Request{
			Service: s, ClusterIPs: v.ips, IsTrusted: sv.trusted.Has(r, key.Namespace), Barred: sv.leasing.barred(r, s, grant),
		}
		given, _ := s.ExternalIPs()
		for _, ip := range given {
			if !q.IsTrusted && (sv.egressAddresses.Has(r, ip) || sv.publicAddresses.Has(r, ip)) {
				q.Barred = append(q.Barred, ip)
			}
		}
		return q, isServed
	})
	verdicts := admit.Entries(sv.engine, requests, grants, sv.networks)
	if !sv.site.Decides {
		return verdicts
	}
	derive.Each(admitted, "Service's grant", func(r *derive.Run, key objects.Key, served service) {
		s := sv.services.Must(r, key)
		q := requests.OrZero(r, key)
		v := verdicts.OrZero(r, key)
		grant := admit.Grant{Held: slices.DeleteFunc(slices.Clone(v.Entries), func(e admit.Entry) bool { return !e.At.Addr().IsValid() })}
		grant.HasStrays = strays.Has(r, key)
		grant.IsTrusted = q.IsTrusted && (len(grant.Held) > 0 || slices.ContainsFunc(v.Entries, admit.Entry.IsPrivileged))
		// An address from a pool is held by its lease alone, or the Service could keep it among its externalIPs.
		leased := s.PoolIPs()
		grant.Held = slices.DeleteFunc(grant.Held, func(e admit.Entry) bool {
			return slices.Contains(leased, e.At.Addr()) || sv.balancerPools.Lessees.Has(r, e.At.Addr())
		})
		grant.Barred = q.Barred
		probes, vips := asked.of(r, s)
		grant.Probed = probes.subnets
		grant.AtVips, grant.VipsVpc = vips.entries, served.vpc
		// In Kubernetes its status is an annotation, which a tenant can write, and which goes when the Service is replaced.
		if sv.hasRuntime && s.IsVirtual() {
			grant.UID, grant.Vpc = s.UID, served.vpc
		}
		if q.Service != nil && s.Announcement() != objects.NotAnnounced {
			grant.BGP = objects.ParseAnnouncement(sv.tenancy.AnnouncementOf(r, &s.Meta, sv.tenancy.SubnetsOf(r, key.Namespace)...))
		}
		if grant.BGP != objects.NotAnnounced && !q.IsTrusted && len(s.Spec.ExternalIPs) > 0 {
			r.Notice("its externalIPs are not announced: that needs %s on its Namespace", objects.AnnotationTrusted)
		}
		if record := grant.Record(key); record != nil {
			sv.statuses.WantIP(r, record)
		}
	})
	return verdicts
}
