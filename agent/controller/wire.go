package controller

import (
	"kiln/agent/controller/address"
	"kiln/agent/controller/balancer"
	"kiln/agent/controller/beside"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/encryption"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/gaps"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/inforce"
	"kiln/agent/controller/interconnect"
	"kiln/agent/controller/nat"
	"kiln/agent/controller/network"
	"kiln/agent/controller/observed"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/policy"
	"kiln/agent/controller/report"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/securitygroup"
	"kiln/agent/controller/service"
	"kiln/agent/controller/status"
	"kiln/agent/controller/transit"
	"kiln/agent/controller/underlay"
	"kiln/agent/controller/vpcdns"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// features is the part of them that the loop feeds or reads.
type features struct {
	gaps    *gaps.Gaps
	zones   *derive.Table[string, zone.Zone]
	reports *inforce.Reports
	names   *podset.Names
	links   *interconnect.Links
	joins   *interconnect.Joins
	// findings is what the evaluator has made of assertions and staged policies.
	findings *derive.Input[objects.Key, objects.Finding]
	// patches holds only what the objects lack.
	patches *derive.Table[objects.Key, objects.Patch]
}

// wire declares all rules. Each feature takes what it reads, so none can come too early.
func (c *controller) wire(hasRuntime bool) features {
	e := c.engine
	f := c.feed
	in := c.objects
	at := c.site()
	north := owned.New(c.sink)
	remote := owned.NewRemoteChassis(c.toSB)
	missing := gaps.New(e, f, in.vpcs, in.subnets)
	zones := zone.Read(in.nodes, at)
	isHybrid := hybrid.FindNodes(in.nodes, c.Hybrid)
	policies := policy.Parse(in.policies)
	shares := beside.New(e, at, c.Left, in.subnets, in.policies)
	services := shares.Services(in.services)
	defaults := network.NewDefaults(in.vpcs, in.subnets)
	vlans := underlay.NewVlans(e, f)

	// Features ask for ports. Then all endpoints get their addresses.
	ports := endpoint.NewRequests(e, at, in.ips)
	publics := nat.Ask(e, f, at, ports)
	gateways := egress.AskForPorts(f, at, in.vpcs, defaults.ByVpc, ports, publics.OfRouters)
	machines := endpoint.AskForMachines(f, ports)
	vips := address.AskForVips(e, f, at, ports)
	records := admit.ReadRecords(e, in.ips)
	rules := balancer.AskForPorts(e, f, at, ports, records)
	resolvers := vpcdns.AskForPorts(e, f, at, in.vpcs, ports)
	endpoints := endpoint.New(e, f, c.nb, at, hasRuntime, in.subnets, in.ips, isHybrid, zones, missing.InDoubt, ports, shares)
	namespaces := endpoint.NewNamespaces(e, in.namespaces, endpoints)
	subnets := network.Admit(e, at, hasRuntime, c.ServiceCIDR, in.vpcs, in.subnets, in.nodes, in.services, vlans, endpoints)
	blocks := zone.NewBlocks(e, at, in.vpcs, in.subnets, in.nodes, isHybrid, zones, subnets.Layouts)
	paths := transit.NewPaths(e, at, in.vpcs, in.nodes, zones, north.Switches, north.Routers, remote, vlans,
		endpoints.Present, subnets.Layouts)
	topology := network.NewTopology(e, c.sink, at, in.vpcs, in.nodes, north.Switches, north.Routers, vlans, subnets)
	addresses := address.New(e, f, at, in.vpcs, in.subnets, in.ipPools, in.ips, in.nodes, zones, missing.PodsWait, north,
		defaults.ByVpc, endpoints, namespaces, subnets, blocks, topology, vips)
	nodes := hosts.New(e, at, in.nodes, zones, addresses.Ports.Members)
	routes := routing.New(e, c.nb, at, c.Interconnect, in.vpcs, north, subnets, paths, topology.Peerings,
		addresses.Assignments, nodes.All)
	reports := inforce.New(e, f, at, policies, endpoints.Present, namespaces.Labels, subnets.Layouts)
	statuses := status.NewWriter(e, at, in.ips, c.panics, reports)
	hybrids := hybrid.NewNetworks(e, at, c.Hybrid, in.nodes, isHybrid, north.Groups, subnets, statuses)

	// Features ask for sets of Pods, and for Nodes to be watched.
	pods := podset.NewRequests(e, north.Groups, namespaces.Labels)
	watchlist := hosts.NewWatchlist(e)
	recorded := observed.Ask(e, in.namespaces)
	restrictions := policy.Ask(e, f, in.namespaces, policies, pods, endpoints)
	balancers := service.Ask(e, f, hasRuntime, c.ServiceCIDR, in.ips, services, subnets.Layouts, nodes.ByName, pods, watchlist)
	exits := egress.Ask(e, f, vlans, gateways, subnets, addresses.Assignments, nodes, pods, watchlist, balancers.Pools.Lessees)
	links := interconnect.NewLinks(e, c.Interconnect, nodes.ByName, watchlist)
	rules.AskForPods(pods)
	rules.AskForNodes(reports.Stalled, nodes, watchlist)
	resolvers.AskForNodes(nodes, watchlist)
	recorded.AskForStaged(f)
	recorded.Close(pods)
	sets := podset.New(e, at, north.Groups, endpoints, subnets.Blocks, addresses.Ports, nodes, pods)
	names := podset.NewNames(e, c.nb, at, in.nodes, north.Groups, pods)
	liveness := hosts.NewLiveness(e, at, in.nodes, nodes, watchlist)

	// With the answers, they make their rows and their objects' status.
	joins := interconnect.New(c.Interconnect, in.vpcs, north.Routers, remote, subnets, paths, nodes, routes, links, liveness)
	translations := publics.DeclareGateways(nat.Network{
		North: north, Subnets: subnets, Addresses: addresses, IPObjects: in.ips, Hosts: nodes, Routes: routes, Statuses: statuses,
		Vpcs: in.vpcs, Exits: exits, Trusted: namespaces.Trusted,
	})
	ways := egress.Declare(e, at, in.vpcs, in.subnets, in.nodes, north, vlans, gateways, endpoints.Present, namespaces.Labels, subnets,
		topology.Peerings, addresses, nodes, routes, statuses, hybrids.All, exits, sets.Found, liveness, joins.ByVpc, namespaces.Trusted,
		shares)
	backends := rules.FindBackends(balancer.Network{
		Rows: north.Balancers, Subnets: subnets, Addresses: addresses, Found: sets.Found, Statuses: statuses, Services: in.services,
		ServiceCIDR: c.ServiceCIDR, Liveness: liveness,
	})
	operatorsAddresses := backends.Declare(translations.Declare(ways, backends.OnRouters))
	resolvers.Declare(vpcdns.Network{
		North: north, Subnets: subnets, Assignments: addresses.Assignments, Routes: routes, Liveness: liveness, Statuses: statuses,
		Services: in.services, Frozen: missing.Frozen,
	})
	underlay.Declare(f, at, north.Switches, vlans, subnets.Layouts, nodes, statuses)
	groups := securitygroup.Declare(e, f, missing.InDoubt, north, subnets.Layouts, endpoints.FarPods, addresses.Ports, statuses)
	policy.Declare(e, at, hasRuntime, in.policies, policies, missing.Frozen, north, subnets, addresses.Ports, nodes, statuses,
		hybrids.All, restrictions, sets, names, groups.Passing)
	policy.DeclarePoolSets(north.Groups, in.ipPools, addresses.Pools.Reservations)
	service.Declare(e, f, at, hasRuntime, c.ServiceCIDR, in.vpcs, records, in.nodes, services, in.slices, missing, north,
		endpoints.FarPods, namespaces.Trusted, subnets, addresses, nodes, routes, statuses, balancers, exits.IPRequests.Addresses,
		sets.Found, liveness, operatorsAddresses, backends)
	recorded.Declare(c.ObservesAll, north.Groups, addresses.Ports, sets.Found)
	encryption.Declare(f, at, c.sink, c.northGlobal, in.nodes, statuses)
	report.DeclareAssertions(f, at, statuses)
	vips.Declare(addresses.Ports, statuses)
	report.Declare(e, at, in.vpcs, in.subnets, in.ipPools, in.nodes, defaults, vlans, endpoints, subnets, blocks, topology.Peerings,
		addresses, routes, statuses, hybrids.All, names.Wildcards, liveness.Watches, joins.ByVpc, ways, groups.Faults, machines)

	return features{
		gaps: missing, zones: zones, reports: reports, names: names, links: links, joins: joins, findings: statuses.Findings,
		patches: sumUp(sets, statuses),
	}
}

// sumUp merges what all features have asked for, and so comes last.
func sumUp(sets *podset.Sets, statuses *status.Writer) *derive.Table[objects.Key, objects.Patch] {
	sets.Close()
	return statuses.Close()
}
