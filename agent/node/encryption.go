package node

import (
	"strings"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/encryption"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
)

// encrypter is the node's part in encrypting the tunnels.
type encrypter struct {
	keeper   *encryption.Keeper
	standing *health.Standing
	tunnels  encryption.Tunnels
}

func (n *node) startEncryption() {
	keeper := encryption.NewKeeper(n.Log, n.DataDir)
	n.encrypter = encrypter{keeper: keeper, standing: n.Health.NewStanding()}
	n.Encryption.Set(rows.Only{}, keeper.Announcement())
	n.WireGuardPeers.Watch(func(c derive.Change[wireguard.Key, wireguard.Peer]) { keeper.Device.Put(c.Key, c.New, c.Has) })
}

// encrypt comes before all that a round writes, so that no flow, tunnel or announcement is ahead of the kernel.
// isWhole means that the flows will follow the view, and isCurrent that it is also the Southbound's latest.
func (n *node) encrypt(isWhole, isCurrent bool) {
	e := &n.encrypter
	setting, _ := n.EncryptionSetting.Peek(rows.Only{})
	peers, _ := n.PeerStages.Peek(rows.Only{})
	e.keeper.Advance(time.Now(), encryption.Cluster{Setting: setting, Peers: peers, IsCurrent: isCurrent}, n.published())
	n.announce()
	if n.ovs.Err == nil || e.tunnels.Ports == nil {
		s, _ := n.Settings.Peek(rows.Only{})
		e.tunnels.Ports, _ = n.TunnelPorts.Peek(rows.Only{})
		e.tunnels.IsOverIPv6 = s.EncapIP.Is6()
		e.tunnels.IsOffloaded = ovsdb.IsTrue(n.ovs.Host.OtherConfig[offloadKey])
	}
	e.tunnels.IsUserspace = n.Userspace.Len() > 0
	e.tunnels.HasAllPeers = isWhole
	err := e.keeper.Apply(e.tunnels)
	if err == nil {
		e.standing.Replace()
	} else {
		e.standing.Replace(health.Problem{Subject: "the encryption of tunnels", Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
	n.announce()
	if n.Bulletin != nil {
		n.Bulletin.Post(e.keeper.Announcement())
	}
}

func (n *node) announce() {
	before, _ := n.Encryption.Peek(rows.Only{})
	now := n.encrypter.keeper.Announcement()
	if now != before {
		n.Encryption.Set(rows.Only{}, now)
		n.Engine.Settle(time.Now())
	}
}

// published returns the announcement that the other hosts can see. They do not read a zone's Southbound.
func (n *node) published() wireguard.Announcement {
	if n.IsZone && n.Bulletin != nil {
		return n.Bulletin.Published()
	}
	self, _ := n.Self.Peek(rows.Only{})
	row, _ := n.ChassisRows.Peek(self)
	return chassis.EncryptionOf(row)
}
