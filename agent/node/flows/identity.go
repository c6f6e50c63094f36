package flows

import (
	"fmt"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// Registration returns what a host records of the tunnel address with which it has become a chassis.
func (s Settings) Registration(ip string) string { return ip + "@" + s.SystemHostname }

// declareRivals finds another host that has this one's name or endpoint. The one that
// is registered stays so, and the newcomer waits: so the two never take turns.
func (n *Rules) declareRivals() {
	encaps := rows.Read(n.South, sb.EncapTable.Table)
	byChassis := derive.NewIndex(encaps, func(_ ovsdb.UUID, e sb.Encap) (string, bool) {
		return e.ChassisName(), e.ChassisName() == n.Name
	})
	byIP := derive.NewIndex(encaps, func(_ ovsdb.UUID, e sb.Encap) (string, bool) { return e.IP(), true })
	n.Rival = derive.Map(n.Settings.Table, "rival", func(r *derive.Run, _ rows.Only, s Settings) (string, bool) {
		var ips []string
		for _, e := range byChassis.All(r, n.Name) {
			ips = append(ips, e.IP())
		}
		own := s.EncapIP.String()
		if slices.Contains(ips, own) {
			return "", false
		}
		if len(ips) > 0 && !slices.ContainsFunc(ips, func(ip string) bool { return s.Registration(ip) == s.Registered }) {
			return fmt.Sprintf("the host at %s has the same system-id, %q: give one of the two another, "+
				"or if that host is gone run `kiln chassis delete %[2]s`", ips[0], n.Name), true
		}
		for _, ip := range s.Endpoints() {
			if _, other, isTaken := byIP.First(r, ip.String()); isTaken && other.ChassisName() != n.Name {
				return fmt.Sprintf("the chassis %q has the same tunnel address, %s: give one of the two another encap-ip, "+
					"or if that host is gone run `kiln chassis delete %[1]s`", other.ChassisName(), ip), true
			}
		}
		return "", false
	})
}
