package node

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// tunnelKey marks a tunnel's port, as "chassis@remote%local". With the same
// marks and names as ovn-controller's, either adopts the other's tunnels.
const tunnelKey = "ovn-chassis-id"

type tunnelTables struct {
	peers *derive.Table[ovsdb.UUID, peer]
	// tunnels holds the one that leads to each chassis.
	tunnels *derive.Table[ovsdb.UUID, tunnel]
	// alive holds the chassis that answer BFD.
	alive *derive.Table[ovsdb.UUID, struct{}]
	// endpoints holds those of all chassis, this one too.
	endpoints *derive.Table[netip.AddrPort, struct{}]
}

type tunnel struct {
	isVXLAN bool
	ofport  of.Port
	// far is set if the port is the shared one, which leaves the other end to the flows.
	far netip.Addr
}

// sharedTunnel leads from a zone to all others. With a port for each, ovs-vswitchd
// would look over thousands whenever a Pod is plugged in.
const sharedTunnel = "ovn-zones"

func (t tunnel) farFields() (src, dst of.Field) {
	if t.far.Is4() {
		return of.TunnelIPv4Src, of.TunnelIPv4Dst
	}
	return of.TunnelIPv6Src, of.TunnelIPv6Dst
}

// arriving matches what the chassis at the other end has sent.
func (t tunnel) arriving() of.Match {
	if src, _ := t.farFields(); t.far.IsValid() {
		return arriving(t.ofport).With(src, of.Address(t.far))
	}
	return arriving(t.ofport)
}

// aim makes the next output to the port go to this tunnel's chassis.
func (t tunnel) aim(actions of.Actions) of.Actions {
	if _, dst := t.farFields(); t.far.IsValid() {
		return actions.Set(dst, of.Address(t.far))
	}
	return actions
}

func (t tunnel) send(actions of.Actions) of.Actions { return t.aim(actions).Output(t.ofport) }

// A peer is a chassis to which this one needs a tunnel.
type peer struct {
	name, kind    string
	udpPort       string
	remote, local netip.Addr
	checksum      bool
}

// isShared leaves a port of its own to a peer that needs BFD or other settings.
func (n *rules) isShared(r *derive.Run, id ovsdb.UUID, p peer) bool {
	s, _ := n.settings.Get(r, rows.Only{})
	return s.isZone && p.kind == geneve && p.udpPort == "" && p.checksum && !n.watched.Has(r, id)
}

func (n *rules) declareSharedTunnel() {
	derive.Each(n.settings.Table, "shared tunnel", func(r *derive.Run, _ rows.Only, s settings) {
		if s.isZone && s.encapIP.IsValid() {
			port := vswitch.Port{
				Name: sharedTunnel, Bridge: n.bridge, Type: geneve,
				Options:         map[string]string{"remote_ip": "flow", "local_ip": s.encapIP.String(), "csum": "true"},
				PortExternalIDs: map[string]string{tunnelKey: "zones"},
			}
			maps.Copy(port.Options, s.tunnelOptions)
			n.wantedPorts.Emit(r, port.Name, port)
		}
	})
}

func (p peer) prefix() string {
	word := strings.Map(func(c rune) rune {
		if c <= ' ' || c > '~' || c == '/' {
			return '_'
		}
		return c
	}, p.name)
	return fmt.Sprintf("ovn-%.6s-", word)
}

func (n *rules) declareTunnels() {
	n.peers = n.declarePeers()
	n.declareSharedTunnel()
	names := n.nameTunnels(n.peers)
	named := derive.Map(n.peers, "tunnel", func(r *derive.Run, id ovsdb.UUID, p peer) (string, bool) {
		if n.isShared(r, id, p) {
			return sharedTunnel, true
		}
		grant, _ := names.Get(r, id)
		s, _ := n.settings.Get(r, rows.Only{})
		port := vswitch.Port{
			Name: fmt.Sprintf("%s%x", p.prefix(), grant.ID-1), Bridge: n.bridge, Type: p.kind,
			Options:         map[string]string{"remote_ip": p.remote.String(), "local_ip": p.local.String(), "csum": strconv.FormatBool(p.checksum)},
			PortExternalIDs: map[string]string{tunnelKey: fmt.Sprintf("%s@%v%%%v", p.name, p.remote, p.local)},
		}
		if maps.Copy(port.Options, s.tunnelOptions); p.udpPort != "" {
			port.Options["dst_port"] = p.udpPort
		}
		if n.watched.Has(r, id) {
			port.BFD, _ = n.bfdSettings.Get(r, rows.Only{})
		}
		if grant.Refusal == derive.Granted {
			n.wantedPorts.Emit(r, port.Name, port)
		}
		return port.Name, grant.Refusal == derive.Granted
	})
	n.tunnels = derive.Map(named, "attached tunnel", func(r *derive.Run, id ovsdb.UUID, name string) (tunnel, bool) {
		have, _ := n.interfaces.Get(r, name)
		t := tunnel{isVXLAN: have.Type == vxlan, ofport: of.Port(have.OFPort)}
		if name == sharedTunnel {
			p, _ := n.peers.Get(r, id)
			t.far = p.remote
		}
		return t, have.OFPort != 0
	})
	n.alive = derive.Map(named, "live tunnel", func(r *derive.Run, _ ovsdb.UUID, name string) (struct{}, bool) {
		have, _ := n.interfaces.Get(r, name)
		return struct{}{}, have.BFDUp
	})
}

func (n *rules) declarePeers() *derive.Table[ovsdb.UUID, peer] {
	encaps := rows.Read(n.sb, sb.EncapTable.Table)
	wantsIPsec := derive.Map(n.global, "IPsec", func(r *derive.Run, _ rows.Only, global sb.SBGlobal) (struct{}, bool) {
		if global.IPsec() {
			r.Problem("ipsec is not implemented, so this host has no tunnels rather than unencrypted ones")
		}
		return struct{}{}, global.IPsec()
	})
	return derive.Map(n.chassisRows, "peer", func(r *derive.Run, _ ovsdb.UUID, c sb.Chassis) (peer, bool) {
		s, _ := n.settings.Get(r, rows.Only{})
		sharesZone := slices.ContainsFunc(s.transportZones, c.TransportZones().Has) || len(s.transportZones)+c.TransportZones().Len() == 0
		from := c.OtherConfig().Get(chassis.TunnelFromKey)
		isJoined := s.isInterconnect || from == "*" || slices.Contains(strings.Split(from, ","), n.name)
		if c.Name() == n.name || !sharesZone && from == "" || ovsdb.IsTrue(c.OtherConfig().Get("is-remote")) && !isJoined {
			return peer{}, false
		}
		if wantsIPsec.Has(r, rows.Only{}) {
			return peer{}, false
		}
		for _, kind := range s.encapTypes {
			for id := range c.Encaps().All() {
				encap, _ := encaps.Get(r, id)
				if remote, err := netip.ParseAddr(encap.IP()); err == nil && encap.Type() == kind && remote.Is4() == s.encapIP.Is4() {
					return peer{c.Name(), kind, encap.Options().Get("dst_port"), remote, s.encapIP, !ovsdb.IsFalse(encap.Options().Get("csum"))}, true
				}
			}
		}
		r.Problem("it has no endpoint of this host's tunnel types and IP family, so it cannot be reached")
		return peer{}, false
	})
}

// nameTunnels numbers the tunnels of chassis whose names begin alike, from 1.
func (n *rules) nameTunnels(peers *derive.Table[ovsdb.UUID, peer]) *derive.Table[ovsdb.UUID, derive.Grant[int64]] {
	present := derive.NewIndex(n.interfaces.Table, func(_ string, i vswitch.Interface) (string, bool) {
		mark := i.PortExternalIDs[tunnelKey]
		return mark[:max(strings.LastIndexByte(mark, '@'), 0)], mark != ""
	})
	prefixes := derive.NewCollector[string, derive.Range[int64]](n.engine, "tunnel numbers")
	claims := derive.Map(peers, "tunnel number claim", func(r *derive.Run, id ovsdb.UUID, p peer) (derive.Claim[string, int64], bool) {
		if n.isShared(r, id, p) {
			return derive.Claim[string, int64]{}, false
		}
		prefixes.Emit(r, p.prefix(), derive.Range[int64]{First: 1, Last: 0x10000})
		claim := derive.Claim[string, int64]{Pool: p.prefix()}
		for _, name := range present.Keys(r, p.name) {
			if number, err := strconv.ParseInt(strings.TrimPrefix(name, p.prefix()), 16, 32); err == nil {
				claim.Held = number + 1
			}
		}
		return claim, true
	})
	return derive.Allocate(claims, derive.Unique(prefixes), "tunnel number")
}
