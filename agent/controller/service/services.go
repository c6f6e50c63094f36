package service

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/balancer"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
)

// serving decides which addresses each Service is served at.
type serving struct {
	engine          *derive.Engine
	feed            *feed.Feed
	site            site.Site
	hasRuntime      bool
	serviceCIDR     []netip.Prefix
	records         admit.Records
	services        *derive.Table[objects.Key, *objects.Service]
	frozenKinds     *derive.Input[objects.Kind, struct{}]
	trusted         *derive.Table[string, struct{}]
	networks        admit.Networks
	tenancy         *address.Tenancy
	statuses        *status.Writer
	selectors       *selectors
	balancerPools   *Pools
	egressAddresses *derive.Table[netip.Addr, egress.Address]
	publicAddresses *derive.Table[netip.Addr, struct{}]
	finder          *backendFinder
	leasing         *leasing
	balancers       *balancers
	rules           *balancer.Backends
	// These take the Services with the annotations, so that the others cost those rules nothing.
	askForProbes, askForVips derive.Set[objects.Key]
}

func declareServing(engine *derive.Engine, feed *feed.Feed, site site.Site, hasRuntime bool, serviceCIDR []netip.Prefix,
	records admit.Records, services *derive.Table[objects.Key, *objects.Service],
	frozenKinds *derive.Input[objects.Kind, struct{}], trusted *derive.Table[string, struct{}], networks admit.Networks,
	tenancy *address.Tenancy, statuses *status.Writer, selectors *selectors, balancerPools *Pools,
	egressAddresses *derive.Table[netip.Addr, egress.Address], finder *backendFinder, leasing *leasing, balancers *balancers,
	publicAddresses *derive.Table[netip.Addr, struct{}], rules *balancer.Backends,
) {
	sv := &serving{
		engine: engine, feed: feed, site: site, hasRuntime: hasRuntime, serviceCIDR: serviceCIDR, records: records, services: services,
		frozenKinds: frozenKinds, trusted: trusted, networks: networks, tenancy: tenancy, statuses: statuses, selectors: selectors,
		balancerPools: balancerPools, egressAddresses: egressAddresses, finder: finder, leasing: leasing, balancers: balancers,
		publicAddresses: publicAddresses, rules: rules,
		askForProbes: derive.NewSet[objects.Key](engine, "Service that asks for probes"),
		askForVips:   derive.NewSet[objects.Key](engine, "Service that asks for Vips"),
	}
	sv.declareServices()
}

// extras is what some Services ask for by annotations.
type extras struct {
	probes *derive.Table[objects.Key, probing]
	vips   *derive.Table[objects.Key, vipPorts]
}

// of reads nothing for a Service that does not ask.
func (e extras) of(r *derive.Run, s *objects.Service) (probes probing, vips vipPorts) {
	if s.AsksForProbes() {
		probes = e.probes.Must(r, s.Key())
	}
	if s.AsksForVips() {
		vips = e.vips.Must(r, s.Key())
	}
	return probes, vips
}

// declareServices gives each its Vpc, its addresses and its backends, and writes its load balancers and its status.
func (sv *serving) declareServices() {
	grants := sv.records.Grants
	pods := sv.finder.newPodFinder()
	homes := sv.finder.declareVpcs(sv.selectors.byService, grants, pods)
	backends := feed.Backends(sv.feed, sv.finder.withinBudget(sv.finder.declareEndpoints(sv.selectors.byService, homes)))
	admitted := sv.admitServices(grants, homes)
	strays := sv.finder.declareForeignBackends(admitted, backends, pods)
	asked := extras{probes: sv.declareProbes(admitted, backends, strays), vips: sv.declareVips(admitted)}
	entries := sv.declareEntries(admitted, grants, strays, asked)
	sv.leasing.declareSkipped(admitted, grants)
	tenancies := sv.leasing.declareLeases(admitted, backends, strays)
	sv.balancers.declareHostPorts(entries)
	derive.Each(admitted, "load balancers", func(r *derive.Run, key objects.Key, v service) {
		if sv.frozenKinds.Has(r, key.Kind) {
			return
		}
		s := sv.services.Must(r, key)
		verdict := entries.OrZero(r, key)
		stray := strays.OrZero(r, key)
		state := cmp.Or(status.RejectionOf(s, ""), v.Refusal)
		if verdict.Refusal != "" {
			state = cmp.Or(state, status.Refuse(objects.ReasonAddressInUse, "%s, so it is not served there", verdict.Refusal))
		}
		leased := tenancies.OrZero(r, key)
		probes, vips := asked.of(r, s)
		state = cmp.Or(state, stray.Refusal, checkWaysIn(s, v.vpc), leased.Refusal, checkScope(s), vips.Refusal, probes.Refusal)
		if s.IsAnothers() {
			state = status.Refuse(objects.ReasonLeftToAnother, "kiln leaves it to another proxy")
			v.vpc = ""
		}
		backendsOf := func(port string) []feed.Backend {
			list := backends.OrZero(r, feed.ServicePort{Service: key, Name: port})
			return slices.DeleteFunc(slices.Clone(list), func(b feed.Backend) bool { return stray.ips[b.Address.Addr()] })
		}
		ports := balance.Describe(s, v.ips, verdict, backendsOf)
		if len(vips.entries) > 0 {
			ports = append(ports, vips.describe(s, backendsOf)...)
		}
		sv.balancers.add(r, key, v.vpc, ports, probes)
		status := objects.ServiceStatus{Conditions: sv.statuses.ConditionsOf(r, s, state.Condition(objects.ConditionReady)), Vpc: v.vpc}
		ingress := sv.leasing.ingressOf(r, s, leased)
		if !sv.hasRuntime {
			status.ClusterIPs = v.ips
			status.LoadBalancer = objects.BalancerStatusOf(ingress)
		}
		if !sv.hasRuntime && s.HasValidSpec() {
			status.InForce = &s.Spec
		}
		patch := objects.Patch{Status: status}
		if sv.hasRuntime && lacksIngress(s, ingress) {
			patch.Ingress = &ingress
		}
		sv.statuses.Patch(r, s, s.Status, patch)
	})
}

// lacksIngress reports whether a Service's status in Kubernetes is kiln's to write, and is not as wanted.
func lacksIngress(s *objects.Service, wanted []netip.Addr) bool {
	if len(wanted) == 0 {
		return s.Annotations[objects.AnnotationIngressWriter] == objects.WrittenByKiln
	}
	return !s.HasOtherBalancer() && !slices.Equal(s.PoolIPs(), wanted)
}

// checkWaysIn refuses the addresses that only hosts could serve, as those are in no custom Vpc.
func checkWaysIn(s *objects.Service, vpc string) status.Refusal {
	given, balanced := s.ExternalIPs()
	hasNodePort := slices.ContainsFunc(s.Spec.Ports, func(p objects.ServicePort) bool { return p.NodePort != 0 })
	if vpc == "" || vpc == objects.DefaultVpc || !hasNodePort && len(given)+len(balanced) == 0 {
		return status.Refusal{}
	}
	const format = "only its cluster address is served: node ports and external addresses are the hosts', which have no way into the Vpc %s"
	return status.Refuse(objects.ReasonNotAllowed, format, vpc)
}
