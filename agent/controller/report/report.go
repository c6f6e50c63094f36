// Package report writes the status of the kinds in which several features have a part: Pods, Nodes, Subnets, IPPools, Vpcs and IPs.
package report

import (
	"kiln/agent/controller/address"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/interconnect"
	"kiln/agent/controller/network"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/underlay"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// Declare writes the results back to the objects that several features have a part in.
func Declare(engine *derive.Engine, site site.Site, vpcs *derive.Table[string, *objects.Vpc],
	subnetObjects *derive.Table[string, *objects.Subnet], ipPools *derive.Table[string, *objects.IPPool],
	nodes *derive.Table[string, *objects.Node], defaults *network.Defaults, vlans *underlay.Vlans, endpoints *endpoint.Endpoints,
	subnets *network.Subnets, blocks *zone.Blocks, peerings *derive.Table[string, network.Peerings], addresses *address.Addresses,
	routes *routing.Routes, statuses *status.Writer, hybridNodes *derive.Index[rows.Only, string, hybrid.Node],
	wildcards *derive.Table[rows.Only, string], watches *derive.Table[string, string],
	activeLinks *derive.Index[string, int, interconnect.Link], ways *egress.Ways, closed *derive.Table[objects.Key, status.Refusal],
	machines endpoint.Machines,
) {
	declareEndpointReports(site, endpoints, subnets.Layouts, blocks, addresses.Assignments, statuses, hybridNodes, wildcards, watches,
		closed, machines, nodes)
	declareSubnetReports(site, subnetObjects, ipPools, vlans, subnets, addresses.Pools, routes, statuses, ways.Externals.ByVpc,
		ways.Centralized.BySubnet, endpoints.Shares)
	declareVpcReports(site, vpcs, defaults, subnets.InVpc, blocks, peerings, addresses.Tenancy, routes, statuses, activeLinks,
		ways.Externals.ByVpc)
	declareIPRecords(site, endpoints, addresses.Tenancy, addresses.Assignments.ByEndpoint, statuses, ways.Exits.BySender)
	declareBlockRequests(engine, site, nodes, subnets.Layouts, blocks.Taken, addresses.Pools, addresses.Assignments.ByEndpoint, statuses)
}
