package network

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"kiln/agent/controller/beside"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/underlay"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// build admits some objects, of which the earlier are older, and returns the Northbound that they make.
func build(t *testing.T, stored ...embedded.Copy) (*Subnets, *ovsdb.Snapshot) {
	t.Helper()
	problems := derivetest.Problems{}
	e := derive.New(problems)
	at := site.Central()
	f := feed.New(e)
	written := rows.NewFeed(e)
	sink := rows.NewSink(written, problems)
	north := owned.New(sink)
	vpcs := feed.ReadNamed[*objects.Vpc](f, objects.KindVpc)
	subnetObjects := feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet)
	nodes := feed.ReadNamed[*objects.Node](f, objects.KindNode)
	ips := feed.Read[*objects.IP](f, objects.KindIP)
	services := feed.Read[*objects.Service](f, objects.KindService)
	isHybrid := derive.NewInput[string, struct{}](e, "hybrid Node").Table
	inDoubt := derive.NewInput[objects.Kind, bool](e, "kind in doubt")
	zones := zone.Read(nodes, at)
	vlans := underlay.NewVlans(e, f)
	endpoints := endpoint.New(e, f, written, at, false, subnetObjects, ips, isHybrid, zones, inDoubt, endpoint.NewRequests(e, at, ips),
		beside.New(e, at, objects.Left{}, subnetObjects, nil))
	subnets := Admit(e, at, false, []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}, vpcs, subnetObjects, nodes, services, vlans,
		endpoints)
	NewTopology(e, sink, at, vpcs, nodes, north.Switches, north.Routers, vlans, subnets)
	sink.Seal()

	mirror := embedded.NewMirror()
	for i, object := range stored {
		object.Created = time.Unix(int64(i+1), 0)
		mirror.Change(nil, object)
	}
	db := derivetest.NewDatabase(nb.Schema())
	f.Pull(mirror.Snapshot())
	written.Pull(db.Data)
	e.Settle(time.Now())
	if err := sink.Flush(t.Context(), db); err != nil || e.HasPanicked() {
		t.Fatal(err, problems)
	}
	return subnets, db.Data
}

func object(kind objects.Kind, name, spec string) embedded.Copy {
	return embedded.Copy{Kind: kind, Meta: objects.Meta{Name: name}, Spec: spec}
}

func TestASubnetIsRefusedOnlyForWhatItOverlapsInItsOwnVpc(t *testing.T) {
	subnets, _ := build(t,
		object(objects.KindVpc, objects.DefaultVpc, "{}"),
		object(objects.KindVpc, "red", "{}"),
		object(objects.KindSubnet, "old", `{"vpc": "ovn-cluster", "cidrBlock": "10.1.0.0/16"}`),
		object(objects.KindSubnet, "late", `{"vpc": "ovn-cluster", "cidrBlock": "10.1.2.0/24"}`),
		object(objects.KindSubnet, "apart", `{"vpc": "red", "cidrBlock": "10.1.2.0/24"}`),
		object(objects.KindSubnet, "greedy", `{"vpc": "ovn-cluster", "cidrBlock": "10.96.0.0/24"}`),
		object(objects.KindSubnet, "harmless", `{"vpc": "red", "cidrBlock": "10.96.0.0/24"}`),
	)
	for name, cause := range map[string]string{"old": "", "late": "the Subnet old", "apart": "", "greedy": "for Services", "harmless": ""} {
		verdict, _ := subnets.Verdicts.Peek(name)
		_, isInForce := subnets.Layouts.Peek(name)
		if isInForce != (cause == "") || !strings.Contains(verdict.Message, cause) {
			t.Errorf("%s: in force is %v, with %q", name, isInForce, verdict.Message)
		}
	}
}

func TestOnlyAPeeringThatBothVpcsAskForHasPorts(t *testing.T) {
	_, north := build(t,
		object(objects.KindVpc, "red", `{"vpcPeerings": [{"remoteVpc": "blue", "localConnectIP": "169.254.0.1/30"}]}`),
		object(objects.KindVpc, "blue", `{"vpcPeerings": [{"remoteVpc": "red", "localConnectIP": "169.254.0.2/30"}]}`),
		object(objects.KindVpc, "green", `{"vpcPeerings": [{"remoteVpc": "red", "localConnectIP": "169.254.0.5/30"}]}`),
	)
	macs := map[string]string{}
	for row := range north.Rows(nb.LogicalRouterPortTable.Table.Name) {
		port := nb.LogicalRouterPortTable.View(row)
		macs[port.Name()] = port.MAC()
	}
	// Stored rows carry this name and this MAC, so they may never change.
	if len(macs) != 2 || macs["red-blue"] != "22:cf:29:0a:fb:0a" {
		t.Errorf("the ports are %v", macs)
	}
}
