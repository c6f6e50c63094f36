package endpoint

import (
	"fmt"
	"maps"
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A GatewayPort is one port of a gateway's router on a Subnet, which gets its addresses as a Pod does.
type GatewayPort struct{ Namespace, Name, Side string }

// A Request is what a gateway's port asks for, as a Pod's annotations would.
type Request struct {
	Subnet, Addresses, Pool string
	// OwnerUID is that of the object that has the gateway.
	OwnerUID objects.UID
	// node may be empty.
	Router, Node string
}

func (e GatewayPort) Key() objects.Key {
	return objects.Key{Kind: objects.KindInterface, Namespace: e.Namespace, Name: e.Name + "/" + e.Side}
}

// PortName names its side on the Subnet.
func (e GatewayPort) PortName() string { return e.Name + "." + e.Namespace + "." + e.Side }

// RouterPortOn names its side on a router.
func (e GatewayPort) RouterPortOn(router string) string { return router + "-" + e.Side }

// uidFor returns what stands for the UID of a Pod. The port's MAC follows from it.
func (e GatewayPort) uidFor(asked Request) objects.UID {
	const spelling = "[]interface {}{%q, controller.end{namespace:%q, name:%q, part:%q}, " +
		"controller.request{subnet:%q, addresses:%q, pool:%q}}"
	return objects.UID(owned.HashName("",
		fmt.Sprintf(spelling, asked.OwnerUID, e.Namespace, e.Name, e.Side, asked.Subnet, asked.Addresses, asked.Pool)))
}

// Requests takes the endpoints that are in no store. New ends them.
type Requests struct {
	// asked takes the clients that are in no store.
	asked *derive.Collector[objects.Key, *Endpoint]

	engine    *derive.Engine
	site      site.Site
	ipObjects *derive.Table[objects.Key, *objects.IP]
}

// NewRequests returns one that is empty.
func NewRequests(engine *derive.Engine, site site.Site, ipObjects *derive.Table[objects.Key, *objects.IP]) *Requests {
	q := &Requests{engine: engine, site: site, ipObjects: ipObjects}
	q.asked = derive.NewCollector[objects.Key, *Endpoint](q.engine, "endpoint")
	return q
}

// These are for the ports by which Vpcs ask the cluster's DNS servers, and for the sources of health checks. No real namespace has a dot.
const (
	DNSNamespace   = "vpc.dns"
	ProbeNamespace = "lb.probes"
)

// FollowsItsSubnet reports whether an endpoint takes other addresses when its Subnet changes, as nobody relies on them.
func FollowsItsSubnet(key objects.Key) bool {
	return key.Kind == objects.KindNode || key.Namespace == DNSNamespace || key.Namespace == ProbeNamespace
}

func ExternalPortOf(vpc, subnet string) GatewayPort {
	return GatewayPort{Namespace: "vpc", Name: vpc, Side: "on-" + subnet}
}

// Add asks for a gateway's port. That gives up what it has whenever it asks for something else.
func (q *Requests) Add(r *derive.Run, port GatewayPort, asked Request) {
	uid := port.uidFor(asked)
	notes := map[string]string{
		objects.AnnotationSubnet: asked.Subnet, objects.AnnotationIPAddress: asked.Addresses, objects.AnnotationIPPool: asked.Pool,
	}
	e := &Endpoint{
		Key: port.Key(), Role: Gateway, Owner: Owner{UID: uid}, Router: asked.Router, Side: port.Side,
		PortName: port.PortName(),
		Meta:     &objects.Meta{Name: port.Name, Namespace: port.Namespace, Annotations: notes},
	}
	if q.site.IsSplit() {
		e.Node = asked.Node
	}
	q.add(r, e)
}

// A Reservation is addresses that an object holds for as long as it exists, whatever it asks for later.
type Reservation struct {
	objects.Request
	UID objects.UID
	// IsProxied is as in Endpoint.
	IsProxied bool
}

// Reserve asks for one.
func (q *Requests) Reserve(r *derive.Run, owner objects.Key, asked Reservation) {
	name, use, isPart := strings.Cut(owner.Name, "/")
	if !isPart {
		use = strings.ToLower(string(owner.Kind))
	}
	q.add(r, &Endpoint{
		Key: owner, Role: Reserved, Owner: Owner{UID: asked.UID}, PortName: name + "." + use + ".reserved", IsProxied: asked.IsProxied,
		Meta: &objects.Meta{Name: name, Annotations: asked.Annotations()},
	})
}

// AddMachine asks for the port of a machine that has no Pod, as a Pod would.
func (q *Requests) AddMachine(r *derive.Run, view *objects.Pod, nextNode string) {
	e := OfPod(view)
	e.NextNode = nextNode
	q.add(r, e)
}

func (q *Requests) add(r *derive.Run, e *Endpoint) {
	// The IP object outlasts a Northbound that is lost.
	ip, exists := q.ipObjects.Get(r, objects.KindIP.Named(e.IPName()))
	if exists && ip.Spec.Record[owned.UIDKey] == string(e.Owner.UID) && !FollowsItsSubnet(e.Key) {
		maps.Copy(e.Meta.Annotations, ip.Spec.Record)
	}
	q.asked.Emit(r, e.Key, e)
}
