package flows

import (
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"strings"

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
	Peers *derive.Table[path, peer]
	// paths holds the tunnels that are attached.
	paths *derive.Table[path, tunnel]
	// endpoints has this host's, the usual one first, and ownEncaps their rows.
	endpoints *derive.Table[rows.Only, []netip.Addr]
	ownEncaps *derive.Index[string, ovsdb.UUID, sb.Encap]
	encaps    *derive.Table[ovsdb.UUID, sb.Encap]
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
func (n *Rules) isShared(r *derive.Run, by path, p peer) bool {
	s := n.Settings.OrZero(r, rows.Only{})
	return s.IsZone && p.Kind == Geneve && p.UDPPort == "" && p.checksum && !n.watched.Has(r, by.chassis)
}

func (n *Rules) declareSharedTunnel() {
	derive.Each(n.Settings.Table, "shared tunnel", func(r *derive.Run, _ rows.Only, s Settings) {
		if s.IsZone && s.EncapIP.IsValid() && n.sending.OrZero(r, rows.Only{}) != notAtAll {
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

func (p peer) mark() string { return fmt.Sprintf("%s@%v%%%v", p.Name, p.Remote, p.local) }

func (n *Rules) declareTunnels() {
	n.Peers = n.declarePeers()
	n.declareSharedTunnel()
	names := n.nameTunnels(n.Peers)
	named := derive.Map(n.Peers, "tunnel", func(r *derive.Run, by path, p peer) (string, bool) {
		if n.isShared(r, by, p) {
			return sharedTunnel, true
		}
		grant := names.OrZero(r, by)
		s := n.Settings.OrZero(r, rows.Only{})
		port := vswitch.Port{
			Name: fmt.Sprintf("%s%x", p.prefix(), grant.ID-1), Bridge: n.Bridge, Type: p.Kind,
			Options: map[string]string{
				"remote_ip": p.Remote.String(), "local_ip": p.local.String(), "csum": strconv.FormatBool(p.checksum),
			},
			PortExternalIDs: map[string]string{TunnelKey: p.mark()},
		}
		maps.Copy(port.Options, s.TunnelOptions)
		if p.UDPPort != "" {
			port.Options["dst_port"] = p.UDPPort
		}
		if n.watched.Has(r, by.chassis) {
			port.BFD = n.bfdSettings.OrZero(r, rows.Only{})
		}
		if grant.Refusal == derive.Granted {
			n.wantedPorts.Emit(r, port.Name, port)
		}
		return port.Name, grant.Refusal == derive.Granted
	})
	alive := derive.NewSet[ovsdb.UUID](n.Engine, "live tunnel")
	n.paths = derive.Map(named, "attached tunnel", func(r *derive.Run, by path, name string) (tunnel, bool) {
		have := n.Interfaces.OrZero(r, name)
		t := tunnel{isVXLAN: have.Type == Vxlan, ofport: of.Port(have.OFPort)}
		if name == sharedTunnel {
			t.Far = n.Peers.OrZero(r, by).Remote
		}
		if have.BFDUp {
			alive.Add(r, by.chassis)
		}
		return t, have.OFPort != 0
	})
	n.alive = derive.Distinct(alive)
}

// TunnelCount returns how many are attached, between rounds.
func (n *Rules) TunnelCount() int { return n.paths.Len() }

// UsualTunnels yields the one that leads to each chassis, between rounds.
func (n *Rules) UsualTunnels(yield func(UsualTunnel) bool) {
	for by, t := range n.paths.All() {
		p, _ := n.Peers.Peek(by)
		if by.isUsual() && !yield(UsualTunnel{Chassis: by.chassis, peer: p, tunnel: t}) {
			return
		}
	}
}

// A UsualTunnel joins the default endpoints of this chassis and another.
type UsualTunnel struct {
	Chassis ovsdb.UUID
	peer
	tunnel
}

// nameTunnels numbers the tunnels of chassis whose names begin alike, from 1.
func (n *Rules) nameTunnels(peers *derive.Table[path, peer]) *derive.Table[path, derive.Grant[int64]] {
	present := derive.NewIndex(n.Interfaces.Table, func(_ string, i vswitch.Interface) (string, bool) {
		mark := i.PortExternalIDs[TunnelKey]
		return mark[:max(strings.LastIndexByte(mark, '@'), 0)], mark != ""
	})
	prefixes := derive.NewCollector[string, derive.Range[int64]](n.Engine, "tunnel numbers")
	claims := derive.Map(peers, "tunnel number claim", func(r *derive.Run, by path, p peer) (derive.Claim[string, int64], bool) {
		if n.isShared(r, by, p) {
			return derive.Claim[string, int64]{}, false
		}
		prefixes.Emit(r, p.prefix(), derive.Range[int64]{First: 1, Last: 0x10000})
		claim := derive.Claim[string, int64]{Pool: p.prefix()}
		for name, i := range present.All(r, p.Name) {
			number, err := strconv.ParseInt(strings.TrimPrefix(name, p.prefix()), 16, 32)
			// A chassis's only tunnel keeps its name when an address changes.
			if err == nil && (i.PortExternalIDs[TunnelKey] == p.mark() || by.isUsual() && present.Count(r, p.Name) == 1) {
				claim.Held = number + 1
			}
		}
		return claim, true
	})
	return derive.Allocate(claims, derive.Unique(prefixes), "tunnel number")
}
