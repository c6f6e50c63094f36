package underlay

import (
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/feed"
)

func TestATagStaysWithItsHolderOrElseGoesToTheOldest(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	f := feed.New(e)
	vlans := NewVlans(e, f)
	wires := derive.Map(vlans.tags, "wire", func(r *derive.Run, key objects.Key, _ tag) (objects.Wire, bool) {
		return vlans.WireOf(r, &objects.Layout{Vlan: key.Name})
	})
	const holds9, holds8 = `{"inForce": {"provider": "wan", "id": 9}}`, `{"inForce": {"provider": "wan", "id": 8}}`
	oldestFirst := []struct {
		name, spec, status, cause string
		want                      objects.Wire
	}{
		{name: "old", spec: `{"provider": "wan", "id": 7}`, want: objects.Wire{Network: "wan", Tag: 7}},
		{name: "late", spec: `{"provider": "wan", "id": 7}`, cause: "the Vlan old has the id 7 on that provider"},
		{name: "apart", spec: `{"provider": "lan", "id": 7}`, want: objects.Wire{Network: "lan", Tag: 7}},
		{
			name: "edited", spec: `{"provider": "wan", "id": 9}`, status: holds8, want: objects.Wire{Network: "wan", Tag: 8},
			cause: "the Vlan holder has the id 9 on that provider",
		},
		{name: "holder", spec: `{"provider": "wan", "id": 9}`, status: holds9, want: objects.Wire{Network: "wan", Tag: 9}},
		{name: "untagged", spec: `{"provider": "wan"}`, want: objects.Wire{Network: "wan"}},
		{name: "untagged-too", spec: `{"provider": "wan"}`, want: objects.Wire{Network: "wan"}},
	}
	mirror := embedded.NewMirror()
	for i, c := range oldestFirst {
		meta := objects.Meta{Name: c.name, Created: time.Unix(int64(i+1), 0)}
		mirror.Change(nil, embedded.Copy{Kind: objects.KindVlan, Meta: meta, Spec: c.spec, Status: c.status})
	}
	f.Pull(mirror.Snapshot())
	e.Settle(time.Now())
	for _, c := range oldestFirst {
		got, _ := wires.Peek(objects.KindVlan.Named(c.name))
		verdict, _ := vlans.tags.Peek(objects.KindVlan.Named(c.name))
		if got != c.want || verdict.Message != c.cause {
			t.Errorf("%s has %+v and %q", c.name, got, verdict.Message)
		}
	}
}
