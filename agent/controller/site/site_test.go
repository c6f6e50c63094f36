package site

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
)

func TestEachSiteCoversItsNodesAndPatchesItsKinds(t *testing.T) {
	type duties struct{ isSplit, coversOwn, coversOther, patchesPods, patchesSubnets bool }
	for name, c := range map[string]struct {
		site Site
		want duties
	}{
		"central": {site: Central(), want: duties{coversOwn: true, coversOther: true, patchesPods: true, patchesSubnets: true}},
		"manager": {site: Manager(), want: duties{isSplit: true, coversOwn: true, coversOther: true, patchesSubnets: true}},
		"zone":    {site: ZoneOf("own"), want: duties{isSplit: true, coversOwn: true, patchesPods: true}},
	} {
		got := duties{
			isSplit: c.site.IsSplit(), coversOwn: c.site.Covers("own"), coversOther: c.site.Covers("other"),
			patchesPods: c.site.MayPatch(objects.PodKey("shop", "web")), patchesSubnets: c.site.MayPatch(objects.KindSubnet.Named("blue")),
		}
		if got != c.want {
			t.Errorf("%s: got %+v, not %+v", name, got, c.want)
		}
	}
}

// Stored rows and the Nodes' status carry addresses in these networks, so they may never change.
func TestTheManagerAndTheZonesAgreeOnTheTransitNetworks(t *testing.T) {
	for _, s := range []Site{Manager(), ZoneOf("own")} {
		got := fmt.Sprint(s.Transit)
		if got != "[100.88.0.0/16 fd97::/64]" {
			t.Errorf("got %s", got)
		}
	}
}
