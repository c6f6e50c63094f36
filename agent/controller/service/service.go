// Package service turns Services and hostPorts into load balancers, and gives out the addresses of LoadBalancerPools.
package service

import (
	"net/netip"

	"kiln/agent/controller/address"
	"kiln/agent/controller/balancer"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/gaps"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// Requests is the Services and their pools, which have asked for Pods and for Nodes to be watched.
type Requests struct {
	selectors *selectors
	Pools     *Pools
}

// Ask reads the pools and the selectors.
func Ask(engine *derive.Engine, feed *feed.Feed, hasRuntime bool, serviceCIDR []netip.Prefix,
	ipObjects *derive.Table[objects.Key, *objects.IP], services *derive.Table[objects.Key, *objects.Service],
	layouts *derive.Table[string, *objects.Layout], hostsByName *derive.Table[string, hosts.Host], podRequests *podset.Requests,
	watchlist *hosts.Watchlist,
) *Requests {
	selectors := newSelectors(hasRuntime, services, podRequests)
	balancerPools := newPools(engine, feed, hasRuntime, serviceCIDR, ipObjects, layouts, hostsByName, watchlist)
	return &Requests{selectors: selectors, Pools: balancerPools}
}

// Declare gives the Services their addresses and backends, and writes their load balancers and their status.
func Declare(engine *derive.Engine, feed *feed.Feed, site site.Site, hasRuntime bool, serviceCIDR []netip.Prefix,
	vpcs *derive.Table[string, *objects.Vpc], records admit.Records, nodes *derive.Table[string, *objects.Node],
	services *derive.Table[objects.Key, *objects.Service], endpointSlices *derive.Table[objects.Key, *objects.EndpointSlice],
	gaps *gaps.Gaps, north *owned.Northbound, farPods *derive.Table[objects.Key, endpoint.FarPod], trusted *derive.Table[string, struct{}],
	subnets *network.Subnets, addresses *address.Addresses, nodeHosts *hosts.Hosts, routes *routing.Routes, statuses *status.Writer,
	serviceRequests *Requests, egressAddresses *derive.Table[netip.Addr, egress.Address], podMatches match.Answers[objects.Key],
	liveness *hosts.Liveness, publicAddresses *derive.Table[netip.Addr, struct{}], rules *balancer.Backends,
) {
	declareEntrances(north.Switches, north.Groups, subnets, nodeHosts, routes)
	declareLastHops(north.Switches, subnets)
	finder := newBackendFinder(engine, services, endpointSlices, farPods, trusted, subnets, addresses.Tenancy, addresses.Ports,
		nodeHosts.Labels, statuses, podMatches)
	leasing := newLeasing(engine, feed, site, hasRuntime, nodes, services, gaps.InDoubt, subnets.Networks, nodeHosts.ByName, statuses,
		serviceRequests.Pools, egressAddresses, liveness)
	balancers := newBalancers(engine, feed, site, vpcs, nodes, north.Balancers, north.Groups, subnets, addresses.Ports,
		nodeHosts.ByAddress)
	declareServing(engine, feed, site, hasRuntime, serviceCIDR, records, services, gaps.Frozen, trusted, subnets.Networks,
		addresses.Tenancy, statuses, serviceRequests.selectors, serviceRequests.Pools, egressAddresses, finder, leasing, balancers,
		publicAddresses, rules)
}
