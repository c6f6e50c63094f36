// Package egress gives each Pod its way out of the cluster.
package egress

import (
	"net/netip"

	"kiln/agent/controller/address"
	"kiln/agent/controller/beside"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/interconnect"
	"kiln/agent/controller/match"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/underlay"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// Requests is the ways out, which have asked for Pods and for Nodes to be watched.
type Requests struct {
	Uplinks        *Uplinks
	central        *centralCandidates
	IPRequests     *IPRequests
	externalRoutes *routeRequests
	gateways       *gatewayRequests
}

// Ask reads the objects that lead Pods out.
func Ask(engine *derive.Engine, feed *feed.Feed, vlans *underlay.Vlans, gatewaySpecs *GatewaySpecs, subnets *network.Subnets,
	assignments *address.Assignments, nodeHosts *hosts.Hosts, podRequests *podset.Requests, watchlist *hosts.Watchlist,
	lessees *derive.Table[netip.Addr, objects.Key],
) *Requests {
	uplinks := newUplinks(vlans, subnets.Layouts, nodeHosts)
	central := newCentralCandidates(engine, subnets, nodeHosts, watchlist)
	egressIPs := newIPRequests(engine, feed, nodeHosts, podRequests, watchlist, lessees)
	externalRoutes := newRouteRequests(feed, podRequests)
	gateways := newGatewayRequests(gatewaySpecs, subnets.Layouts, assignments, podRequests, watchlist, uplinks)
	return &Requests{Uplinks: uplinks, central: central, IPRequests: egressIPs, externalRoutes: externalRoutes, gateways: gateways}
}

// Ways is the ways out that are in force.
type Ways struct {
	Exits       *Exits
	Externals   *Externals
	Centralized *Centralized
}

// Declare gives each Pod one way out, and makes the routers and policies for those.
func Declare(engine *derive.Engine, site site.Site, vpcs *derive.Table[string, *objects.Vpc],
	subnetObjects *derive.Table[string, *objects.Subnet], nodes *derive.Table[string, *objects.Node], north *owned.Northbound,
	vlans *underlay.Vlans, gatewaySpecs *GatewaySpecs, presentEndpoints *derive.Table[objects.Key, *endpoint.Endpoint],
	namespaceLabels *derive.Table[string, match.Labelled], subnets *network.Subnets, peerings *derive.Table[string, network.Peerings],
	addresses *address.Addresses, nodeHosts *hosts.Hosts, routes *routing.Routes, statuses *status.Writer,
	hybridNodes *derive.Index[rows.Only, string, hybrid.Node], egressRequests *Requests, podMatches match.Answers[objects.Key],
	liveness *hosts.Liveness, activeLinks *derive.Index[string, int, interconnect.Link], trusted *derive.Table[string, struct{}],
	shares *beside.Shares,
) *Ways {
	claims := newPodClaims(engine, site, addresses.Ports)
	ipPlacement := newIPPlacement(engine, site, egressRequests.IPRequests, podMatches, liveness, claims)
	routeHops := newRouteHops(engine, site, nodes, presentEndpoints, namespaceLabels, addresses.Ports.Members,
		egressRequests.externalRoutes, podMatches, claims)
	replicas := newReplicaPlacement(site, gatewaySpecs, egressRequests.gateways, podMatches, claims)
	exits := newExits(engine, north.Groups, claims)
	externals := newExternals(engine, site, vpcs, north.Routers, addresses.Assignments, nodeHosts, routes, egressRequests.Uplinks)
	declareIPWays(nodeHosts.ByName, routes, statuses, egressRequests.IPRequests, ipPlacement, exits, shares)
	declareRouteWays(nodeHosts.ByName, routes, statuses, egressRequests.externalRoutes, routeHops, exits)
	declareGatewayWays(site, gatewaySpecs.feed, north, gatewaySpecs, subnets.InVpc, addresses.Assignments, nodeHosts.ByName, routes,
		statuses, egressRequests.gateways, liveness, replicas, exits)
	centralized := newCentralized(site, subnetObjects, subnets, nodeHosts.ByName, routes, egressRequests.central, liveness)
	declareHostWays(site, vlans, subnets.Layouts, nodeHosts.ByName, routes, hybridNodes)
	declareNorthGateways(addresses.Ports, subnets, trusted, routes)
	declareOutside(engine, north.Groups, subnets, peerings, routes, hybridNodes, activeLinks, externals)
	return &Ways{Exits: exits, Externals: externals, Centralized: centralized}
}
