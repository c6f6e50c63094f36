package flows

import (
	"fmt"
	"slices"
	"testing"

	"kiln/agent/chassis"
	"kiln/agent/derive/rows"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func announcing(n int) ovsdb.Field {
	a := wireguard.Announcement{Stage: wireguard.On, Key: wireguard.Key{1, byte(n), byte(n >> 8)}}
	return sb.ChassisTable.OtherConfig.Is(map[string]string{chassis.EncryptionKey: a.String()})
}

// encryptedCluster has peers that all encrypt, as this host does.
func encryptedCluster(t *testing.T, peers int) *cluster {
	c := newCluster(t)
	c.Encryption.Set(rows.Only{}, wireguard.Announcement{Stage: wireguard.On, Key: wireguard.Key{2}})
	var ops []ovsdb.Op
	for i := range peers {
		name, encap := fmt.Sprint("peer", i), sb.EncapTable
		ops = append(ops,
			ovsdb.Insert("Encap", id(name+" encap"), encap.Type.Is(Geneve), encap.ChassisName.Is(name),
				encap.IP.Is(fmt.Sprintf("172.20.%d.%d", i/250, 1+i%250))),
			ovsdb.Insert("Chassis", id(name), sb.ChassisTable.Name.Is(name), sb.ChassisTable.Encaps.Is(id(name+" encap")), announcing(i)))
	}
	c.commit(c.south, ops...)
	c.converge()
	return c
}

func TestAPeersNewKeyCostsTheSameInAClusterOfAnySize(t *testing.T) {
	stepsAt := func(peers int) uint64 {
		c := encryptedCluster(t, peers)
		steps, flows := c.Engine.Steps(), c.changes
		c.commit(c.south, ovsdb.Update("Chassis", id("peer0"), announcing(peers)))
		c.Encryption.Set(rows.Only{}, wireguard.Announcement{Stage: wireguard.On, Key: wireguard.Key{3}})
		c.converge()
		if c.WireGuardPeers.Len() != peers || c.Peers.Len() != peers || c.changes != flows {
			t.Errorf("of %d peers, %d have keys and %d tunnels, and %d flows changed",
				peers, c.WireGuardPeers.Len(), c.Peers.Len(), c.changes-flows)
		}
		return c.Engine.Steps() - steps
	}
	if few, many := stepsAt(10), stepsAt(1000); few != many {
		t.Errorf("it takes %d steps beside 10 peers, and %d beside 1,000", few, many)
	}
}

func TestTunnelsLeadOnlyToPeersThatAgree(t *testing.T) {
	c := encryptedCluster(t, 3)
	for name, text := range map[string]string{"peer1": "", "peer2": "unable"} {
		c.commit(c.south, ovsdb.Update("Chassis", id(name), sb.ChassisTable.OtherConfig.Is(map[string]string{chassis.EncryptionKey: text})))
	}
	for own, want := range map[wireguard.Announcement]string{
		{Stage: wireguard.On, Key: wireguard.Key{2}}: "[peer0]",
		{}:               "[peer1]",
		{IsUnable: true}: "[]",
	} {
		c.Encryption.Set(rows.Only{}, own)
		c.converge()
		var names []string
		for _, p := range c.Peers.All() {
			names = append(names, p.Name)
		}
		if got := fmt.Sprint(names); got != want {
			t.Errorf("a host that announces %q has tunnels to %s, and not %s", own, got, want)
		}
	}
}

func TestEncryptionKeepsTransportZonesApart(t *testing.T) {
	c := encryptedCluster(t, 1)
	for _, far := range [][]string{nil, {"east"}, {"east", "west"}} {
		published := publishedZones(far, wireguard.Announcement{Stage: wireguard.On})
		c.commit(c.south, ovsdb.Update("Chassis", id("peer0"), sb.ChassisTable.TransportZones.Is(published...)))
		c.converge()
		row, _ := c.ChassisRows.Peek(id("peer0"))
		if len(published) == 0 || slices.ContainsFunc(far, row.TransportZones().Has) {
			t.Errorf("%q is published as %q, where an ovn-controller would make a tunnel", far, published)
		}
		if sharesZone(nil, row) != (far == nil) || sharesZone([]string{"west"}, row) != slices.Contains(far, "west") {
			t.Errorf("%q is published as %q, and not read back", far, published)
		}
	}
}
