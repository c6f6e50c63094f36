package flows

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

// TunnelKey marks a tunnel's port, as "chassis@remote%local". With the same
// marks and names as ovn-controller's, either adopts the other's tunnels.
const TunnelKey = "ovn-chassis-id"

type tunnelTables struct {
	Peers *derive.Table[ovsdb.UUID, peer]
	// Tunnels holds the one that leads to each chassis.
	Tunnels *derive.Table[ovsdb.UUID, tunnel]
	// alive holds the chassis that answer BFD.
	alive *derive.Table[ovsdb.UUID, struct{}]
	// Endpoints holds those of all chassis, this one too.
	Endpoints *derive.Table[netip.AddrPort, struct{}]
}

type tunnel struct {
	isVXLAN bool
	ofport  of.Port
	// Far is set if the port is the shared one, which leaves the other end to the flows.
	Far netip.Addr
}

// sharedTunnel leads from a zone to all others. With a port for each, ovs-vswitchd
// would look over thousands whenever a Pod is plugged in.
const sharedTunnel = "ovn-zones"

func (t tunnel) farFields() (src, dst of.Field) {
	if t.Far.Is4() {
		return of.TunnelIPv4Src, of.TunnelIPv4Dst
	}
	return of.TunnelIPv6Src, of.TunnelIPv6Dst
}

// arriving matches what the chassis at the other end has sent.
func (t tunnel) arriving() of.Match {
	if src, _ := t.farFields(); t.Far.IsValid() {
		return arriving(t.ofport).With(src, of.Address(t.Far))
	}
	return arriving(t.ofport)
}

// aim makes the next output to the port go to this tunnel's chassis.
func (t tunnel) aim(actions of.Actions) of.Actions {
	if _, dst := t.farFields(); t.Far.IsValid() {
		return actions.Set(dst, of.Address(t.Far))
	}
	return actions
}

func (t tunnel) send(actions of.Actions) of.Actions { return t.aim(actions).Output(t.ofport) }

// A peer is a chassis to which this one needs a tunnel.
type peer struct {
	Name, Kind    string
	UDPPort       string
	Remote, local netip.Addr
	checksum      bool
}

// isShared leaves a port of its own to a peer that needs BFD or other settings.
func (n *Rules) isShared(r *derive.Run, id ovsdb.UUID, p peer) bool {
	s := n.Settings.OrZero(r, rows.Only{})
	return s.IsZone && p.Kind == Geneve && p.UDPPort == "" && p.checksum && !n.watched.Has(r, id)
}

func (n *Rules) declareSharedTunnel() {
	derive.Each(n.Settings.Table, "shared tunnel", func(r *derive.Run, _ rows.Only, s Settings) {
		if s.IsZone && s.EncapIP.IsValid() {
			port := vswitch.Port{
				Name: sharedTunnel, Bridge: n.Bridge, Type: Geneve,
				Options:         map[string]string{"remote_ip": "flow", "local_ip": s.EncapIP.String(), "csum": "true"},
				PortExternalIDs: map[string]string{TunnelKey: "zones"},
			}
			maps.Copy(port.Options, s.TunnelOptions)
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
	}, p.Name)
	return fmt.Sprintf("ovn-%.6s-", word)
}

func (n *Rules) declareTunnels() {
	n.Peers = n.declarePeers()
	n.declareSharedTunnel()
	names := n.nameTunnels(n.Peers)
	named := derive.Map(n.Peers, "tunnel", func(r *derive.Run, id ovsdb.UUID, p peer) (string, bool) {
		if n.isShared(r, id, p) {
			return sharedTunnel, true
		}
		grant := names.OrZero(r, id)
		s := n.Settings.OrZero(r, rows.Only{})
		port := vswitch.Port{
			Name: fmt.Sprintf("%s%x", p.prefix(), grant.ID-1), Bridge: n.Bridge, Type: p.Kind,
			Options: map[string]string{
				"remote_ip": p.Remote.String(), "local_ip": p.local.String(), "csum": strconv.FormatBool(p.checksum),
			},
			PortExternalIDs: map[string]string{TunnelKey: fmt.Sprintf("%s@%v%%%v", p.Name, p.Remote, p.local)},
		}
		maps.Copy(port.Options, s.TunnelOptions)
		if p.UDPPort != "" {
			port.Options["dst_port"] = p.UDPPort
		}
		if n.watched.Has(r, id) {
			port.BFD = n.bfdSettings.OrZero(r, rows.Only{})
		}
		if grant.Refusal == derive.Granted {
			n.wantedPorts.Emit(r, port.Name, port)
		}
		return port.Name, grant.Refusal == derive.Granted
	})
	n.Tunnels = derive.Map(named, "attached tunnel", func(r *derive.Run, id ovsdb.UUID, name string) (tunnel, bool) {
		have := n.Interfaces.OrZero(r, name)
		t := tunnel{isVXLAN: have.Type == Vxlan, ofport: of.Port(have.OFPort)}
		if name == sharedTunnel {
			p := n.Peers.OrZero(r, id)
			t.Far = p.Remote
		}
		return t, have.OFPort != 0
	})
	n.alive = derive.Map(named, "live tunnel", func(r *derive.Run, _ ovsdb.UUID, name string) (struct{}, bool) {
		have := n.Interfaces.OrZero(r, name)
		return struct{}{}, have.BFDUp
	})
}

func (n *Rules) declarePeers() *derive.Table[ovsdb.UUID, peer] {
	encaps := rows.Read(n.South, sb.EncapTable.Table)
	wantsIPsec := derive.Map(n.Global, "IPsec", func(r *derive.Run, _ rows.Only, global sb.SBGlobal) (struct{}, bool) {
		if global.IPsec() {
			r.Problem("ipsec is not implemented, so this host has no tunnels rather than unencrypted ones")
		}
		return struct{}{}, global.IPsec()
	})
	return derive.Map(n.ChassisRows, "peer", func(r *derive.Run, _ ovsdb.UUID, c sb.Chassis) (peer, bool) {
		s := n.Settings.OrZero(r, rows.Only{})
		sharesZone := slices.ContainsFunc(s.TransportZones, c.TransportZones().Has) || len(s.TransportZones)+c.TransportZones().Len() == 0
		from := c.OtherConfig().Get(chassis.TunnelFromKey)
		isJoined := s.IsInterconnect || from == "*" || slices.Contains(strings.Split(from, ","), n.Name)
		if c.Name() == n.Name || !sharesZone && from == "" || ovsdb.IsTrue(c.OtherConfig().Get("is-remote")) && !isJoined {
			return peer{}, false
		}
		if wantsIPsec.Has(r, rows.Only{}) {
			return peer{}, false
		}
		for _, kind := range s.EncapTypes {
			for id := range c.Encaps().All() {
				encap := encaps.OrZero(r, id)
				if remote, err := netip.ParseAddr(encap.IP()); err == nil && encap.Type() == kind && remote.Is4() == s.EncapIP.Is4() {
					return peer{
						Name: c.Name(), Kind: kind, UDPPort: encap.Options().Get("dst_port"), Remote: remote, local: s.EncapIP,
						checksum: !ovsdb.IsFalse(encap.Options().Get("csum")),
					}, true
				}
			}
		}
		r.Problem("it has no endpoint of this host's tunnel types and IP family, so it cannot be reached")
		return peer{}, false
	})
}

// nameTunnels numbers the tunnels of chassis whose names begin alike, from 1.
func (n *Rules) nameTunnels(peers *derive.Table[ovsdb.UUID, peer]) *derive.Table[ovsdb.UUID, derive.Grant[int64]] {
	present := derive.NewIndex(n.Interfaces.Table, func(_ string, i vswitch.Interface) (string, bool) {
		mark := i.PortExternalIDs[TunnelKey]
		return mark[:max(strings.LastIndexByte(mark, '@'), 0)], mark != ""
	})
	prefixes := derive.NewCollector[string, derive.Range[int64]](n.Engine, "tunnel numbers")
	claims := derive.Map(peers, "tunnel number claim", func(r *derive.Run, id ovsdb.UUID, p peer) (derive.Claim[string, int64], bool) {
		if n.isShared(r, id, p) {
			return derive.Claim[string, int64]{}, false
		}
		prefixes.Emit(r, p.prefix(), derive.Range[int64]{First: 1, Last: 0x10000})
		claim := derive.Claim[string, int64]{Pool: p.prefix()}
		for _, name := range present.Keys(r, p.Name) {
			if number, err := strconv.ParseInt(strings.TrimPrefix(name, p.prefix()), 16, 32); err == nil {
				claim.Held = number + 1
			}
		}
		return claim, true
	})
	return derive.Allocate(claims, derive.Unique(prefixes), "tunnel number")
}
