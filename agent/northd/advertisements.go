package northd

import (
	"cmp"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/datapath/offer"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func advertisementOf(p routerPort, row nb.LogicalRouterPort) (offer.Advertisement, error) {
	get := row.IPv6RAConfigs().Get
	a := offer.Advertisement{
		MAC: p.MAC, Mode: get("address_mode"), Preference: get("router_preference"), MTU: get("mtu"),
		Resolver: get("rdnss"), Domains: strings.ReplaceAll(get("dnssl"), " ", ""), Routes: get("route_info"),
	}
	for _, network := range p.configured() {
		if network.Addr().Is6() && !network.Addr().IsLinkLocalUnicast() {
			a.Prefixes = append(a.Prefixes, network.Masked())
		}
	}
	_, err := a.Body()
	return a, err
}

// declareAdvertisements answers router solicitations.
func (n *northd) declareAdvertisements() {
	n.claimColumns("Logical_Router_Port", "ipv6_ra_configs:address_mode ipv6_ra_configs:router_preference ipv6_ra_configs:route_info")
	n.claimColumns("Logical_Router_Port", "ipv6_ra_configs:mtu ipv6_ra_configs:rdnss ipv6_ra_configs:dnssl")
	n.claimColumns("Logical_Router_Port", "ipv6_ra_configs:send_periodic ipv6_ra_configs:max_interval ipv6_ra_configs:min_interval")
	n.eachRouterPort("router advertisement", func(f flowSet, p routerPort) {
		row := n.routerPortRows.OrZero(f.run, f.origin)
		a, err := advertisementOf(p, row)
		if a.Mode == "" {
			return
		} else if err != nil {
			f.run.Problem("ipv6_ra_configs: %v", err)
			return
		}
		toRouters := lflow.And(lflow.Inport.Is(p.name), lflow.IP6Dst.Is(netip.IPv6LinkLocalAllRouters()))
		f.limited("nd-ra-opts").add(pipeline.RouterInIPInput, 90, lflow.And(toRouters, lflow.IsNDRS, n.facesNetwork(f.run, p)),
			lflow.Advertise(pipeline.Advertised, a), pipeline.JumpTo(pipeline.RouterInNDRAResponse))
		f.add(pipeline.RouterInNDRAResponse, 50, lflow.And(toRouters, lflow.IsNDRA, pipeline.Advertised), sendBack(
			lflow.Move(lflow.EthDst, lflow.EthSrc), lflow.Set(lflow.EthSrc, p.MAC), lflow.Move(lflow.IP6Dst, lflow.IP6Src),
			lflow.Set(lflow.IP6Src, p.MAC.LinkLocal()))...)
	})
}

// periodicAdvertisement returns the options by which a chassis advertises unasked.
func periodicAdvertisement(p routerPort, row nb.LogicalRouterPort) map[string]string {
	get := row.IPv6RAConfigs().Get
	a, err := advertisementOf(p, row)
	if !ovsdb.IsTrue(get("send_periodic")) || err != nil {
		return nil
	}
	// The bounds are those of RFC 4861, 6.2.1.
	most := numberOr(get("max_interval"), 600, 4, 1800)
	usual := most * 3 / 4
	if most >= 9 {
		usual = most / 3
	}
	least := numberOr(get("min_interval"), usual, 3, most*3/4)
	var prefixes []string
	for _, prefix := range a.Prefixes {
		prefixes = append(prefixes, prefix.String())
	}
	if numberOr(a.MTU, 0, 0, 1280) < 1280 {
		a.MTU = ""
	}
	options := map[string]string{
		"ipv6_ra_send_periodic": "true", "ipv6_ra_address_mode": a.Mode, "ipv6_ra_prf": cmp.Or(a.Preference, "MEDIUM"),
		"ipv6_ra_mtu":          a.MTU,
		"ipv6_ra_max_interval": strconv.FormatInt(most, 10), "ipv6_ra_min_interval": strconv.FormatInt(least, 10),
		"ipv6_ra_rdnss": a.Resolver, "ipv6_ra_dnssl": a.Domains, "ipv6_ra_route_info": a.Routes,
		"ipv6_ra_src_eth": p.MAC.String(), "ipv6_ra_src_addr": p.MAC.LinkLocal().String(),
	}
	maps.DeleteFunc(options, func(_, value string) bool { return value == "" })
	options["ipv6_ra_prefixes"] = strings.Join(prefixes, " ")
	return options
}

// numberOr reads a number and keeps it within bounds.
func numberOr(text string, otherwise, least, most int64) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		n = otherwise
	}
	return max(min(n, most), least)
}
