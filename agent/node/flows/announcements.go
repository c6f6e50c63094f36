package flows

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/packetin"
	"kiln/datapath/ether"
	"kiln/datapath/offer"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// declareAnnouncements tells physical networks of the addresses that have come to this host.
func (n *Rules) declareAnnouncements() {
	all := derive.NewSet[packetin.Announcement](n.Engine, "announcement")
	derive.Each(n.Ports, "announcement", func(r *derive.Run, id ovsdb.UUID, p port) {
		_, uplink, ok := n.uplinks.First(r, p.datapath)
		if !ok || n.Stale.Has(r, rows.Only{}) {
			return
		}
		row := n.BindingRows.OrZero(r, id)
		if patch := n.Interfaces.OrZero(r, uplink.patch); patch.OFPort == 0 || ovsdb.IsTrue(row.Options().Get("disable_garp_rarp")) {
			return
		}
		if _, peer, _ := n.portsByName.First(r, p.peer); n.datapaths.OrZero(r, peer.datapath).isSilent {
			return
		}
		place, _ := n.placeOf(r, p)
		for _, a := range n.announcementsOf(r, p, row) {
			a.Port = place
			all.Add(r, a)
		}
	})
	n.Announcements = derive.Distinct(all)
	n.correctMACBindings()
}

func (n *Rules) announcementsOf(r *derive.Run, p port, row sb.PortBinding) (list []packetin.Announcement) {
	if p.kind == vifPort && n.isResident(r, p.Name) {
		for _, station := range stationsOf(row) {
			before := len(list)
			for _, ip := range station.IPs {
				// A workload would take an advertisement of its IPv6 address for a duplicate.
				if ip.Addr().Is4() {
					list = append(list, packetin.Announcement{MAC: station.MAC, IP: ip.Addr()})
				}
			}
			if len(list) == before {
				list = append(list, packetin.Announcement{MAC: station.MAC})
			}
		}
	}
	for text := range row.NATAddresses().All() {
		addresses, condition, _ := strings.Cut(text, "is_chassis_resident(")
		station, _ := ether.ParseStation(addresses)
		if owner := strings.Trim(condition, `") `); n.isResident(r, cmp.Or(owner, p.Name)) {
			for _, ip := range station.IPs {
				list = append(list, packetin.Announcement{MAC: station.MAC, IP: ip.Addr(), IsRouter: true})
			}
		}
	}
	// The column lacks the router's own IPv6 addresses.
	if id, peer, ok := n.portsByName.First(r, p.peer); ok && n.isResident(r, cmp.Or(peer.redirect, peer.Name)) {
		router := n.BindingRows.OrZero(r, id)
		for _, station := range stationsOf(router) {
			for _, ip := range station.IPs {
				list = append(list, packetin.Announcement{MAC: station.MAC, IP: ip.Addr(), IsRouter: true})
			}
		}
	}
	return list
}

// correctMACBindings is for the other routers on the switch, to which a switch
// does not flood a request for a router's address.
func (n *Rules) correctMACBindings() {
	type address = derive.Pair[uint32, netip.Addr]
	byAddress := derive.NewIndex(n.Announcements, func(a packetin.Announcement, _ struct{}) (address, bool) {
		return address{Left: a.Datapath, Right: a.IP}, a.IsRouter
	})
	corrections := rows.OwnColumns(n.Status, sb.MACBindingTable.Table)
	derive.Each(n.macBindings, "outdated MAC binding", func(r *derive.Run, id ovsdb.UUID, row sb.MACBinding) {
		_, learner, _ := n.portsByName.First(r, row.LogicalPort())
		_, link, _ := n.portsByName.First(r, learner.peer)
		place, _ := n.placeOf(r, link)
		ip, _ := netip.ParseAddr(row.IP())
		if a, _, ok := byAddress.First(r, address{Left: place.Datapath, Right: ip}); ok {
			corrections.Want(r, id, sb.MACBindingTable.MAC.Is(a.MAC.String()))
		}
	})
}

// declareAdvertisements has each host speak for a distributed router to its own
// workloads, and a gateway speak to all.
func (n *Rules) declareAdvertisements() {
	all := derive.NewCollector[packetin.Port, packetin.Advertisement](n.Engine, "router advertisement")
	derive.Each(n.BindingRows, "router advertisement", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) {
		if !ovsdb.IsTrue(row.Options().Get("ipv6_ra_send_periodic")) {
			return
		}
		p := n.Ports.OrZero(r, id)
		link, _ := n.peerOf(r, p)
		place, isLocal := n.placeOf(r, link)
		isGateway := p.kind == gatewayPort || p.redirect != ""
		if !isLocal || isGateway && !n.isResident(r, cmp.Or(p.redirect, p.Name)) {
			return
		}
		if a, err := parseAdvertisement(row.Options()); err != nil {
			r.Problem("it sends no router advertisements: %v", err)
		} else {
			a.Everywhere = isGateway
			all.Emit(r, place, a)
		}
	})
	n.Advertisements = derive.Unique(all)
}

func parseAdvertisement(options ovsdb.Map[string, string]) (packetin.Advertisement, error) {
	get := func(key string) string { return options.Get("ipv6_ra_" + key) }
	a := offer.Advertisement{
		Mode: get("address_mode"), Preference: get("prf"), MTU: get("mtu"), Resolver: get("rdnss"), Domains: get("dnssl"),
		Routes: get("route_info"),
	}
	var err error
	if a.MAC, err = ether.ParseMAC(get("src_eth")); err != nil {
		return packetin.Advertisement{}, err
	}
	for _, text := range ether.SplitList(get("prefixes")) {
		if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Addr().Is6() {
			a.Prefixes = append(a.Prefixes, prefix)
		}
	}
	body, err := a.Body()
	most := secondsOr(get("max_interval"), 600)
	return packetin.Advertisement{MAC: a.MAC, Body: string(body), Least: min(secondsOr(get("min_interval"), 200), most), Most: most}, err
}

func positiveOr(text string, otherwise int) int {
	if n, err := strconv.ParseUint(text, 10, 31); err == nil && n > 0 {
		return int(n)
	}
	return otherwise
}

func secondsOr(text string, otherwise int) time.Duration {
	return time.Duration(positiveOr(text, otherwise)) * time.Second
}
