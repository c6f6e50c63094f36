package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"kiln/agent/controller/exchange"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/config"
	"kiln/datapath/lflow"
)

// Links have the tunnel keys above those of zones, and four addresses each.
var (
	firstLinkKey = transitKeys.Last + 1
	linkNetworks = []netip.Prefix{netip.MustParsePrefix("169.254.200.0/30"), netip.MustParsePrefix("fd97:1::/126")}
)

// A link joins a Vpc to one of another cluster.
type link struct {
	config.Link
	peer string
}

// A joint is a link as it is in force.
type joint struct {
	objects.Interconnection
	vpc string
	// taken is those of the other side's networks that overlap none here.
	taken []netip.Prefix
	refusal
}

type interconnectTables struct {
	links *derive.Table[int, link]
	// heard holds what the other clusters say now, and sides what this one says, by link.
	heard  *derive.Input[int, objects.Side]
	sides  *derive.Table[int, objects.Side]
	joints *derive.Index[string, int, joint]
}

// openInterconnect names the gateways that are to be watched.
func (c *controller) openInterconnect() {
	links := derive.NewInput[int, link](c.engine, "link")
	for _, peer := range c.Interconnect.Peers {
		for _, l := range peer.Links {
			links.Set(l.ID, link{l, peer.Name})
		}
	}
	c.links, c.heard = links.Table, derive.NewInput[int, objects.Side](c.engine, "other side")
	c.links.Describe(func(id int) string { return fmt.Sprint("the link ", id, " of interconnect") })
	derive.Each(c.links, "link's gateways", func(r *derive.Run, _ int, _ link) {
		for _, node := range c.linkGateways(r) {
			c.targets.Emit(r, all{}, target{node: node})
		}
	})
}

func (c *controller) linkGateways(r *derive.Run) []string {
	return slices.DeleteFunc(slices.Clone(c.Interconnect.Gateways), func(node string) bool { h, _ := c.hosts.Get(r, node); return !h.encapIP.IsValid() })
}

func (c *controller) lastJoint(r *derive.Run, l link) (last objects.Interconnection, vpcExists bool) {
	v, ok := c.vpcs.Get(r, l.Vpc)
	if ok {
		if at := slices.IndexFunc(v.Status.Interconnections, func(i objects.Interconnection) bool { return i.Link == l.ID && i.Peer == l.peer }); at >= 0 {
			last = v.Status.Interconnections[at]
		}
	}
	return last, ok
}

func (c *controller) declareInterconnect() {
	c.sides = derive.Map(c.links, "own side", func(r *derive.Run, _ int, l link) (side objects.Side, _ bool) {
		last, exists := c.lastJoint(r, l)
		if !exists {
			r.Problem("there is no Vpc %s", l.Vpc)
		}
		for _, name := range c.subnetsIn.Keys(r, l.Vpc) {
			layout, _ := c.layouts.Get(r, name)
			if spec, _ := c.specs.Get(r, name); name != objects.JoinSubnet && layout.IsRouted() && !spec.DisableInterConnection {
				side.Networks = append(side.Networks, layout.Networks()...)
			}
		}
		for _, node := range c.linkGateways(r) {
			h, _ := c.hosts.Get(r, node)
			side.Gateways = append(side.Gateways, objects.TunnelEnd{Node: node, IP: h.encapIP})
		}
		if best := c.soundest(r, c.linkGateways(r), false); len(best) > 0 {
			side.Active = best[max(0, slices.Index(best, last.Gateway))]
		}
		return side, exists
	})
	offered := derive.Map(c.links, "offered networks", func(r *derive.Run, id int, l link) (j joint, _ bool) {
		last, exists := c.lastJoint(r, l)
		own, _ := c.sides.Get(r, id)
		j.vpc, j.Interconnection = l.Vpc, objects.Interconnection{Peer: l.peer, Link: id, Gateway: own.Active, Remote: last.Remote}
		if now, ok := c.heard.Get(r, id); ok {
			j.Remote = now
		}
		return j, exists
	})
	siblings := derive.NewIndex(offered, func(_ int, j joint) (string, bool) { return j.vpc, true })
	joints := derive.Map(offered, "joint", func(r *derive.Run, id int, j joint) (joint, bool) {
		for _, network := range j.Remote.Networks {
			if rival := c.rivalOf(r, j, network, siblings); rival != "" {
				j.refusal = cmp.Or(j.refusal, refuse(objects.ReasonOverlap, "%v of the cluster %s is left out, as it overlaps %s", network, j.Peer, rival))
			} else {
				j.taken = append(j.taken, network)
			}
		}
		if j.Gateway == "" {
			j.refusal = refuse(objects.ReasonNoGateway, "none of the gateways to the cluster %s exists", j.Peer)
		} else {
			c.addJoint(r, j)
		}
		return j, true
	})
	c.joints = derive.NewIndex(joints, func(_ int, j joint) (string, bool) { return j.vpc, true })
}

func (c *controller) rivalOf(r *derive.Run, j joint, network netip.Prefix, siblings *derive.Index[string, int, joint]) string {
	for _, name := range c.subnetsIn.Keys(r, j.vpc) {
		if l, _ := c.layouts.Get(r, name); slices.ContainsFunc(l.Networks(), network.Overlaps) {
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

// addJoint gives the lower of the two clusters' names the first end.
func (c *controller) addJoint(r *derive.Run, j joint) {
	owner := objects.KindVpc.Named(j.vpc)
	t := transit{fmt.Sprint("interconnect_", j.Link), firstLinkKey + int64(j.Link), owner}
	endOf := func(cluster, other string) transitEnd {
		e := transitEnd{name: t.name + "/" + cluster, key: int64(1 + rank(cluster > other))}
		for _, network := range linkNetworks {
			e.networks = append(e.networks, plus(network, 4*int64(j.Link)+e.key))
		}
		return e
	}
	own, _ := c.sides.Get(r, j.Link)
	far, port := endOf(j.Peer, c.Interconnect.Name), c.addTransit(r, t, j.vpc, endOf(c.Interconnect.Name, j.Peer), nil)
	c.addGatewayChassis(r, port, owner, []string{j.Gateway})
	var tunnelling []string
	for _, g := range own.Gateways {
		h, _ := c.hosts.Get(r, g.Node)
		tunnelling = append(tunnelling, h.chassis)
	}
	for _, g := range j.Remote.Gateways {
		c.addFarChassis(r, j.Peer+"/"+g.Node, g.IP, strings.Join(tunnelling, ","))
	}
	if j.Remote.Active != "" {
		c.addFarEnd(r, t, far, j.Peer+"/"+j.Remote.Active)
	}
	for _, network := range j.taken {
		c.addBlockRoute(r, j.vpc, owner, network, far.networks[rank(network.Addr().Is6())].Addr())
		if j.vpc == objects.DefaultVpc {
			c.addPolicyFor(r, j.vpc, owner, objects.LeadsOut+"the link to "+j.Peer, toRouted, inNetworks(lflow.Family.Dst, network), "allow")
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
	c.addPolicyFor(r, j.vpc, owner, "it is not offered to "+j.Peer, fromOtherCluster, lflow.And(lflow.Inport.Is(port), inNetworks(lflow.Family.Dst, rest.Prefixes()...)), "drop")
}

// exchangeWith passes what the engine says to the other clusters.
func (c *controller) exchangeWith(x *exchange.Exchange) {
	c.sides.Watch(func(change derive.Change[int, objects.Side]) { x.Say(change.Key, change.New, change.Has) })
}
