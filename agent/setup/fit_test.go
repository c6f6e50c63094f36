package setup

import (
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"kiln/agent/admission"
	"kiln/config"
)

func TestAHostIsComparedWithTheCentralOne(t *testing.T) {
	own, other := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("203.0.113.1")
	for _, c := range []struct {
		host   Host
		seen   netip.Addr
		behind time.Duration
		lack   string
	}{
		{seen: own, behind: 59 * time.Second},
		{seen: own, behind: 5 * time.Minute, lack: "clock differs from a's by 5m0s"},
		{seen: own, behind: -5 * time.Minute, lack: "clock differs from a's by 5m0s"},
		{seen: own, behind: 5 * time.Minute, host: Host{Ignored: []Check{Clock}}},
		{seen: other, lack: "a sees this host as 203.0.113.1"},
		{seen: other, host: Host{Ignored: []Check{Clock}}, lack: "--ignore nat"},
		{seen: other, host: Host{Address: own}},
	} {
		c.host.Progress = io.Discard
		i := &inspection{Host: &c.host, cfg: new(config.Config)}
		i.compare(t.Context(), admission.Offer{Name: "a", Seen: c.seen, Local: own}, c.behind)
		if err := i.verdict(t.Context()); (err == nil) != (c.lack == "") || !strings.Contains(fmt.Sprint(err), c.lack) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
