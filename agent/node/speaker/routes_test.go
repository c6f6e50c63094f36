package speaker

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// oneObject is a snapshot with as much as a feed uses.
type oneObject struct {
	objects.Snapshot
	object objects.Object
}

func (oneObject) Gaps() map[objects.Kind]objects.Gap { return nil }

func (s oneObject) Changes(objects.Snapshot, ...objects.Kind) iter.Seq[objects.Change] {
	return slices.Values([]objects.Change{{Key: s.object.Key(), Object: s.object}})
}

// announced returns the routes and terms of a Node whose gateway is 192.0.2.1, and its problems.
func announced(node string, lease admit.Lease, silentNodes ...string) (routes, problems string) {
	raised := derivetest.Problems{}
	e := derive.New(raised)
	from := feed.New(e)
	needs := reserved.Declare(e, feed.ReadNamed[*objects.Node](from, objects.KindNode))
	silent := derive.NewInput[string, struct{}](e, "silent Node")
	table := declareRoutes(e, from, needs, silent.Table, node)
	needs.Local.Set(rows.Only{}, reserved.Host{
		Networks:  []reserved.Range{{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Use: "the link"}},
		Addresses: map[netip.Addr]string{netip.MustParseAddr("192.0.2.1"): "the gateway"},
	})
	silence := NewSilence()
	silence.Note(silentNodes)
	silent.Replace(silence.set())
	service := objects.Key{Kind: objects.KindService, Namespace: "ns", Name: "web"}
	from.Pull(oneObject{object: admit.RecordLeases(service, []admit.Lease{lease})})
	e.Settle(time.Now())
	return fmt.Sprint(maps.Collect(table.All())), raised.String()
}

func TestAStandbyOutbidsTheHoldersOnlyWhenAllAreSilent(t *testing.T) {
	lease := admit.Lease{IP: netip.MustParseAddr("192.0.2.9"), IsRouted: true, Holders: []string{"a", "b"}, Standby: "c", Term: 10}
	for _, c := range []struct{ node, silent, want string }{
		{node: "a", want: "map[192.0.2.9/32:10]"},
		{node: "a", silent: "b", want: "map[192.0.2.9/32:11]"},
		{node: "c", want: "map[]"},
		{node: "c", silent: "a", want: "map[]"},
		{node: "c", silent: "a b", want: "map[192.0.2.9/32:11]"},
		{node: "d", silent: "a b", want: "map[]"},
	} {
		routes, problems := announced(c.node, lease, strings.Fields(c.silent)...)
		if routes != c.want || problems != "" {
			t.Errorf("%+v: the routes are %s, and the problems %q", c, routes, problems)
		}
	}
}

func TestNeitherTheGatewayNorAnAddressOfTheLinkAloneIsAnnounced(t *testing.T) {
	routes, problems := announced("a", admit.Lease{IP: netip.MustParseAddr("192.0.2.1"), IsRouted: true, Holders: []string{"a"}})
	if routes != "map[]" || !strings.Contains(problems, "as it needs the gateway") {
		t.Errorf("for the gateway the routes are %s, and the problems %q", routes, problems)
	}
	routes, problems = announced("a", admit.Lease{IP: netip.MustParseAddr("192.0.2.9"), Holders: []string{"a"}})
	if routes != "map[]" || problems != "" {
		t.Errorf("without BGP the routes are %s, and the problems %q", routes, problems)
	}
}
