package egress

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/routing"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// betweenUnderlays goes before the policy that lets the router deliver to an underlay itself.
const betweenUnderlays = routing.ToUnderlay + 10

// declareOverlayOnly leaves to the physical routers what passes between two joined underlays, if either asks for that.
// It holds in both directions, as a firewall there must see the answers too.
func (hw *hostWays) declareOverlayOnly() {
	joined := derive.NewIndex(hw.layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Vpc, l.U2O })
	derive.Each(hw.layouts, "way between underlays", func(r *derive.Run, name string, l *objects.Layout) {
		if !l.U2O {
			return
		}
		way := routing.Way{Vpc: l.Vpc, Owner: objects.KindSubnet.Named(name), Priority: betweenUnderlays, Words: "its physical gateway"}
		for _, b := range l.Blocks {
			var apart []netip.Prefix
			for otherName, other := range joined.All(r, l.Vpc) {
				theirs, hasFamily := other.Block(b.Gateway)
				if hasFamily && otherName != name && (l.OverlayOnly || other.OverlayOnly) {
					apart = append(apart, theirs.CIDR)
				}
			}
			if len(apart) == 0 {
				continue
			}
			slices.SortFunc(apart, netip.Prefix.Compare)
			family := lflow.FamilyOf(b.Gateway)
			hw.routes.AddWay(r, way, lflow.And(family.Src().In(b.CIDR), family.Dst().In(apart...)), b.Behind)
		}
	})
}
