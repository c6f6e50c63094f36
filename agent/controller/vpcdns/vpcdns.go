// Package vpcdns lets custom Vpcs ask the cluster's DNS servers, each through a router that passes nothing else.
package vpcdns

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

type (
	spec   = status.Accepted[objects.VpcDNSSpec]
	report = status.Report[objects.VpcDNSSpec, objects.VpcDNSResult]
)

// Resolvers is the VpcDns objects, which have asked for their ports.
type Resolvers struct {
	kind    status.Kind[objects.VpcDNSSpec, objects.VpcDNSResult]
	configs *derive.Table[objects.Key, *objects.ConfigMap]
	// verdicts says why each is not active, if it is not.
	verdicts *derive.Table[objects.Key, status.Refusal]
	// nodes holds those that the routers may be on.
	nodes *derive.Table[rows.Only, []string]
	hosts *hosts.Hosts

	engine *derive.Engine
	feed   *feed.Feed
}

func routerOf(vpc string) string { return "vpc-dns/" + vpc }

// portOf returns the one on join, whose address the DNS servers see.
func portOf(vpc string) endpoint.GatewayPort {
	return endpoint.GatewayPort{Namespace: endpoint.DNSNamespace, Name: vpc, Side: "cluster"}
}

// AskForPorts chooses one for each Vpc. It comes before addresses are given out.
func AskForPorts(engine *derive.Engine, f *feed.Feed, site site.Site, vpcs *derive.Table[string, *objects.Vpc], ports *endpoint.Requests,
) *Resolvers {
	rs := &Resolvers{engine: engine, feed: f, kind: status.Read[objects.VpcDNSSpec, objects.VpcDNSResult](f, objects.KindVpcDNS)}
	rs.configs = feed.Read[*objects.ConfigMap](f, objects.KindConfigMap)
	claims := derive.NewCollector[string, network.NameClaim](engine, "VpcDns of a Vpc")
	derive.Each(rs.kind.Specs, "VpcDns of a Vpc", func(r *derive.Run, key objects.Key, a spec) {
		o := rs.kind.Objects.Must(r, key)
		isHeld := o.Status.Result.Active && o.Status.InForce != nil && o.Status.InForce.Vpc == a.Spec.Vpc
		claims.Emit(r, a.Spec.Vpc, network.NameClaim{IsNew: !isHeld, Seniority: a.Seniority})
	})
	active := derive.Merge(claims, network.FirstClaim)
	rs.verdicts = derive.Map(rs.kind.Specs, "active VpcDns", func(r *derive.Run, key objects.Key, a spec) (status.Refusal, bool) {
		vpc := a.Spec.Vpc
		config, isConfigured := rs.configs.Get(r, objects.DNSConfig)
		switch winner := active.Must(r, vpc); {
		case site.IsSplit():
			return status.Refuse(objects.ReasonNotInZones, "it needs one router for all Nodes, which zones do not have"), true
		case vpc == objects.DefaultVpc:
			return status.Refuse(objects.ReasonNeverApplies, "the default Vpc has the cluster's DNS servers itself"), true
		case !vpcs.Has(r, vpc):
			return status.Refuse(objects.ReasonVpcNotFound, "there is no Vpc %s", vpc), true
		case isConfigured && config.DisablesDNS():
			return status.Refuse(objects.ReasonNeverApplies, "the %v has enable-vpc-dns: false", objects.DNSConfig), true
		case winner != key:
			return status.Refuse(objects.ReasonConflict, "the %v serves the Vpc %s already", winner, vpc), true
		}
		ports.Add(r, portOf(vpc), endpoint.Request{Subnet: objects.JoinSubnet, OwnerUID: a.UID, Router: routerOf(vpc)})
		return status.Refusal{}, true
	})
	return rs
}

// AskForNodes has a few watched, over which all the routers spread.
func (rs *Resolvers) AskForNodes(nodeHosts *hosts.Hosts, watchlist *hosts.Watchlist) {
	const mostNodes = 4
	rs.hosts = nodeHosts
	active := derive.NewIndex(rs.verdicts, func(_ objects.Key, v status.Refusal) (rows.Only, bool) { return rows.Only{}, !v.IsRefused() })
	rs.nodes = derive.Map(rows.Once(rs.engine), "Nodes for DNS", func(r *derive.Run, all rows.Only, _ struct{}) (names []string, _ bool) {
		if active.Count(r, all) == 0 {
			return nil, false
		}
		for name, h := range nodeHosts.All.All(r, all) {
			if h.Chassis != "" {
				names = append(names, name)
			}
		}
		slices.SortFunc(names, byHash(""))
		names = names[:min(mostNodes, len(names))]
		for _, name := range names {
			watchlist.Watch(r, hosts.Target{Node: name})
		}
		return names, true
	})
}

func byHash(seed string) func(a, b string) int {
	return func(a, b string) int { return cmp.Compare(owned.MACOf(seed+a).Uint64(), owned.MACOf(seed+b).Uint64()) }
}

// Network is the part of the other features' results that this one reads.
type Network struct {
	North       *owned.Northbound
	Subnets     *network.Subnets
	Assignments *address.Assignments
	Routes      *routing.Routes
	Liveness    *hosts.Liveness
	Statuses    *status.Writer
	Services    *derive.Table[objects.Key, *objects.Service]
	Frozen      *derive.Input[objects.Kind, struct{}]
}

// Declare makes the routers, and writes the status.
func (rs *Resolvers) Declare(n Network) {
	servers := rs.findServers(n)
	rs.kind.DeclareStatus(n.Statuses, func(r *derive.Run, p *report) {
		p.State = rs.verdicts.OrZero(r, p.Key)
		if p.InForce == nil || p.State.IsRefused() {
			return
		}
		w := router{Network: n, owner: p.Key, vpc: p.InForce.Vpc}
		n.North.Routers.Add(r, routerOf(w.vpc), p.Key)
		outer := n.Assignments.OfGateway(r, portOf(w.vpc))
		sound := n.Liveness.Healthiest(r, rs.nodes.OrZero(r, rows.Only{}), false)
		p.Result.Active = true
		p.State = outer.Refusal
		if len(sound) == 0 {
			p.State = status.Refuse(objects.ReasonNoGateway, "there is no Node")
		}
		if p.State.IsRefused() {
			return
		}
		p.Result.Node = rs.kind.LastResult(r, p.Key).Node
		if !slices.Contains(sound, p.Result.Node) {
			p.Result.Node = slices.MinFunc(sound, byHash(w.vpc))
		}
		n.North.Routers.SetOption(r, routerOf(w.vpc), "chassis", rs.hosts.ByName.Must(r, p.Result.Node).Chassis)
		if n.Frozen.Has(r, objects.KindVpcDNS) {
			return
		}
		known := servers.Must(r, rows.Only{})
		ips, flaw := w.usable(r, known.ips, outer.IPs())
		w.add(r, outer.Port, ips, known.backends)
		p.State = cmp.Or(known.Refusal, flaw)
		p.Result.IPs = objects.JoinAddrs(ips)
	})
}

// usable leaves out the addresses that the Vpc uses itself, and those of an IP family that join lacks.
func (w router) usable(r *derive.Run, all, outer []netip.Addr) (ips []netip.Addr, flaw status.Refusal) {
	for _, ip := range all {
		use, isInside := w.Subnets.Networks.Find(r, w.vpc, ip)
		switch {
		case isInside:
			flaw = status.Refuse(objects.ReasonOverlap, "it does not answer at %v, which is in the %v", ip, use.Owner)
		case slices.ContainsFunc(w.Routes.ByVpc.OrZero(r, w.vpc).Routes, func(route objects.Route) bool {
			return route.To == netip.PrefixFrom(ip, ip.BitLen())
		}):
			flaw = status.Refuse(objects.ReasonConflict, "it does not answer at %v, for which the Vpc has a route of its own", ip)
		case !ipam.OfFamily(outer, ip.Is4()).IsValid():
			flaw = status.Refuse(objects.ReasonSubnetInvalid, "it does not answer at %v, as the Subnet join lacks that IP family", ip)
		default:
			ips = append(ips, ip)
		}
	}
	return ips, flaw
}
