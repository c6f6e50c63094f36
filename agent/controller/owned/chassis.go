package owned

import (
	"net/netip"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb/sb"
)

// RemoteChassis writes to the Southbound the chassis of other zones and clusters.
type RemoteChassis struct {
	chassis *rows.Owned[string]
	encaps  *rows.Owned[string]

	toSB *rows.Sink
}

// NewRemoteChassis declares that a sink owns those chassis.
func NewRemoteChassis(toSB *rows.Sink) *RemoteChassis {
	c := &RemoteChassis{toSB: toSB}
	c.chassis = rows.Own(c.toSB, sb.ChassisTable.Table, func(row sb.Chassis) (string, bool) {
		return row.Name(), row.OtherConfig().Get(chassis.TunnelFromKey) != ""
	})
	c.encaps = rows.Own(c.toSB, sb.EncapTable.Table, func(row sb.Encap) (string, bool) {
		return row.ChassisName(), row.Options().Get(chassis.TunnelFromKey) != ""
	})
	return c
}

// Add tells some chassis, or with "*" all, of one that has another Southbound. Encryption is the text of its announcement.
func (c *RemoteChassis) Add(r *derive.Run, name string, ip netip.Addr, encryption, tunnelFrom string) {
	t, e := sb.ChassisTable, sb.EncapTable
	c.encaps.Want(r, name, e.ChassisName.Is(name), e.Type.Is(sb.EncapTypeGeneve), e.IP.Is(ip.String()),
		e.Options.Is(map[string]string{"csum": "true", chassis.TunnelFromKey: "true"}))
	config := map[string]string{"is-remote": "true", chassis.TunnelFromKey: tunnelFrom}
	if encryption != "" {
		config[chassis.EncryptionKey] = encryption
	}
	c.chassis.Want(r, name, t.Name.Is(name), t.Encaps.Is(c.encaps.Ref(r, name)), t.OtherConfig.Is(config))
}
