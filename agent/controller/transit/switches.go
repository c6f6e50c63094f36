package transit

import (
	"fmt"
	"net/netip"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// Links have the tunnel keys above those of zones, and four addresses each.
var (
	FirstLinkKey = zone.TransitKeys.Last + 1
	LinkNetworks = []netip.Prefix{netip.MustParsePrefix("169.254.200.0/30"), netip.MustParsePrefix("fd97:1::/126")}
)

const transitName = "transit_switch"

// A Switch is a switch that is in several Northbounds, under the same tunnel keys.
type Switch struct {
	Name  string
	Key   int64
	Owner objects.Key
}

// A Port is a router's port on one.
type Port struct {
	Name     string
	Key      int64
	Networks []netip.Prefix
}

func (t Switch) MAC(e Port) ether.MAC { return owned.MACOf(fmt.Sprint("transit ", t.Key, e.Key)) }

// AddSwitch makes the switch, and joins a Vpc's router to it. It returns that router's port.
func (ps *Paths) AddSwitch(r *derive.Run, t Switch, vpc string, own Port, options map[string]string) string {
	ids := owned.ExternalIDs.Is(owned.By(t.Owner))
	lsp := nb.LogicalSwitchPortTable
	ps.switches.Add(r, t.Name, t.Owner)
	for key, value := range map[string]string{"requested-tnl-key": fmt.Sprint(t.Key), "interconn-ts": t.Name} {
		ps.switches.SetOption(r, t.Name, key, value)
	}
	port := ps.routers.AddPort(r, vpc, t.Name, t.MAC(own), own.Networks, nb.LogicalRouterPortTable.Options.Is(options), ids)
	ps.switches.AddPort(r, t.Name, own.Name, lsp.Type.Is("router"), lsp.Addresses.Is("router"),
		lsp.Options.Is(map[string]string{"router-port": port, "requested-tnl-key": fmt.Sprint(own.Key)}), ids)
	return port
}

func (ps *Paths) AddRemotePort(r *derive.Run, t Switch, e Port, chassis string) {
	lsp := nb.LogicalSwitchPortTable
	ps.switches.AddPort(r, t.Name, e.Name, lsp.Type.Is("remote"), lsp.Addresses.Is(ether.Station{MAC: t.MAC(e), IPs: e.Networks}.String()),
		lsp.Options.Is(map[string]string{"requested-chassis": chassis, "requested-tnl-key": fmt.Sprint(e.Key)}),
		owned.ExternalIDs.Is(owned.By(t.Owner)))
}

func transitOf(vpc string) string {
	if vpc == objects.DefaultVpc {
		return transitName
	}
	return transitName + "_" + vpc
}

func FromTransit(vpc string) lflow.Match { return lflow.Inport.Is(vpc + "-" + transitOf(vpc)) }

// declareTransit joins each Vpc's router to those of the zones that have a part of it.
func (ps *Paths) declareTransit() {
	if ps.site.CoversAll() {
		return
	}
	type zoneInVpc struct{ vpc, node string }
	endOf := func(t Switch, node string, z zone.Zone) Port {
		return Port{Name: t.Name + "/" + node, Key: z.ID, Networks: z.Transit}
	}
	transits := derive.Map(ps.vpcs, "transit switch", func(r *derive.Run, vpc string, v *objects.Vpc) (Switch, bool) {
		own, ok := ps.zones.Get(r, ps.site.Node)
		t := Switch{Name: transitOf(vpc), Key: v.Status.TransitKey, Owner: v.Key()}
		ok = ok && t.Key != 0
		if ok {
			// Whether a zone has members of a group is that zone's own knowledge, so streams go to all.
			ps.AddSwitch(r, t, vpc, endOf(t, ps.site.Node, own), map[string]string{"mcast_flood": "true"})
		}
		if ok && vpc == objects.DefaultVpc {
			ps.switches.SetOption(r, t.Name, balance.ReturnKey, t.MAC(endOf(t, ps.site.Node, own)).String())
		}
		return t, ok
	})
	ends := derive.NewSet[zoneInVpc](ps.engine, "zone in a Vpc")
	derive.Each(ps.farPlaces, "route to a zone", func(r *derive.Run, p place, far farPlace) {
		node := far.node
		if z, ok := ps.zones.Get(r, node); ok && transits.Has(r, p.vpc) {
			ends.Add(r, zoneInVpc{vpc: p.vpc, node: node})
			for _, part := range far.routesTo(p.network) {
				ps.AddBlockRoute(r, p.vpc, objects.KindNode.Named(node), part, ps.transitFor(z, part.Addr()))
			}
		}
	})
	derive.Each(derive.Distinct(ends), "zone's end", func(r *derive.Run, key zoneInVpc, _ struct{}) {
		t := transits.OrZero(r, key.vpc)
		z := ps.zones.OrZero(r, key.node)
		ps.AddRemotePort(r, t, endOf(t, key.node, z), z.Chassis)
	})
	encryption := zone.ReadEncryption(ps.nodes)
	derive.Each(ps.zones, "zone's chassis", func(r *derive.Run, node string, z zone.Zone) {
		if !ps.site.Covers(node) && z.Chassis != "" && z.EncapIP.IsValid() {
			ps.remoteChassis.Add(r, z.Chassis, z.EncapIP, encryption.OrZero(r, node), "*")
		}
	})
}

// AddBlockRoute makes a route that, like one to a Subnet, is in every table.
func (ps *Paths) AddBlockRoute(r *derive.Run, vpc string, owner objects.Key, to netip.Prefix, via netip.Addr) {
	t := nb.LogicalRouterStaticRouteTable
	ps.routers.AddStaticRoute(r, vpc, owner, t.IPPrefix.Is(to.String()), t.Nexthop.Is(via.String()),
		t.Options.Is(map[string]string{"origin": "connected"}))
}
