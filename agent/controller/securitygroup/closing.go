package securitygroup

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// onLink holds the networks that no router leads to.
var onLink = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("224.0.0.0/24"), netip.MustParsePrefix("255.255.255.255/32"),
	netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff02::/16"),
}

// closedGroup names the port group of a Subnet's ports that name any security group.
func closedGroup(subnet string) string { return owned.NameFor("kiln_closed_", subnet) }

// declareClosing drops what no rule allows. DHCP and VRRP pass, but only within the Subnet, or their ports would be a way around all rules.
func (g *Groups) declareClosing(subnets *derive.Table[string, struct{}], layouts *derive.Table[string, *objects.Layout]) {
	derive.Each(subnets, "closed ports", func(r *derive.Run, subnet string, _ struct{}) {
		l := layouts.Must(r, subnet)
		owner := objects.KindSubnet.Named(subnet)
		g.north.Groups.AddPortGroupOf(r, closedGroup(subnet), owner)
		for direction, side := range sides {
			isNear := owned.InNetworks(side.far, slices.Concat(l.Networks(), onLink)...)
			upkeep := lflow.And(isNear, isUpkeep(direction))
			for _, t := range tiers {
				s := subject{portGroup: closedGroup(subnet), owner: owner, direction: direction, tier: t}
				g.addACL(r, s, owned.GroupUpkeep, objects.Allow, "DHCP and VRRP pass security groups", upkeep)
				g.addACL(r, s, owned.GroupDrop, objects.Deny, "no security group allows it", lflow.True)
			}
		}
	})
}

func isUpkeep(direction objects.Direction) lflow.Match {
	const vrrp = 112
	_, client, server := lflow.Transport(of.UDP)
	if direction == objects.Ingress {
		client, server = server, client
	}
	return lflow.Or(
		lflow.And(lflow.IsIP4, client.Is(68), server.Is(67)),
		lflow.And(lflow.IsIP6, client.Is(546), server.Is(547)),
		lflow.IPProto.Is(vrrp))
}
