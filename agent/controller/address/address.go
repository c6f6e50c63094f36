// Package address gives each endpoint a Subnet, addresses and a port.
package address

import (
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// Addresses is who may have which address, and the ports that have them.
type Addresses struct {
	Pools       *Pools
	Tenancy     *Tenancy
	Assignments *Assignments
	Ports       *Ports
	Vips        *Vips
}

// New gives each endpoint its addresses and its port.
func New(engine *derive.Engine, feed *feed.Feed, site site.Site, vpcs *derive.Table[string, *objects.Vpc],
	subnetObjects *derive.Table[string, *objects.Subnet], ipPools *derive.Table[string, *objects.IPPool],
	ips *derive.Table[objects.Key, *objects.IP],
	nodes *derive.Table[string, *objects.Node], zones *derive.Table[string, zone.Zone], podsWait *derive.Table[rows.Only, status.Refusal],
	north *owned.Northbound, defaultSubnets *derive.Table[string, string], endpoints *endpoint.Endpoints, namespaces *endpoint.Namespaces,
	subnets *network.Subnets, blocks *zone.Blocks, topology *network.Topology, vips *Vips,
) *Addresses {
	nextHops := newNextHops(engine, feed, vpcs, namespaces.Trusted)
	pools := newPools(engine, site, ipPools, nodes, endpoints.Allocations, subnets, blocks, nextHops, readForeignIPs(engine, ips))
	tenancy := newTenancy(engine, vpcs, subnetObjects, defaultSubnets, endpoints.Allocations, namespaces, subnets, nextHops, pools)
	assignments := newAssignments(engine, subnetObjects, podsWait, endpoints, subnets, blocks, pools, tenancy, vips)
	ports := newPorts(engine, site, subnetObjects, nodes, zones, north.Switches, north.Routers, endpoints, subnets.Layouts, topology,
		nextHops, pools, assignments, vips)
	return &Addresses{Pools: pools, Tenancy: tenancy, Assignments: assignments, Ports: ports, Vips: vips}
}
