// Package interconnect joins Vpcs to those of other clusters.
package interconnect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/status"
	"kiln/agent/controller/transit"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/config"
	"kiln/datapath/lflow"
)

// A Link is a link as it is in force.
type Link struct {
	objects.Interconnection
	vpc string
	// Taken is those of the other side's networks that overlap none here.
	Taken []netip.Prefix
	status.Refusal
}

// Joins is the links that are in force.
type Joins struct {
	Sides *derive.Table[int, objects.Side]
	ByVpc *derive.Index[string, int, Link]

	clusters      config.Interconnect
	vpcs          *derive.Table[string, *objects.Vpc]
	routers       *owned.Routers
	remoteChassis *owned.RemoteChassis
	subnets       *network.Subnets
	paths         *transit.Paths
	nodeHosts     *hosts.Hosts
	routes        *routing.Routes
	links         *Links
	liveness      *hosts.Liveness
}

// New joins each Vpc to what the other side offers.
func New(clusters config.Interconnect, vpcs *derive.Table[string, *objects.Vpc], routers *owned.Routers, remoteChassis *owned.RemoteChassis,
	subnets *network.Subnets, paths *transit.Paths, nodeHosts *hosts.Hosts, routes *routing.Routes, links *Links, liveness *hosts.Liveness,
) *Joins {
	js := &Joins{
		clusters: clusters, vpcs: vpcs, routers: routers, remoteChassis: remoteChassis, subnets: subnets, paths: paths,
		nodeHosts: nodeHosts, routes: routes, links: links, liveness: liveness,
	}
	js.Sides = derive.Map(js.links.wanted, "own side", func(r *derive.Run, _ int, l wantedLink) (side objects.Side, _ bool) {
		last, exists := js.lastStatus(r, l)
		if !exists {
			r.Problem("there is no Vpc %s", l.Vpc)
		}
		for _, name := range js.subnets.InVpc.Keys(r, l.Vpc) {
			layout := js.subnets.Layouts.Must(r, name)
			if spec := js.subnets.Specs.OrZero(r, name); name != objects.JoinSubnet && layout.IsRouted() && !spec.DisableInterConnection {
				side.Networks = append(side.Networks, layout.Networks()...)
			}
		}
		for _, node := range js.links.linkGateways(r) {
			h := js.nodeHosts.ByName.OrZero(r, node)
			end := objects.TunnelEnd{Node: node, IP: h.EncapIP, Encryption: js.nodeHosts.Encryption.OrZero(r, node)}
			side.Gateways = append(side.Gateways, end)
		}
		if best := js.liveness.Healthiest(r, js.links.linkGateways(r), false); len(best) > 0 {
			side.Active = best[max(0, slices.Index(best, last.Gateway))]
		}
		return side, exists
	})
	offered := derive.Map(js.links.wanted, "offered networks", func(r *derive.Run, id int, l wantedLink) (j Link, _ bool) {
		last, exists := js.lastStatus(r, l)
		own := js.Sides.OrZero(r, id)
		j.vpc = l.Vpc
		j.Interconnection = objects.Interconnection{Peer: l.peer, Link: id, Gateway: own.Active, Remote: last.Remote}
		if now, ok := js.links.Heard.Get(r, id); ok {
			j.Remote = now
		}
		return j, exists
	})
	siblings := derive.NewIndex(offered, func(_ int, j Link) (string, bool) { return j.vpc, true })
	joints := derive.Map(offered, "joint", func(r *derive.Run, id int, j Link) (Link, bool) {
		for _, network := range j.Remote.Networks {
			if rival := js.rivalOf(r, j, network, siblings); rival != "" {
				j.Refusal = cmp.Or(j.Refusal, status.Refuse(objects.ReasonOverlap, "%v of the cluster %s is left out, as it overlaps %s",
					network, j.Peer, rival))
			} else {
				j.Taken = append(j.Taken, network)
			}
		}
		if j.Gateway == "" {
			j.Refusal = status.Refuse(objects.ReasonNoGateway, "none of the gateways to the cluster %s exists", j.Peer)
		} else {
			js.addLink(r, j)
		}
		return j, true
	})
	js.ByVpc = derive.NewIndex(joints, func(_ int, j Link) (string, bool) { return j.vpc, true })
	return js
}

func (js *Joins) lastStatus(r *derive.Run, l wantedLink) (last objects.Interconnection, vpcExists bool) {
	v, ok := js.vpcs.Get(r, l.Vpc)
	if ok {
		if at := slices.IndexFunc(v.Status.Interconnections, func(i objects.Interconnection) bool {
			return i.Link == l.ID && i.Peer == l.peer
		}); at >= 0 {
			last = v.Status.Interconnections[at]
		}
	}
	return last, ok
}

func (js *Joins) rivalOf(r *derive.Run, j Link, network netip.Prefix, siblings *derive.Index[string, int, Link]) string {
	for _, name := range js.subnets.InVpc.Keys(r, j.vpc) {
		if l := js.subnets.Layouts.Must(r, name); slices.ContainsFunc(l.Networks(), network.Overlaps) {
			return "the Subnet " + name
		}
	}
	for id, other := range siblings.All(r, j.vpc) {
		if id < j.Link && slices.ContainsFunc(other.Remote.Networks, network.Overlaps) {
			return "a network of another link"
		}
	}
	return ""
}

// addLink gives the lower of the two clusters' names the first end.
func (js *Joins) addLink(r *derive.Run, j Link) {
	owner := objects.KindVpc.Named(j.vpc)
	t := transit.Switch{Name: fmt.Sprint("interconnect_", j.Link), Key: transit.FirstLinkKey + int64(j.Link), Owner: owner}
	endOf := func(cluster, other string) transit.Port {
		e := transit.Port{Name: t.Name + "/" + cluster, Key: int64(1 + derive.Rank(cluster > other))}
		for _, network := range transit.LinkNetworks {
			e.Networks = append(e.Networks, ipam.Plus(network, 4*int64(j.Link)+e.Key))
		}
		return e
	}
	own := js.Sides.OrZero(r, j.Link)
	far := endOf(j.Peer, js.clusters.Name)
	port := js.paths.AddSwitch(r, t, j.vpc, endOf(js.clusters.Name, j.Peer), nil)
	js.routers.AddGatewayChassis(r, port, owner, js.nodeHosts.GatewayNodes(r, j.Gateway))
	var tunnelling []string
	for _, g := range own.Gateways {
		h := js.nodeHosts.ByName.OrZero(r, g.Node)
		tunnelling = append(tunnelling, h.Chassis)
	}
	for _, g := range j.Remote.Gateways {
		js.remoteChassis.Add(r, j.Peer+"/"+g.Node, g.IP, g.Encryption, strings.Join(tunnelling, ","))
	}
	if j.Remote.Active != "" {
		js.paths.AddRemotePort(r, t, far, j.Peer+"/"+j.Remote.Active)
	}
	for _, network := range j.Taken {
		js.paths.AddBlockRoute(r, j.vpc, owner, network, far.Networks[derive.Rank(network.Addr().Is6())].Addr())
		if j.vpc == objects.DefaultVpc {
			js.routes.AddPolicyFor(r, j.vpc, owner, objects.LeadsOut+"the link to "+j.Peer, routing.ToRouted,
				owned.InNetworks(lflow.Family.Dst, network), "allow")
		}
	}
	var builder netipx.IPSetBuilder
	for _, network := range objects.Everywhere {
		builder.AddPrefix(network)
	}
	for _, network := range own.Networks {
		builder.RemovePrefix(network)
	}
	rest, _ := builder.IPSet()
	js.routes.AddPolicyFor(r, j.vpc, owner, "it is not offered to "+j.Peer, routing.FromOtherCluster,
		lflow.And(lflow.Inport.Is(port), owned.InNetworks(lflow.Family.Dst, rest.Prefixes()...)), "drop")
}
