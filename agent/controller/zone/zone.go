// Package zone shares out what must be unique among zones: ids, tunnel keys and blocks of addresses.
package zone

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A Zone is a Node as other zones need to know it.
type Zone struct {
	objects.Zone
	Chassis string
	EncapIP netip.Addr
}

// Read returns the zone of each Node that has one in force.
func Read(nodes *derive.Table[string, *objects.Node], at site.Site) *derive.Table[string, Zone] {
	return derive.Map(nodes, "zone", func(_ *derive.Run, _ string, n *objects.Node) (Zone, bool) {
		ip, _ := netip.ParseAddr(n.Annotations[objects.AnnotationEncapIP])
		return Zone{
			Zone: n.Status.Zone, Chassis: n.Annotations[objects.AnnotationChassis], EncapIP: ip,
		}, at.IsSplit() && n.Status.Zone.ID != 0
	})
}

// ReadEncryption returns the text of each Node's announcement, if it has one.
func ReadEncryption(nodes *derive.Table[string, *objects.Node]) *derive.Table[string, string] {
	return derive.Map(nodes, "announced encryption", func(_ *derive.Run, _ string, n *objects.Node) (string, bool) {
		text := n.Encryption().String()
		return text, text != ""
	})
}

// MayHave reports whether the zone could have given a port its addresses.
func (z Zone) MayHave(subnet string, ips []netip.Addr) bool {
	return !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ipam.IsWithin(ip, z.Blocks[subnet]) })
}
