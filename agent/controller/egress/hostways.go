package egress

import (
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/underlay"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// hostWays leads out what no object has claimed.
type hostWays struct {
	site        site.Site
	vlans       *underlay.Vlans
	layouts     *derive.Table[string, *objects.Layout]
	hostsByName *derive.Table[string, hosts.Host]
	routes      *routing.Routes
	hybridNodes *derive.Index[rows.Only, string, hybrid.Node]
}

func declareHostWays(site site.Site, vlans *underlay.Vlans, layouts *derive.Table[string, *objects.Layout],
	hostsByName *derive.Table[string, hosts.Host], routes *routing.Routes, hybridNodes *derive.Index[rows.Only, string, hybrid.Node],
) {
	hw := &hostWays{site: site, vlans: vlans, layouts: layouts, hostsByName: hostsByName, routes: routes, hybridNodes: hybridNodes}
	hw.declareHostWays()
	hw.declareHybridWays()
	hw.declarePhysicalWays()
	hw.declareOverlayOnly()
}

// declareHostWays leads each packet that leaves the default Vpc to a host. A router works
// on the sender's chassis, so one policy for each Node serves all its Pods in all Subnets.
func (hw *hostWays) declareHostWays() {
	derive.Each(hw.hostsByName, "way to a host", func(r *derive.Run, name string, h hosts.Host) {
		for _, hop := range h.Hops {
			owner := objects.KindNode.Named(name)
			family := lflow.FamilyOf(hop)
			if hw.site.Covers(name) {
				hw.routes.AddWay(r, routing.Way{
					Vpc: objects.DefaultVpc, Owner: owner, Priority: routing.ViaLocalHost, Words: "the sender's own host",
				}, lflow.And(family.IsIP(), lflow.IsChassisResident(h.Port)), hop)
			}
			if own := ipam.InFamily(h.Destinations(), family); len(own) > 0 {
				hw.routes.AddPolicy(r, objects.DefaultVpc, owner, routing.ToNode, family.Dst().Is(own...), "reroute", hop)
			}
		}
	})
	derive.Each(hw.layouts, "way to a Subnet", func(r *derive.Run, name string, l *objects.Layout) {
		priority := int64(routing.ToSubnet)
		if l.U2O {
			priority = routing.ToUnderlay
		}
		for _, b := range l.Blocks {
			if l.Vpc == objects.DefaultVpc && l.IsRouted() {
				hw.routes.AddPolicy(r, l.Vpc, objects.KindSubnet.Named(name), priority, lflow.FamilyOf(b.Gateway).Dst().In(b.CIDR), "allow")
			}
		}
	})
}

// declarePhysicalWays leads an underlay that is joined to its Vpc out by its physical gateway.
func (hw *hostWays) declarePhysicalWays() {
	derive.Each(hw.layouts, "way to a physical gateway", func(r *derive.Run, name string, l *objects.Layout) {
		if !l.U2O {
			return
		}
		if _, isWired := hw.vlans.WireOf(r, l); !isWired {
			return
		}
		w := routing.Way{Vpc: l.Vpc, Owner: objects.KindSubnet.Named(name), Priority: routing.ViaGateway, Words: "its physical gateway"}
		for _, b := range l.Blocks {
			hw.routes.LeadOut(r, w, b.Gateway, lflow.FamilyOf(b.Gateway).Src().In(b.CIDR), b.Behind)
		}
	})
}

// declareHybridWays leads what is for the Pods of Nodes outside OVN to the sender's own host, which has the tunnel.
func (hw *hostWays) declareHybridWays() {
	derive.Each(hw.hostsByName, "way to hybrid Nodes", func(r *derive.Run, name string, h hosts.Host) {
		for _, hop := range h.Hops {
			if to, _ := lflow.FamilyOf(hop).Dst().InSet(owned.SetFor(hybrid.SetName, hop)); hw.site.Covers(name) && hw.hybridNodes.Count(r,
				rows.Only{}) > 0 {
				hw.routes.AddWay(r, routing.Way{
					Vpc: objects.DefaultVpc, Owner: objects.KindNode.Named(name), Priority: routing.ToHybrid,
					Words: "its tunnel to a Node outside OVN",
				}, lflow.And(to, lflow.IsChassisResident(h.Port)), hop)
			}
		}
	})
}
