package controller

import (
	"net/netip"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
)

// controller is the rules, and the tables that more than one feature reads.
type controller struct {
	engine *derive.Engine
	feed   *feed.Feed
	nb     *rows.Feed
	sink   *rows.Sink
	// hasRuntime means that Kubernetes gives Services their addresses and endpoints.
	hasRuntime  bool
	serviceCIDR []netip.Prefix

	vpcs          *derive.Table[string, *objects.Vpc]
	subnets       *derive.Table[string, *objects.Subnet]
	ipPools       *derive.Table[string, *objects.IPPool]
	ips           *derive.Table[objects.Key, *objects.IP]
	nodes         *derive.Table[string, *objects.Node]
	services      *derive.Table[objects.Key, *objects.Service]
	slices        *derive.Table[objects.Key, *objects.EndpointSlice]
	policyObjects *derive.Table[objects.Key, objects.PolicyObject]
	// present holds the Pods and the Nodes. clients also has the Pods whose address is kept for them.
	present, clients *derive.Table[objects.Key, client]
	namespaces       *derive.Table[string, labelled]

	topologyTables
	poolTables
	addressTables
	routeTables
	gatewayTables
	groupTables
	acls           nameless
	parsedPolicies *derive.Table[objects.Key, objects.Policy]

	wantedPatches *derive.Collector[objects.Key, objects.Patch]
	// patches holds only what the objects lack.
	patches *derive.Table[objects.Key, objects.Patch]
	patcher
}

func newController(reporter derive.Reporter, hasRuntime bool, serviceCIDR []netip.Prefix) *controller {
	e := derive.New(reporter)
	f := feed.New(e)
	c := &controller{
		engine: e, feed: f, nb: rows.NewFeed(e), hasRuntime: hasRuntime, serviceCIDR: serviceCIDR,
		vpcs: feed.ReadNamed[*objects.Vpc](f, objects.KindVpc), subnets: feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet),
		ipPools: feed.ReadNamed[*objects.IPPool](f, objects.KindIPPool), ips: feed.Read[*objects.IP](f, objects.KindIP),
		nodes: feed.ReadNamed[*objects.Node](f, objects.KindNode), present: feed.Read[client](f, objects.KindPod, objects.KindNode),
		services: feed.Read[*objects.Service](f, objects.KindService), slices: feed.Read[*objects.EndpointSlice](f, objects.KindEndpointSlice),
		policyObjects: feed.Read[objects.PolicyObject](f, objects.KindNetworkPolicy, objects.KindAdminPolicy, objects.KindBaselinePolicy, objects.KindClusterPolicy),
		wantedPatches: derive.NewCollector[objects.Key, objects.Patch](e, "patch"),
		patcher:       patcher{reporter: reporter, failures: map[objects.Key]*failure{}},
	}
	derive.Each(f.Unreadable.Table, "unreadable object", func(r *derive.Run, _ objects.Key, cause string) {
		r.Problem("it cannot be read, so its last readable version stays in force: %s", cause)
	})
	c.sink = rows.NewSink(c.nb, reporter)

	c.declareNamespaces(feed.ReadNamed[*objects.Namespace](f, objects.KindNamespace))
	c.declareHoldings(feed.Read[*objects.StatefulSet](f, objects.KindStatefulSet))
	c.declareAdmission()
	c.declareTopology()
	c.declarePools()
	c.declarePlacement()
	c.declareAddresses()
	c.declarePorts()
	c.declareRoutes()
	c.declareHosts()

	c.declareSubnetACLs()
	c.openGroups()
	c.parsePolicies()
	selectors := c.askForEndpoints()
	c.declareGroups()
	c.declarePolicies()
	c.declareServices(c.declareEndpoints(selectors))
	c.declareStatus()

	c.patches = derive.Unique(c.wantedPatches)
	c.sink.Seal()
	return c
}

func (c *controller) compute(north *ovsdb.Snapshot, all objects.Snapshot) {
	c.nb.Pull(north)
	c.feed.Pull(all)
	c.engine.Settle(time.Now())
}
