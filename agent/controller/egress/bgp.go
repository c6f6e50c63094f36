package egress

import (
	"net/netip"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

func (e *gatewayWays) readBgpConfs(f *feed.Feed) {
	e.bgpConfs = status.Read[objects.BgpConfSpec, struct{}](f, objects.KindBgpConf)
	users := derive.NewIndex(e.gatewaySpecs.kind.Specs, func(_ objects.Key, a gatewaySpec) (string, bool) {
		return a.Spec.BgpConf, a.Spec.BgpConf != ""
	})
	e.bgpConfs.DeclareStatus(e.statuses, func(r *derive.Run, p *status.Report[objects.BgpConfSpec, struct{}]) {
		p.InUse = new(users.Count(r, p.Key.Name) > 0)
	})
}

func (e *gatewayWays) checkBgpConf(r *derive.Run, name string) status.Refusal {
	if name == "" || e.bgpConfs.Specs.Has(r, objects.KindBgpConf.Named(name)) {
		return status.Refusal{}
	}
	return status.Refuse(objects.ReasonBgpConfNotFound, "nothing is announced, as no BgpConf %.253q is in force", name)
}

// announcedAt returns a replica's own addresses, and the senders that leave by it untranslated, whose answers must find it.
func (p gatewayPath) announcedAt(node string, own []netip.Addr) (routes []objects.Announced) {
	for _, ip := range own {
		routes = append(routes, objects.Announced{Network: netip.PrefixFrom(ip, ip.BitLen()), NextHop: ip, Node: node})
	}
	for _, b := range p.blocks {
		// A block for all senders is no offer to carry all the neighbour's traffic.
		if hop := ipam.OfFamily(own, b.network.Addr().Is4()); hop.IsValid() && !b.translates && b.network.Bits() > 0 {
			routes = append(routes, objects.Announced{Network: b.network, NextHop: hop, Node: node})
		}
	}
	return routes
}
