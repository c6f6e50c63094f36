package address

import (
	"strings"
	"testing"
	"time"

	"kiln/agent/controller/beside"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/underlay"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/feed"
)

// assign returns what some Pods get in the default Subnet, which has one address to give.
func assign(t *testing.T, pods ...objects.Meta) *derive.Table[objects.Key, Assignment] {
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
	requests := endpoint.NewRequests(e, at, ips)
	vips := AskForVips(e, f, at, requests)
	shares := beside.New(e, at, objects.Left{}, subnetObjects, nil)
	endpoints := endpoint.New(e, f, written, at, false, subnetObjects, ips, isHybrid, zones, inDoubt, requests, shares)
	pools := feed.ReadNamed[*objects.IPPool](f, objects.KindIPPool)
	podsWait := derive.NewInput[rows.Only, status.Refusal](e, "new Pods wait").Table
	defaults := network.NewDefaults(vpcs, subnetObjects)
	namespaces := endpoint.NewNamespaces(e, feed.ReadNamed[*objects.Namespace](f, objects.KindNamespace), endpoints)
	subnets := network.Admit(e, at, false, nil, vpcs, subnetObjects, nodes, services, vlans, endpoints)
	blocks := zone.NewBlocks(e, at, vpcs, subnetObjects, nodes, isHybrid, zones, subnets.Layouts)
	topology := network.NewTopology(e, sink, at, vpcs, nodes, north.Switches, north.Routers, vlans, subnets)
	addresses := New(e, f, at, vpcs, subnetObjects, pools, ips, nodes, zones, podsWait, north, defaults.ByVpc, endpoints, namespaces,
		subnets, blocks, topology, vips)
	sink.Seal()

	const spec = `{"vpc": "ovn-cluster", "cidrBlock": "10.1.0.0/29", "excludeIps": ["10.1.0.3..10.1.0.6"]}`
	mirror := embedded.NewMirror()
	mirror.Change(nil,
		embedded.Copy{Kind: objects.KindVpc, Meta: objects.Meta{Name: objects.DefaultVpc}, Spec: "{}"},
		embedded.Copy{Kind: objects.KindSubnet, Meta: objects.Meta{Name: objects.DefaultSubnet}, Spec: spec},
	)
	for _, meta := range pods {
		mirror.Change(nil, embedded.Copy{Kind: objects.KindPod, Meta: meta, Spec: `{"nodeName": "hv1"}`})
		f.Pull(mirror.Snapshot())
		e.Settle(time.Now())
	}
	if e.HasPanicked() {
		t.Fatal(problems)
	}
	return addresses.Assignments.ByEndpoint
}

func TestAPodGetsAFreeAddressOrTheCause(t *testing.T) {
	inOrder := []struct{ name, asks, gets, cause string }{
		{name: "a", gets: "10.1.0.2"},
		{name: "b", cause: "the Subnet ovn-default is full"},
		{name: "c", asks: "10.1.0.3", gets: "10.1.0.3"}, // an excluded one is given on request
		{name: "d", asks: "10.1.0.3", cause: "10.1.0.3 is in use"},
		{name: "e", asks: "10.1.0.1", cause: "gateway"},
		{name: "f", asks: "fd00::2", cause: "no network of the IP family"},
	}
	var pods []objects.Meta
	for _, c := range inOrder {
		notes := map[string]string{objects.AnnotationIPAddress: c.asks}
		pods = append(pods, objects.Meta{Namespace: "shop", Name: c.name, UID: objects.UID(c.name), Annotations: notes})
	}
	assigned := assign(t, pods...)
	for _, c := range inOrder {
		a, _ := assigned.Peek(objects.PodKey("shop", c.name))
		hasAddress := objects.JoinAddrs(a.IPs()) == c.gets
		if !a.IsRefused() && !hasAddress || a.IsRefused() != (c.cause != "") || !strings.Contains(a.Message, c.cause) {
			t.Errorf("%+v: got %v and %q", c, a.IPs(), a.Message)
		}
	}
}

// Stored rows carry it, so it may never change.
func TestAPodsMACFollowsFromItsUID(t *testing.T) {
	assigned := assign(t, objects.Meta{Namespace: "shop", Name: "a", UID: "uid-of-a"})
	a, _ := assigned.Peek(objects.PodKey("shop", "a"))
	if a.Port.MAC.String() != "8e:0c:06:ee:e3:82" {
		t.Errorf("got %+v", a)
	}
}
