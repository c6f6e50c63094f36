package feed_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/feed"
)

func TestAFlawedSliceKeepsItsLastWholeVersionOrLosesOnlyThatPart(t *testing.T) {
	engine, mirror := derive.New(derivetest.Problems{}), embedded.NewMirror()
	f := feed.New(engine)
	backends := feed.Backends(f, feed.Read[*objects.EndpointSlice](f, objects.KindEndpointSlice))
	for _, step := range []struct {
		uid              objects.UID
		ports, want      string
		isFlawed, isKept bool
	}{
		{"a", `{"port": 80}`, "[10.0.0.1:80]", false, false},
		{"a", `{"port": 80800}`, "[10.0.0.1:80]", true, true},
		{"a", `{"port": 80801}`, "[10.0.0.1:80]", true, true},
		{"a", `{"port": 81}`, "[10.0.0.1:81]", false, false},
		{"b", `{"name": [], "port": 1}, {"port": 82}`, "[10.0.0.1:82]", true, false},
		{"b", `{"port": 80800}, {"port": 83}`, "[10.0.0.1:83]", true, false},
	} {
		slice := embedded.Copy{
			Kind: objects.KindEndpointSlice, Meta: objects.Meta{
				Name: "s", UID: step.uid, Labels: map[string]string{objects.ServiceLabel: "web"},
			},
			Spec: `{"endpoints": [{"addresses": ["10.0.0.1"]}], "ports": [` + step.ports + "]}",
		}
		mirror.Change(nil, slice)
		f.Pull(mirror.Snapshot())
		engine.Settle(time.Now())
		list, _ := backends.Peek(feed.ServicePort{Service: objects.KindService.Named("web")})
		var addresses []netip.AddrPort
		for _, b := range list {
			addresses = append(addresses, b.Address)
		}
		got := fmt.Sprint(addresses)
		flaw, isFlawed := f.Flawed.Peek(slice.Key())
		if got != step.want || isFlawed != step.isFlawed || flaw.IsKept() != step.isKept {
			t.Errorf("%s: got %s and %+v", step.ports, got, flaw)
		}
	}
}
