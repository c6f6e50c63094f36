package egress

import (
	"cmp"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
)

// External is how a Vpc with enableExternal fares.
type External struct {
	Addresses []string
	status.Refusal
}

// GatewaySpecs is the VpcEgressGateways, whose routers have asked for their ports.
type GatewaySpecs struct {
	kind status.Kind[objects.EgressGatewaySpec, objects.EgressGatewayResult]

	feed           *feed.Feed
	site           site.Site
	vpcs           *derive.Table[string, *objects.Vpc]
	defaultSubnets *derive.Table[string, string]
	portRequests   *endpoint.Requests
}

// AskForPorts asks for the ports of gateways, and of Vpcs with enableExternal.
func AskForPorts(feed *feed.Feed, site site.Site, vpcs *derive.Table[string, *objects.Vpc], defaultSubnets *derive.Table[string, string],
	portRequests *endpoint.Requests, fixed *derive.Table[string, objects.PublicAddress],
) *GatewaySpecs {
	gs := &GatewaySpecs{feed: feed, site: site, vpcs: vpcs, defaultSubnets: defaultSubnets, portRequests: portRequests}
	gs.askForExternalPorts(fixed)
	gs.askForGatewayPorts()
	return gs
}

// askForExternalPorts comes before addresses are given out. The Vpc's annotation is for its first external Subnet,
// unless an OvnEip fixes that address.
func (gs *GatewaySpecs) askForExternalPorts(fixed *derive.Table[string, objects.PublicAddress]) {
	derive.Each(gs.vpcs, "external ends", func(r *derive.Run, name string, v *objects.Vpc) {
		addresses := v.Annotations[objects.AnnotationIPAddress]
		for i, subnet := range v.Externals() {
			if slices.Index(v.Externals(), subnet) == i && !gs.site.IsSplit() {
				addresses = cmp.Or(objects.JoinAddrs(fixed.OrZero(r, name+"-"+subnet).IPs), addresses)
				asked := endpoint.Request{Subnet: subnet, Addresses: addresses, OwnerUID: v.UID, Router: name}
				gs.portRequests.Add(r, endpoint.ExternalPortOf(name, subnet), asked)
			}
			addresses = ""
		}
	})
}

// Externals is the Vpcs with enableExternal.
type Externals struct {
	ByVpc *derive.Table[string, External]
	Ports *derive.Table[UplinkKey, Uplink]
	// externalDefaults holds the Vpcs and IP families that have a default route to an external Subnet, unless they have their own.
	externalDefaults *derive.Table[routing.VpcFamily, struct{}]

	engine      *derive.Engine
	site        site.Site
	vpcs        *derive.Table[string, *objects.Vpc]
	routers     *owned.Routers
	assignments *address.Assignments
	nodeHosts   *hosts.Hosts
	routes      *routing.Routes
	uplinks     *Uplinks
}

// newExternals gives such a Vpc's router a distributed gateway port, which OVN itself moves when its chassis fails.
func newExternals(engine *derive.Engine, site site.Site, vpcs *derive.Table[string, *objects.Vpc], routers *owned.Routers,
	assignments *address.Assignments, nodeHosts *hosts.Hosts, routes *routing.Routes, uplinks *Uplinks,
) *Externals {
	xs := &Externals{
		engine: engine, site: site, vpcs: vpcs, routers: routers, assignments: assignments, nodeHosts: nodeHosts,
		routes: routes, uplinks: uplinks,
	}
	const mostGateways = 5
	isMarked := func(_ string, h hosts.Host) bool { return h.Labels[objects.ExternalGatewayLabel] == "true" }
	marked := derive.NewIndex(xs.nodeHosts.ByName, func(name string, h hosts.Host) (rows.Only, bool) {
		return rows.Only{}, isMarked(name, h)
	})
	defaults := derive.NewSet[routing.VpcFamily](xs.engine, "external default route")
	ports := derive.NewCollector[UplinkKey, Uplink](xs.engine, "external port")
	xs.ByVpc = derive.Map(xs.vpcs, "external", func(r *derive.Run, name string, v *objects.Vpc) (x External, _ bool) {
		if xs.site.IsSplit() {
			return External{
				Refusal: status.Refuse(objects.ReasonNotInZones,
					"enableExternal needs one router for all Nodes, which zones do not have: use a VpcEgressGateway"),
			}, len(v.Externals()) > 0
		}
		if len(v.Externals()) > 0 {
			xs.routers.ResolveOnDemand(r, name)
		}
		for i, subnet := range v.Externals() {
			l, nodes, refused := xs.uplinks.Find(r, subnet, name, mostGateways, func(node string, h hosts.Host) bool {
				return isMarked(node, h) || marked.Count(r, rows.Only{}) == 0
			})
			if l != nil && l.Vpc == name && l.IsRouted() {
				refused = status.Refuse(objects.ReasonOverlap, "its router is on the Subnet %s already", subnet)
			}
			port := endpoint.ExternalPortOf(name, subnet)
			a := xs.assignments.OfGateway(r, port)
			x.Refusal = cmp.Or(x.Refusal, refused, a.Refusal)
			if refused.IsRefused() || a.IsRefused() {
				ports.Emit(r, UplinkKey{name, subnet}, Uplink{Vpc: name, Refusal: cmp.Or(refused, a.Refusal)})
				continue
			}
			x.Addresses = append(x.Addresses, objects.JoinAddrs(a.IPs()))
			xs.routers.AddGatewayChassis(r, port.RouterPortOn(name), v.Key(), xs.nodeHosts.GatewayNodes(r, nodes...))
			wire, _ := xs.uplinks.vlans.WireOf(r, l)
			ports.Emit(r, UplinkKey{name, subnet}, Uplink{Vpc: name, Network: wire.Network, Port: a.Port})
			for _, b := range l.Blocks {
				if i == 0 && name != objects.DefaultVpc {
					xs.routes.AddDefaultRoutes(r, name, b.Outer(), func(t routing.RouteTable) bool { return t.Name == "" || t.HasNAT })
					defaults.Add(r, routing.VpcFamily{Vpc: name, Family: lflow.FamilyOf(b.Gateway)})
				}
			}
		}
		return x, len(v.Externals()) > 0
	})
	xs.Ports = derive.Unique(ports)
	xs.externalDefaults = derive.Distinct(defaults)
	return xs
}
