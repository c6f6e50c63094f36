package node

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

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
	// tunnels holds the OpenFlow port that leads to each chassis.
	tunnels *derive.Table[ovsdb.UUID, of.Port]
	// The work that is left: ports to add or change, and ports to remove.
	missingTunnels *derive.Table[ovsdb.UUID, vswitch.Port]
	strayTunnels   *derive.Table[string, struct{}]
	// pendingTunnels are those that ovs-vswitchd has yet to attach.
	pendingTunnels *derive.Table[ovsdb.UUID, struct{}]
}

// A peer is a chassis to which this one needs a tunnel.
type peer struct {
	name          string
	remote, local netip.Addr
	checksum      bool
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
	peers := n.declarePeers()
	names := n.nameTunnels(peers)
	used := derive.NewSet[string](n.engine, "tunnel name")
	wanted := derive.Map(peers, "tunnel", func(r *derive.Run, id ovsdb.UUID, p peer) (vswitch.Port, bool) {
		grant, _ := names.Get(r, id)
		port := vswitch.Port{
			Name: fmt.Sprintf("%s%x", p.prefix(), grant.ID-1), Bridge: n.bridge, Type: geneve,
			Options:         map[string]string{"key": "flow", "remote_ip": p.remote.String(), "local_ip": p.local.String(), "csum": strconv.FormatBool(p.checksum)},
			PortExternalIDs: map[string]string{tunnelKey: fmt.Sprintf("%s@%v%%%v", p.name, p.remote, p.local)},
		}
		used.Add(r, port.Name)
		return port, grant.Refusal == derive.Granted
	})
	n.missingTunnels = derive.Map(wanted, "missing tunnel", func(r *derive.Run, _ ovsdb.UUID, port vswitch.Port) (vswitch.Port, bool) {
		have, _ := n.interfaces.Get(r, port.Name)
		return port, have.Type != port.Type || !maps.Equal(have.Options, port.Options) || have.PortExternalIDs[tunnelKey] != port.PortExternalIDs[tunnelKey]
	})
	n.tunnels = derive.Map(wanted, "attached tunnel", func(r *derive.Run, _ ovsdb.UUID, port vswitch.Port) (of.Port, bool) {
		have, _ := n.interfaces.Get(r, port.Name)
		if have.Error != "" {
			r.Problem("Open vSwitch cannot make the tunnel %s: %s", port.Name, have.Error)
		}
		return of.Port(have.OFPort), have.OFPort != 0
	})
	n.pendingTunnels = derive.Map(wanted, "pending tunnel", func(r *derive.Run, _ ovsdb.UUID, port vswitch.Port) (struct{}, bool) {
		have, _ := n.interfaces.Get(r, port.Name)
		return struct{}{}, have.OFPort == 0 && have.Error == ""
	})
	inUse := derive.Distinct(used)
	n.strayTunnels = derive.Map(n.interfaces.Table, "stray tunnel", func(r *derive.Run, name string, i vswitch.Interface) (struct{}, bool) {
		return struct{}{}, i.PortExternalIDs[tunnelKey] != "" && !inUse.Has(r, name)
	})
}

func (n *rules) declarePeers() *derive.Table[ovsdb.UUID, peer] {
	encaps := rows.Read(n.sb, sb.EncapTable.Table)
	return derive.Map(n.chassisRows, "peer", func(r *derive.Run, _ ovsdb.UUID, c sb.Chassis) (peer, bool) {
		s, _ := n.settings.Get(r, rows.Only{})
		sharesZone := slices.ContainsFunc(s.transportZones, c.TransportZones().Has) || len(s.transportZones)+c.TransportZones().Len() == 0
		if c.Name() == n.name || !sharesZone {
			return peer{}, false
		}
		for id := range c.Encaps().All() {
			encap, _ := encaps.Get(r, id)
			if remote, err := netip.ParseAddr(encap.IP()); err == nil && encap.Type() == geneve && remote.Is4() == s.encapIP.Is4() {
				return peer{c.Name(), remote, s.encapIP, encap.Options().Get("csum") != "false"}, true
			}
		}
		r.Problem("it has no Geneve endpoint of this host's IP family, so it cannot be reached")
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
	claims := derive.Map(peers, "tunnel number claim", func(r *derive.Run, _ ovsdb.UUID, p peer) (derive.Claim[string, int64], bool) {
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
