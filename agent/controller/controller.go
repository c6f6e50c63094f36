package controller

import (
	"net/netip"
	"time"

	"kiln/agent/controller/history"
	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/network"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Settings are what the rules take from the configuration.
type Settings struct {
	Scope
	Interconnect config.Interconnect
	ServiceCIDR  []netip.Prefix
	Hybrid       hybrid.Settings
	Left         objects.Left
	// ObservesAll has every host record all allowed connections.
	ObservesAll bool
}

// Scope says which part of the network a controller makes. The rules are the same in all.
type Scope struct {
	// Zone, if set, names the one Node that it makes the network of. It then takes from
	// the objects' status whatever must be unique in the cluster.
	Zone string
	// IsManager means that it only decides those things, and has no Northbound.
	IsManager bool
}

func (s Scope) isZone() bool { return s.Zone != "" }

func (s Scope) site() site.Site {
	switch {
	case s.IsManager:
		return site.Manager()
	case s.isZone():
		return site.ZoneOf(s.Zone)
	}
	return site.Central()
}

// controller is the engine, with what goes into it and what comes out.
type controller struct {
	Settings
	engine *derive.Engine
	feed   *feed.Feed
	nb, sb *rows.Feed
	sink   *rows.Sink
	toSB   *rows.Sink
	// snapshot is the objects of the last round.
	snapshot objects.Snapshot
	// hasLeftovers means that some of those stay only because their file has not rested. They may be a backup's.
	hasLeftovers bool
	// panics holds, by subject, why some rules have kept their last outputs.
	panics      *derive.Input[rows.Only, map[string]string]
	northGlobal *derive.Table[rows.Only, nb.NBGlobal]
	history     *history.Records
	objects     objectTables
	keeper      keeper
	features
	patcher
}

// newController takes hasRuntime to mean that Kubernetes gives Services their addresses and endpoints.
func newController(reporter derive.Reporter, hasRuntime bool, settings Settings) *controller {
	e := derive.New(reporter)
	c := &controller{Settings: settings, engine: e, feed: feed.New(e), nb: rows.NewFeed(e), sb: rows.NewFeed(e)}
	c.patcher = patcher{reporter: reporter, failures: map[objects.Key]*failure{}, unseen: map[objects.Key]objects.Patch{}}
	c.panics = derive.NewInput[rows.Only, map[string]string](e, "panic")
	c.northGlobal = rows.ReadOnly(c.nb, nb.NBGlobalTable.Table)
	c.sink = rows.NewSink(c.nb, reporter)
	c.toSB = rows.NewSink(c.sb, reporter)
	if c.IsManager {
		c.sink.Discard()
	}
	c.history = history.New(e, c.feed, c.nb, c.sink, settings.site())
	c.feed.History = c.history
	c.objects = readObjects(c.feed, network.ReadNamedSets(e, c.nb, settings.site()))
	c.features = c.wire(hasRuntime)
	c.sortPatches(c.engine, c.patches)
	c.declareKeeper()
	c.sink.Seal()
	c.toSB.Seal()
	return c
}

// objectTables are the kinds that several features read, each object with its last valid spec.
type objectTables struct {
	vpcs       *derive.Table[string, *objects.Vpc]
	subnets    *derive.Table[string, *objects.Subnet]
	ipPools    *derive.Table[string, *objects.IPPool]
	ips        *derive.Table[objects.Key, *objects.IP]
	nodes      *derive.Table[string, *objects.Node]
	namespaces *derive.Table[string, *objects.Namespace]
	services   *derive.Table[objects.Key, *objects.Service]
	slices     *derive.Table[objects.Key, *objects.EndpointSlice]
	policies   *derive.Table[objects.Key, objects.PolicyObject]
}

func readObjects(f *feed.Feed, sets network.NamedSets) objectTables {
	derive.Each(f.Unreadable.Table, "unreadable object", func(r *derive.Run, _ objects.Key, cause string) {
		r.Problem("it cannot be read, so its last readable version stays in force: %s", cause)
	})
	return objectTables{
		vpcs:       feed.LastValidBy(feed.ReadNamed[*objects.Vpc](f, objects.KindVpc), sets.CheckVpc),
		subnets:    feed.LastValidBy(feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet), sets.CheckSubnet),
		ipPools:    feed.LastValid(feed.ReadNamed[*objects.IPPool](f, objects.KindIPPool)),
		ips:        feed.Read[*objects.IP](f, objects.KindIP),
		nodes:      feed.ReadNamed[*objects.Node](f, objects.KindNode),
		namespaces: feed.ReadNamed[*objects.Namespace](f, objects.KindNamespace),
		services:   feed.LastValid(feed.Read[*objects.Service](f, objects.KindService)),
		slices:     feed.Read[*objects.EndpointSlice](f, objects.KindEndpointSlice),
		policies: feed.KeepInForce(f, feed.LastValid(feed.Read[objects.PolicyObject](f,
			objects.KindNetworkPolicy, objects.KindAdminPolicy, objects.KindBaselinePolicy, objects.KindClusterPolicy))),
	}
}

// compute takes nil for a database that the controller does not have.
func (c *controller) compute(north, south *ovsdb.Snapshot, all objects.Snapshot) {
	c.nb.Pull(north)
	c.sb.Pull(south)
	c.snapshot = all
	c.feed.Pull(all)
	c.gaps.Pull(north, all.Gaps())
	c.engine.Settle(time.Now())
	c.takePanics()
}
