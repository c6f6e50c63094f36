package controller

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// reservedNetworks are those that a host must not be told to send into the logical network: it
// would lose its way to the store, and could then not hear that the Subnet has been deleted.
type reservedNetworks struct {
	whole    *derive.Table[all, *netipx.IPSet]
	networks *derive.Index[all, netip.Prefix, struct{}]
	// vital leaves out a Node's side networks, such as a bridge for local containers.
	vital *derive.Table[netip.Prefix, struct{}]
	// inAllVpcs are those that each Vpc's router has a port on.
	inAllVpcs []netip.Prefix
	// uses finds what each is, in words.
	uses *derive.Index[netip.Prefix, derive.Pair[netip.Prefix, string], struct{}]
}

var apiService = objects.KindService.At("default/kubernetes")

func (c *controller) declareReserved() (n reservedNetworks) {
	networks := derive.NewSet[netip.Prefix](c.engine, "reserved network")
	uses := derive.NewSet[derive.Pair[netip.Prefix, string]](c.engine, "use of a reserved network")
	vital := derive.NewSet[netip.Prefix](c.engine, "vital network")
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
	if !c.isZone() {
		c.reserveHostNetworks(add, addSide)
		c.reserveServiceRange(add)
	}
	if c.IsManager {
		n.inAllVpcs = transitNetworks
	}
	n.vital = derive.Distinct(vital)
	n.networks = derive.NewIndex(derive.Distinct(networks), func(netip.Prefix, struct{}) (all, bool) { return all{}, true })
	n.uses = derive.ByLeft(derive.Distinct(uses))
	n.whole = derive.Map(c.once, "reserved networks", func(r *derive.Run, _ all, _ struct{}) (*netipx.IPSet, bool) {
		var builder netipx.IPSetBuilder
		for _, network := range n.networks.Keys(r, all{}) {
			builder.AddPrefix(network)
		}
		set, _ := builder.IPSet()
		return set, true
	})
	return n
}

type reserver func(r *derive.Run, use string, networks ...netip.Prefix)

func (c *controller) reserveHostNetworks(add, addSide reserver) {
	derive.Each(c.nodes, "Node's reserved networks", func(r *derive.Run, name string, n *objects.Node) {
		own := n.Networks()
		for _, ip := range n.Addresses() {
			if !isWithin(ip, own) {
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

// reserveServiceRange takes service-cidr for Kubernetes' range only if that has the API server's
// own Service. Otherwise all that is known of the range is what surrounds each cluster address.
func (c *controller) reserveServiceRange(add reserver) {
	const use, surroundingBits = "which is for Services", 8
	derive.Each(c.once, "Service range", func(r *derive.Run, _ all, _ struct{}) {
		api, exists := c.services.Get(r, apiService)
		for _, network := range c.ServiceCIDR {
			if !c.hasRuntime || exists && slices.ContainsFunc(api.GivenIPs(), network.Contains) {
				add(r, use, network)
			}
		}
	})
	if !c.hasRuntime {
		return
	}
	derive.Each(c.services, "part of the Service range", func(r *derive.Run, _ objects.Key, s *objects.Service) {
		for _, ip := range s.GivenIPs() {
			add(r, use, netip.PrefixFrom(ip, ip.BitLen()-surroundingBits))
		}
	})
}

// check returns why a Subnet cannot have its networks, and whether one that it overlaps is vital.
func (n reservedNetworks) check(r *derive.Run, l *objects.Layout) (refused refusal, isVital bool) {
	for _, network := range n.inAllVpcs {
		if l.IsRouted() && slices.ContainsFunc(l.Networks(), network.Overlaps) {
			return refuse(objects.ReasonOverlap, "it overlaps %v, which joins the zones", network), true
		}
	}
	// The rest concerns only the Subnets to which the hosts have routes.
	if l.Vpc != objects.DefaultVpc || !l.LeadsOutByHosts() {
		return refusal{}, false
	}
	whole, _ := n.whole.Get(r, all{})
	if !slices.ContainsFunc(l.Networks(), whole.OverlapsPrefix) {
		return refusal{}, false
	}
	for _, network := range n.networks.Keys(r, all{}) {
		if slices.ContainsFunc(l.Networks(), network.Overlaps) {
			use, _, _ := n.uses.First(r, network)
			refused = refuse(objects.ReasonOverlap, "it overlaps %v, %s", network, use.Right)
			if n.vital.Has(r, network) {
				return refused, true
			}
		}
	}
	return refused, false
}
