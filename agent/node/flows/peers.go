package flows

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// A path is a pair of endpoints between this chassis and another. Each is counted from the usual one of its host.
type path struct {
	chassis       ovsdb.UUID
	local, remote uint16
}

func (p path) isUsual() bool { return p.local == 0 && p.remote == 0 }

// endpointBits has the place of the endpoint that the sender's interface asks for.
var endpointBits = bitsOf(lflow.PortZoneField, 16, 8)

// defaultOption marks the usual Encap of a chassis that has several.
const defaultOption = "is_default"

// declarePeers has a tunnel for each pair of endpoints, as the other chassis may send by any.
func (n *Rules) declarePeers() *derive.Table[path, peer] {
	n.encaps = rows.Read(n.South, sb.EncapTable.Table)
	n.ownEncaps = derive.NewIndex(n.encaps, func(_ ovsdb.UUID, e sb.Encap) (string, bool) {
		return e.Type() + " " + e.IP(), e.ChassisName() == n.Name
	})
	n.endpoints = derive.Map(n.Settings.Table, "endpoints", func(_ *derive.Run, _ rows.Only, s Settings) ([]netip.Addr, bool) {
		return s.Endpoints(), true
	})
	peers := derive.NewCollector[path, peer](n.Engine, "peer")
	derive.Each(n.ChassisRows, "peer", func(r *derive.Run, id ovsdb.UUID, c sb.Chassis) {
		s := n.Settings.OrZero(r, rows.Only{})
		isInZone := sharesZone(s.TransportZones, c)
		from := c.OtherConfig().Get(chassis.TunnelFromKey)
		isJoined := s.IsInterconnect || from == "*" || slices.Contains(strings.Split(from, ","), n.Name)
		if c.Name() == n.Name || !isInZone && from == "" || ovsdb.IsTrue(c.OtherConfig().Get("is-remote")) && !isJoined {
			return
		}
		usable := n.usableEncaps(r, s, c)
		if len(usable) == 0 {
			r.Problem("it has no endpoint of this host's tunnel types and IP family, so it cannot be reached")
			return
		}
		if !n.agreeOnEncryption(r, c, usable) {
			return
		}
		for far, encap := range usable {
			remote, _ := netip.ParseAddr(encap.IP())
			for near, local := range s.Endpoints() {
				peers.Emit(r, path{chassis: id, local: uint16(near), remote: uint16(far)}, peer{
					Name: c.Name(), Kind: encap.Type(), UDPPort: encap.Options().Get("dst_port"), Remote: remote, local: local,
					checksum: !ovsdb.IsFalse(encap.Options().Get("csum")),
				})
			}
		}
	})
	table := derive.Unique(peers)
	table.Describe(func(by path) string { return n.ChassisRows.Subject(by.chassis) })
	return table
}

// usableEncaps returns a chassis's endpoints of the best type that both have, the usual one first.
func (n *Rules) usableEncaps(r *derive.Run, s Settings, c sb.Chassis) (usable []sb.Encap) {
	for _, kind := range s.EncapTypes {
		for id := range c.Encaps().All() {
			encap := n.encaps.OrZero(r, id)
			if remote, err := netip.ParseAddr(encap.IP()); err == nil && encap.Type() == kind && remote.Is4() == s.EncapIP.Is4() {
				usable = append(usable, encap)
			}
		}
		if len(usable) > 0 {
			break
		}
	}
	rank := func(e sb.Encap) int { return derive.Rank(!ovsdb.IsTrue(e.Options().Get(defaultOption))) }
	slices.SortFunc(usable, func(a, b sb.Encap) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.IP(), b.IP())) })
	return usable
}

// tunnelFor returns the one from an endpoint of this host to a chassis, at the address of an Encap if that is one of its own.
func (n *Rules) tunnelFor(r *derive.Run, to ovsdb.UUID, local uint16, encap ovsdb.UUID) (tunnel, bool) {
	if !encap.IsZero() {
		wanted, _ := netip.ParseAddr(n.encaps.OrZero(r, encap).IP())
		for by := (path{chassis: to, local: local}); n.Peers.Has(r, by); by.remote++ {
			if n.Peers.OrZero(r, by).Remote == wanted {
				return n.paths.Get(r, by)
			}
		}
	}
	return n.paths.Get(r, path{chassis: to, local: local})
}

// endpointOf returns the place of the endpoint that an interface asks for.
func (n *Rules) endpointOf(r *derive.Run, i vswitch.Interface) uint16 {
	text := i.ExternalIDs["encap-ip"]
	if text == "" {
		return 0
	}
	ip, _ := netip.ParseAddr(text)
	at := slices.Index(n.endpoints.OrZero(r, rows.Only{}), ip)
	if at < 0 {
		r.Problem("the encap-ip %q of the interface %s is without effect: ovn-encap-ip does not have it", text, i.Name)
	}
	return uint16(max(at, 0))
}

// encapOf returns the row that tells other chassis where to send a port's packets. With one endpoint, that needs no saying.
func (n *Rules) encapOf(r *derive.Run, p plug) ovsdb.UUID {
	endpoints := n.endpoints.OrZero(r, rows.Only{})
	if len(endpoints) < 2 {
		return ovsdb.UUID{}
	}
	id, _, _ := n.ownEncaps.First(r, n.Settings.OrZero(r, rows.Only{}).EncapTypes[0]+" "+endpoints[p.endpoint].String())
	return id
}
