package network

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// reservedNetworks are those that a host must not be told to send into the logical network: it
// would lose its way to the store, and could then not hear that the Subnet has been deleted.
type reservedNetworks struct {
	whole    *derive.Table[rows.Only, *netipx.IPSet]
	networks *derive.Index[rows.Only, netip.Prefix, struct{}]
	// vital leaves out a Node's side networks, such as a bridge for local containers.
	vital *derive.Table[netip.Prefix, struct{}]
	// inAllVpcs are those that each Vpc's router has a port on.
	inAllVpcs []netip.Prefix
	// uses finds what each is, in words.
	uses *derive.Index[netip.Prefix, derive.Pair[netip.Prefix, string], struct{}]
}

var apiService = objects.KindService.At("default/kubernetes")

// check returns why a Subnet cannot have its networks, and whether one that it overlaps is vital.
func (n reservedNetworks) check(r *derive.Run, l *objects.Layout) (refused status.Refusal, isVital bool) {
	for _, network := range n.inAllVpcs {
		if l.IsRouted() && slices.ContainsFunc(l.Networks(), network.Overlaps) {
			return status.Refuse(objects.ReasonOverlap, "it overlaps %v, which joins the zones", network), true
		}
	}
	// The rest concerns only the Subnets to which the hosts have routes.
	if l.Vpc != objects.DefaultVpc || !l.LeadsOutByHosts() {
		return status.Refusal{}, false
	}
	whole := n.whole.Must(r, rows.Only{})
	if !slices.ContainsFunc(l.Networks(), whole.OverlapsPrefix) {
		return status.Refusal{}, false
	}
	for _, network := range n.networks.Keys(r, rows.Only{}) {
		if slices.ContainsFunc(l.Networks(), network.Overlaps) {
			use, _, _ := n.uses.First(r, network)
			refused = status.Refuse(objects.ReasonOverlap, "it overlaps %v, %s", network, use.Right)
			if n.vital.Has(r, network) {
				return refused, true
			}
		}
	}
	return refused, false
}

func (sn *Subnets) declareReserved() (n reservedNetworks) {
	networks := derive.NewSet[netip.Prefix](sn.engine, "reserved network")
	uses := derive.NewSet[derive.Pair[netip.Prefix, string]](sn.engine, "use of a reserved network")
	vital := derive.NewSet[netip.Prefix](sn.engine, "vital network")
	addSide := func(r *derive.Run, use string, list ...netip.Prefix) {
		for _, network := range list {
			networks.Add(r, network.Masked())
			uses.Add(r, derive.Pair[netip.Prefix, string]{Left: network.Masked(), Right: use})
		}
	}
	add := func(r *derive.Run, use string, list ...netip.Prefix) {
		addSide(r, use, list...)
		for _, network := range list {
			vital.Add(r, network.Masked())
		}
	}
	if sn.site.Decides {
		sn.reserveHostNetworks(add, addSide)
		sn.reserveServiceRange(add)
		sn.reserveOtherPlugins(add)
	}
	n.inAllVpcs = sn.site.Transit
	n.vital = derive.Distinct(vital)
	n.networks = derive.NewIndex(derive.Distinct(networks), func(netip.Prefix, struct{}) (rows.Only, bool) { return rows.Only{}, true })
	n.uses = derive.ByLeft(derive.Distinct(uses))
	n.whole = derive.Map(rows.Once(sn.engine), "reserved networks", func(r *derive.Run, _ rows.Only, _ struct{}) (*netipx.IPSet, bool) {
		var builder netipx.IPSetBuilder
		for _, network := range n.networks.Keys(r, rows.Only{}) {
			builder.AddPrefix(network)
		}
		set, _ := builder.IPSet()
		return set, true
	})
	return n
}

type reserver func(r *derive.Run, use string, networks ...netip.Prefix)

func (sn *Subnets) reserveHostNetworks(add, addSide reserver) {
	derive.Each(sn.nodes, "Node's reserved networks", func(r *derive.Run, name string, n *objects.Node) {
		own := n.Networks()
		for _, ip := range n.Addresses() {
			if !ipam.IsWithin(ip, own) {
				own = append(own, netip.PrefixFrom(ip, ip.BitLen()))
			}
		}
		tunnelEnd, _ := netip.ParseAddr(n.Annotations[objects.AnnotationEncapIP])
		for _, network := range own {
			if slices.ContainsFunc(n.Addresses(), network.Contains) || network.Contains(tunnelEnd) {
				add(r, "where the Node "+name+" is", network)
			} else {
				addSide(r, "where the Node "+name+" is", network)
			}
		}
	})
}

// reserveOtherPlugins keeps the hosts from routing the default network of another plugin. All that
// is known of that, where no host has an address in it, is what surrounds each Pod's address.
func (sn *Subnets) reserveOtherPlugins(add reserver) {
	const surroundingBits = 8
	derive.Each(sn.endpoints.Foreign, "part of another plugin's network", func(r *derive.Run, _ objects.Key, p endpoint.ForeignPod) {
		if p.IsOnDefaultNetwork && sn.endpoints.Shares.InForce(r).DefaultNetwork {
			add(r, "where another plugin has Pods", netip.PrefixFrom(p.IP, p.IP.BitLen()-surroundingBits))
		}
	})
}

// reserveServiceRange takes service-cidr for Kubernetes' range only if that has the API server's
// own Service. Otherwise all that is known of the range is what surrounds each cluster address.
func (sn *Subnets) reserveServiceRange(add reserver) {
	const use, surroundingBits = "which is for Services", 8
	derive.Each(rows.Once(sn.engine), "Service range", func(r *derive.Run, _ rows.Only, _ struct{}) {
		api, exists := sn.services.Get(r, apiService)
		for _, network := range sn.serviceCIDR {
			if !sn.hasRuntime || exists && slices.ContainsFunc(api.GivenIPs(), network.Contains) {
				add(r, use, network)
			}
		}
	})
	if !sn.hasRuntime {
		return
	}
	derive.Each(sn.services, "part of the Service range", func(r *derive.Run, _ objects.Key, s *objects.Service) {
		for _, ip := range s.GivenIPs() {
			add(r, use, netip.PrefixFrom(ip, ip.BitLen()-surroundingBits))
		}
	})
}
