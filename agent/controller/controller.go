package controller

import (
	"net/netip"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/config"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Settings are what the rules take from the configuration.
type Settings struct {
	Scope
	Interconnect config.Interconnect
	ServiceCIDR  []netip.Prefix
	Hybrid       Hybrid
}

// all is the key of a table or an index that has one entry.
type all = rows.Only

// controller is the rules, and the tables that more than one feature reads.
type controller struct {
	engine *derive.Engine
	feed   *feed.Feed
	nb     *rows.Feed
	sink   *rows.Sink
	// snapshot is the objects of the last round.
	snapshot objects.Snapshot
	// panics holds, by subject, why some rules have kept their last outputs.
	panics *derive.Input[all, map[string]string]
	// hasRuntime means that Kubernetes gives Services their addresses and endpoints.
	hasRuntime bool
	Settings
	once        *derive.Table[all, struct{}]
	northGlobal *derive.Table[all, nb.NBGlobal]

	vpcs          *derive.Table[string, *objects.Vpc]
	subnets       *derive.Table[string, *objects.Subnet]
	ipPools       *derive.Table[string, *objects.IPPool]
	ips           *derive.Table[objects.Key, *objects.IP]
	nodes         *derive.Table[string, *objects.Node]
	services      *derive.Table[objects.Key, *objects.Service]
	slices        *derive.Table[objects.Key, *objects.EndpointSlice]
	policyObjects *derive.Table[objects.Key, objects.PolicyObject]
	// present holds the Pods, the Nodes and further interfaces. clients has those that need a port, and the Pods whose address is kept for them.
	present, clients *derive.Table[objects.Key, client]
	farPods          *derive.Table[objects.Key, farPod]
	namespaces       *derive.Table[string, labelled]

	gapTables
	topologyTables
	poolTables
	tenancyTables
	securityTables
	serviceTables
	addressTables
	routeTables
	gatewayTables
	groupTables
	interfaceTables
	underlayTables
	livenessTables
	enforcementTables
	wayOutTables
	externalTables
	nameTables
	hybridTables
	blockTables
	transitTables
	interconnectTables
	acls           nameless
	aclsOf         *rows.Members[ovsdb.UUID]
	parsedPolicies *derive.Table[objects.Key, objects.Policy]
	// chassisNames holds the name of each Node in the Southbound.
	chassisNames *derive.Table[string, string]
	// unasked holds the policies that are too costly even to look for their peers.
	unasked *derive.Table[objects.Key, struct{}]

	wantedPatches *derive.Collector[objects.Key, objects.Patch]
	// patches holds only what the objects lack.
	patches *derive.Table[objects.Key, objects.Patch]
	patcher
}

func newController(reporter derive.Reporter, hasRuntime bool, settings Settings) *controller {
	e := derive.New(reporter)
	f := feed.New(e)
	north := rows.NewFeed(e)
	sets := readNamedSets(e, north, settings.Scope)
	c := &controller{
		engine: e, feed: f, nb: north, hasRuntime: hasRuntime, Settings: settings, once: rows.Once(e),
		vpcs:     feed.LastValidBy(feed.ReadNamed[*objects.Vpc](f, objects.KindVpc), sets.checkVpc),
		subnets:  feed.LastValidBy(feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet), sets.checkSubnet),
		ipPools:  feed.LastValid(feed.ReadNamed[*objects.IPPool](f, objects.KindIPPool)),
		ips:      feed.Read[*objects.IP](f, objects.KindIP),
		nodes:    feed.ReadNamed[*objects.Node](f, objects.KindNode),
		services: feed.LastValid(feed.Read[*objects.Service](f, objects.KindService)),
		slices:   feed.Read[*objects.EndpointSlice](f, objects.KindEndpointSlice),
		policyObjects: feed.LastValid(feed.Read[objects.PolicyObject](f,
			objects.KindNetworkPolicy, objects.KindAdminPolicy, objects.KindBaselinePolicy, objects.KindClusterPolicy)),
		wantedPatches: derive.NewCollector[objects.Key, objects.Patch](e, "patch"),
		patcher:       patcher{reporter: reporter, failures: map[objects.Key]*failure{}, unseen: map[objects.Key]objects.Patch{}},
	}
	derive.Each(f.Unreadable.Table, "unreadable object", func(r *derive.Run, _ objects.Key, cause string) {
		r.Problem("it cannot be read, so its last readable version stays in force: %s", cause)
	})
	c.sb = rows.NewFeed(e)
	c.northGlobal = rows.ReadOnly(c.nb, nb.NBGlobalTable.Table)
	if c.sink, c.toSB = rows.NewSink(c.nb, reporter), rows.NewSink(c.sb, reporter); c.IsManager {
		c.sink.Discard()
	}
	c.declareKeeper()
	c.panics = derive.NewInput[all, map[string]string](e, "panic")
	c.openSouthbound()

	c.guests, c.targets = derive.NewCollector[objects.Key, client](e, "client"), derive.NewCollector[all, target](e, "gateway")
	c.claims, c.leading = derive.NewCollector[sender, exit](e, "exit"), derive.NewCollector[derive.Pair[string, lflow.Family], netip.Addr](e, "Vpc's way out")
	c.borrowed, c.domains = derive.NewSet[string](e, "borrowed Subnet"), derive.NewSet[objects.Domain](e, "Domain")
	c.declare()

	c.patches = derive.Unique(c.wantedPatches)
	c.sink.Seal()
	c.toSB.Seal()
	return c
}

// declare goes in the order in which tables depend on each other.
func (c *controller) declare() {
	namespaces := feed.ReadNamed[*objects.Namespace](c.feed, objects.KindNamespace)
	c.declareGaps()
	c.declareDefaultSubnets()
	c.declareVlans()
	c.findHybrids()
	c.readZones()
	c.askForExternalEnds()
	gateways := c.askForGatewayEnds()
	c.declareInterfaces(c.readClients())
	c.declareNamespaces(namespaces)

	c.declareHoldings(feed.Read[*objects.StatefulSet](c.feed, objects.KindStatefulSet))
	c.declareAdmission()
	c.declareBlocks()
	c.findFarPlaces()
	c.declareTopology()
	c.declareNextHops()
	c.declarePools()
	c.declarePlacement()
	c.declareAddresses()
	c.declarePorts()
	c.declareRoutes()
	c.declareHosts()
	c.declareSubnetACLs()
	c.declareEnforcement()

	// Features first ask for Pods, and for Nodes to be watched.
	c.openGroups()
	c.declareEntrances()
	c.declareHybrids()
	c.parsePolicies()
	selectors, candidates := c.askForEndpoints(), c.declareCandidates()
	later := []func(){c.openFirewalls(), c.openQoS(), c.openMulticast(namespaces)}
	pools := c.openBalancerPools()
	addresses, routes := c.openEgressIPs(pools.lessees), c.openExternalRoutes()
	gateways.open()
	c.openInterconnect()
	c.declareGroups()
	c.declareLiveness()
	c.declareNames()

	later = append(later, addresses.claimPods(), routes.claimPods(), gateways.claimPods())
	c.declareExits()
	c.declareExternals()
	for _, finish := range later {
		finish()
	}
	c.declareGateways(candidates)
	c.declareUnderlay()
	c.declareInterconnect()
	c.declareOutside()
	c.declarePolicies()
	c.declareServices(selectors, pools, addresses)
	c.declareStatus()
	if c.isZone() {
		c.declareFarGroups()
		c.declareTransit()
		c.askForBlocks()
	}
}

// compute takes nil for a database that the controller does not have.
func (c *controller) compute(north, south *ovsdb.Snapshot, all objects.Snapshot) {
	c.nb.Pull(north)
	c.sb.Pull(south)
	c.snapshot = all
	c.feed.Pull(all)
	c.pullDoubts(north, all.Gaps())
	c.engine.Settle(time.Now())
	c.takePanics()
}
