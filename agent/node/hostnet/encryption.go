package hostnet

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/nft"
	"kiln/datapath/wireguard"
)

type encryptionTables struct {
	// encryption is what the host has announced on its Node.
	encryption *derive.Table[rows.Only, wireguard.Announcement]
	// mustEncrypt has its row while no tunnel may be in clear.
	mustEncrypt *derive.Table[rows.Only, struct{}]
	// closedNetworks are those that only such a tunnel would reach.
	closedNetworks *derive.Collector[rows.Only, netip.Prefix]
}

func (n *rules) declareEncryption(nodes *derive.Table[string, *objects.Node]) {
	n.encryption = derive.Map(rows.Once(n.engine), "encryption",
		func(r *derive.Run, _ rows.Only, _ struct{}) (wireguard.Announcement, bool) {
			own, exists := nodes.Get(r, n.node)
			if !exists {
				return wireguard.Announcement{}, false
			}
			return own.Encryption(), true
		})
	settings := feed.ReadNamed[*objects.TunnelEncryption](n.feed, objects.KindTunnelEncryption)
	n.mustEncrypt = derive.Map(n.encryption, "must encrypt", func(r *derive.Run, _ rows.Only, a wireguard.Announcement) (struct{}, bool) {
		// A new host knows the setting before it has announced anything.
		setting, exists := settings.Get(r, objects.Encryption.Name)
		isAsked := exists && setting.Status.InForce != nil && setting.Status.InForce.IsEnabled()
		return struct{}{}, isAsked || a.Stage >= wireguard.Sending || a.IsUnable
	})
	n.closedNetworks = derive.NewCollector[rows.Only, netip.Prefix](n.engine, "closed network")
}

// declareClosedNetworks drops their packets, which would otherwise leave in clear by the host's default route.
func (n *rules) declareClosedNetworks() {
	closed := derive.Merge(n.closedNetworks, func(_ rows.Only, networks []netip.Prefix) ([]netip.Prefix, error) { return networks, nil })
	derive.Each(closed, "closed networks", func(r *derive.Run, _ rows.Only, networks []netip.Prefix) {
		var drops []nft.Rule
		for _, network := range networks {
			drops = append(drops, nft.Rule{nft.To(network), nft.Drop})
		}
		n.addChain(r, "unencrypted", nft.Hook{At: nft.Postrouting}, drops...)
	})
}
