package controller

import (
	"context"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
)

// controller is the rules, and the tables that more than one feature reads.
type controller struct {
	engine *derive.Engine
	nb     *rows.Feed
	sink   *rows.Sink

	seen    objects.Snapshot
	vpcs    *derive.Input[string, *objects.Vpc]
	subnets *derive.Input[string, *objects.Subnet]
	// clients are the objects that get a port: Pods and Nodes.
	clients *derive.Input[objects.Key, objects.Object]
	// unreadable objects keep what they have in the Northbound.
	unreadable *derive.Input[objects.Key, string]

	topologyTables
	addressTables

	wantedPatches *derive.Collector[objects.Key, objects.Patch]
	// patches holds only what the objects lack.
	patches *derive.Table[objects.Key, objects.Patch]
}

func newController(reporter derive.Reporter) *controller {
	e := derive.New(reporter)
	c := &controller{
		engine: e, nb: rows.NewFeed(e),
		vpcs:          derive.NewInput[string, *objects.Vpc](e, "Vpc"),
		subnets:       derive.NewInput[string, *objects.Subnet](e, "Subnet"),
		clients:       derive.NewInput[objects.Key, objects.Object](e, "client"),
		unreadable:    derive.NewInput[objects.Key, string](e, "unreadable object"),
		wantedPatches: derive.NewCollector[objects.Key, objects.Patch](e, "patch"),
	}
	c.vpcs.Describe(func(name string) string { return objects.KindVpc.Named(name).String() })
	c.subnets.Describe(func(name string) string { return objects.KindSubnet.Named(name).String() })
	c.clients.Describe(objects.Key.String)
	c.unreadable.Describe(objects.Key.String)
	derive.Each(c.unreadable.Table, "unreadable object", func(r *derive.Run, _ objects.Key, cause string) {
		r.Problem("it cannot be read, so its last readable version stays in force: %s", cause)
	})
	c.sink = rows.NewSink(c.nb, reporter)

	c.declareHoldings()
	c.declareAdmission()
	c.declareTopology()
	c.declarePlacement()
	c.declareAddresses()
	c.declarePorts()
	c.declareStatus()

	c.patches = derive.Unique(c.wantedPatches)
	c.sink.Seal()
	return c
}

func (c *controller) compute(north *ovsdb.Snapshot, all objects.Snapshot) {
	c.nb.Pull(north)
	for change := range all.Changes(c.seen) {
		if c.unreadable.Delete(change.Key); change.Err != nil {
			c.unreadable.Set(change.Key, change.Err.Error())
			continue
		}
		switch change.Key.Kind {
		case objects.KindVpc:
			take(c.vpcs, change.Key.Name, change.Object)
		case objects.KindSubnet:
			take(c.subnets, change.Key.Name, change.Object)
		case objects.KindPod, objects.KindNode:
			take(c.clients, change.Key, change.Object)
		}
	}
	c.seen = all
	c.engine.Settle(time.Now())
}

func take[K comparable, V any](in *derive.Input[K, V], key K, object objects.Object) {
	if value, ok := object.(V); ok {
		in.Set(key, value)
	} else {
		in.Delete(key)
	}
}

func (c *controller) write(ctx context.Context, north rows.Writer, store objects.Store) error {
	// Every controller declares the default Vpc, so without it the store is not whole.
	if _, ok := c.vpcs.Peek(objects.DefaultVpc); !ok {
		return nil
	}
	if err := c.sink.Flush(ctx, north, ovsdb.Assert(lock)); err != nil || c.patches.Len() == 0 {
		return err
	}
	var patches []objects.Patch
	for _, patch := range c.patches.All() {
		patches = append(patches, patch)
	}
	return within(ctx, func(ctx context.Context) error { return store.Patch(ctx, patches...) })
}

// Every Northbound row of the controller names its object in external_ids.
const (
	ownerKey = "kiln-object"
	uidKey   = "kiln-uid"
)

func ownedBy(key objects.Key) map[string]string {
	return map[string]string{"vendor": "kiln", ownerKey: string(key.Kind) + "/" + key.Path()}
}

var externalIDs = ovsdb.MapColumn[string, string]("external_ids")

func isOurs(row *ovsdb.Row) bool { return externalIDs.Of(row).Get(ownerKey) != "" }

// ourMembers tells the controller's members of a set from those that others added.
func ourMembers[R any](table string) func(*ovsdb.Snapshot, R, ovsdb.UUID) bool {
	return func(data *ovsdb.Snapshot, _ R, member ovsdb.UUID) bool { return isOurs(data.Row(table, member)) }
}
