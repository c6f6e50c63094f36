package flows

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/encryption"
	"kiln/agent/node/reserved"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

type encryptionTables struct {
	// Encryption is what this host announces.
	Encryption        *derive.Input[rows.Only, wireguard.Announcement]
	EncryptionSetting *derive.Table[rows.Only, encryption.Setting]
	PeerStages        *derive.Table[rows.Only, encryption.Spread]
	WireGuardPeers    *derive.Table[wireguard.Key, wireguard.Peer]
	// TunnelPorts has the UDP ports of the tunnels that this host has or is to have, in order.
	TunnelPorts *derive.Table[rows.Only, []uint16]

	// sending is Encryption without the key, so that a new one runs no rule of a peer.
	sending    *derive.Table[rows.Only, sending]
	keyHolders *derive.Collector[wireguard.Key, keyHolder]
	stages     derive.Set[wireguard.Stage]
}

// sending is how this host sends to its peers.
type sending int

const (
	inClear sending = iota
	// aboutToEncrypt still sends in clear, but has been told not to.
	aboutToEncrypt
	encrypted
	notAtAll
)

// A keyHolder is a chassis that announces a key, and its endpoints.
type keyHolder struct {
	name      string
	addresses []netip.Addr
}

var errSharedKey = errors.New("several chassis announce it, so their tunnels fail; " +
	"if a data directory was copied, run `kiln encryption rotate-key`")

func (n *Rules) declareEncryption() {
	n.EncryptionSetting = derive.Map(n.Global, "encryption setting", readEncryptionSetting)
	n.sending = derive.Map(n.Encryption.Table, "sending", func(r *derive.Run, _ rows.Only, own wireguard.Announcement) (sending, bool) {
		setting := n.EncryptionSetting.OrZero(r, rows.Only{})
		switch {
		case own.IsUnable:
			return notAtAll, true
		case own.Stage >= wireguard.Sending:
			return encrypted, true
		}
		return aboutToEncrypt, setting.IsEnabled || setting.IsIPsec
	})
	n.keyHolders = derive.NewCollector[wireguard.Key, keyHolder](n.Engine, "WireGuard key")
	n.stages = derive.NewSet[wireguard.Stage](n.Engine, "stage of a peer")
}

func readEncryptionSetting(r *derive.Run, _ rows.Only, global sb.SBGlobal) (encryption.Setting, bool) {
	text := global.Options().Get(chassis.EncryptionOption)
	s := encryption.Setting{IsIPsec: global.IPsec(), IsEnabled: ovsdb.IsTrue(text)}
	s.IsGiven = s.IsEnabled || ovsdb.IsFalse(text)
	if text != "" && !s.IsGiven {
		r.Problem("options:%s %q is without effect: expected true or false", chassis.EncryptionOption, text)
	}
	text = global.Options().Get(chassis.KeyGenerationOption)
	generation, err := strconv.ParseUint(text, 10, 16)
	if err == nil {
		s.KeyGeneration, s.HasKeyGeneration = int(generation), true
	} else if text != "" {
		r.Problem("options:%s %q is without effect: expected a number from 0 to 65535", chassis.KeyGenerationOption, text)
	}
	return s, true
}

// agreeOnEncryption notes a chassis's key and stage, and reports whether this host may have tunnels to it.
// The kernel would drop what must not go in clear, but only a host that can encrypt has those rules.
func (n *Rules) agreeOnEncryption(r *derive.Run, c sb.Chassis, endpoints []sb.Encap) bool {
	far := chassis.EncryptionOf(c)
	if !far.IsUnable {
		n.stages.Add(r, far.Stage)
	}
	if far.Stage != wireguard.Off {
		holder := keyHolder{name: c.Name()}
		for _, encap := range endpoints {
			ip, _ := netip.ParseAddr(encap.IP())
			holder.addresses = append(holder.addresses, ip.Unmap().WithZone(""))
		}
		n.keyHolders.Emit(r, far.Key, holder)
	}
	own := n.sending.OrZero(r, rows.Only{})
	switch {
	case own == notAtAll, own == aboutToEncrypt && far.Stage == wireguard.On:
	case far.IsUnable:
		r.Problem("it cannot encrypt, so there is no tunnel to it; `kiln status` on that host says why")
	case own == encrypted && far.Stage == wireguard.Off:
		r.Problem("it has no WireGuard key, so there is no tunnel to it: its kiln is down or too old, it runs ovn-controller, " +
			"or it is in a cluster that does not encrypt")
	case own == inClear && far.Stage == wireguard.On:
		r.Problem("it takes only encrypted packets, and this host has not been told to encrypt, so there is no tunnel to it")
	default:
		return true
	}
	return false
}

// declareWireGuard comes after the peers, and sums up what their rule has noted.
func (n *Rules) declareWireGuard() {
	n.WireGuardPeers = derive.Merge(n.keyHolders, func(_ wireguard.Key, holders []keyHolder) (peer wireguard.Peer, err error) {
		// With the addresses of all, a chassis that copies a key takes nothing from its owner.
		for _, holder := range holders {
			peer.Addresses = append(peer.Addresses, holder.addresses...)
		}
		if len(holders) > 1 {
			err = errSharedKey
		}
		return peer, err
	})
	n.WireGuardPeers.Describe(func(key wireguard.Key) string { return "the WireGuard key " + key.String() })
	derive.Each(n.Encryption.Table, "own key", func(r *derive.Run, _ rows.Only, own wireguard.Announcement) {
		if n.WireGuardPeers.Has(r, own.Key) {
			r.ProblemWith(n.WireGuardPeers.Subject(own.Key), "%v", errSharedKey)
		}
	})
	stages := derive.Distinct(n.stages)
	n.PeerStages = derive.Map(rows.Once(n.Engine), "stages", func(r *derive.Run, _ rows.Only, _ struct{}) (encryption.Spread, bool) {
		spread := encryption.Spread{Least: wireguard.On, Most: wireguard.Off}
		for stage := wireguard.Off; stage <= wireguard.On; stage++ {
			if stages.Has(r, stage) {
				spread = encryption.Spread{Least: min(spread.Least, stage), Most: stage}
			}
		}
		return spread, true
	})
	n.declareTunnelPorts()
}

// declareTunnelPorts leaves VXLAN's port to other programs on a host whose tunnels cannot use it.
func (n *Rules) declareTunnelPorts() {
	used := derive.NewSet[uint16](n.Engine, "UDP port of a tunnel")
	derive.Each(n.Settings.Table, "own UDP ports", func(r *derive.Run, _ rows.Only, s Settings) {
		for _, kind := range s.EncapTypes {
			used.Add(r, udpPortOf(kind, ""))
		}
	})
	derive.Each(n.Peers, "peer's UDP port", func(r *derive.Run, _ path, p peer) { used.Add(r, udpPortOf(p.Kind, p.UDPPort)) })
	derive.Each(n.Interfaces.Table, "tunnel's UDP port", func(r *derive.Run, _ string, i vswitch.Interface) {
		if i.PortExternalIDs[TunnelKey] != "" {
			used.Add(r, udpPortOf(i.Type, i.Options["dst_port"]))
		}
	})
	all := derive.NewCollector[rows.Only, uint16](n.Engine, "UDP ports of the tunnels")
	derive.Each(derive.Distinct(used), "listed UDP port", func(r *derive.Run, port uint16, _ struct{}) { all.Emit(r, rows.Only{}, port) })
	n.TunnelPorts = derive.Merge(all, func(_ rows.Only, ports []uint16) ([]uint16, error) {
		slices.Sort(ports)
		return ports, nil
	})
}

// udpPortOf takes a tunnel's type and its option dst_port.
func udpPortOf(kind, option string) uint16 {
	port, err := strconv.ParseUint(option, 10, 16)
	switch {
	case err == nil:
		return uint16(port)
	case kind == Vxlan:
		return reserved.VXLANPort
	}
	return reserved.GenevePort
}
