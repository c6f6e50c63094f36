package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// neededFeatures are those that the flows rest on. OVN 25.03 has them all.
var neededFeatures = []string{"ct-no-masked-label", "ct-commit-nat-v2", "ct-commit-to-zone", "ct-next-zone"}

func (n *northd) declareChassis() {
	n.chassis = rows.Read(n.sb, sb.ChassisTable.Table)
	n.chassisByName = derive.NewIndex(n.chassis, func(_ ovsdb.UUID, c sb.Chassis) (string, bool) { return c.Name(), true })
	n.chassisByHost = derive.NewIndex(n.chassis, func(_ ovsdb.UUID, c sb.Chassis) (string, bool) { return c.Hostname(), true })
	derive.Each(n.chassis, "supported chassis", func(r *derive.Run, _ ovsdb.UUID, c sb.Chassis) {
		// Only an agent writes this key. Other rows stand for another zone's hosts, or for switches.
		if _, hasAgent := c.OtherConfig().Lookup("iface-types"); !hasAgent || ovsdb.IsTrue(c.OtherConfig().Get("is-remote")) {
			return
		}
		for _, feature := range neededFeatures {
			if !ovsdb.IsTrue(c.OtherConfig().Get(feature)) {
				r.Problem("its ovn-controller is not supported, and may drop any packet: it lacks %s, so upgrade it to OVN 25.03", feature)
				return
			}
		}
	})
}
