package reserved_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
)

func tcp(text string) reserved.Endpoint {
	at := netip.MustParseAddrPort(text)
	return reserved.Endpoint{Address: at.Addr(), Port: reserved.Port{Protocol: reserved.TCP, Number: at.Port()}}
}

// ask runs a rule on a host at 192.0.2.10, which knows of one other Node.
func ask(t *testing.T, rule func(r *derive.Run, needs *reserved.Tables)) {
	t.Helper()
	problems := derivetest.Problems{}
	e := derive.New(problems)
	nodes := derive.NewInput[string, *objects.Node](e, "Node")
	nodes.Set("b", &objects.Node{Meta: objects.Meta{Annotations: map[string]string{objects.AnnotationAddresses: "198.51.100.2"}}})
	needs := reserved.Declare(e, nodes.Table)
	gateways := map[netip.Addr]string{netip.MustParseAddr("192.0.2.1"): "the gateway"}
	needs.Local.Set(rows.Only{}, reserved.Host{
		Networks:  []reserved.Range{{Prefix: netip.MustParsePrefix("192.0.2.0/25"), Use: "the link"}},
		Addresses: gateways,
		Gateways:  gateways,
		Remotes:   map[reserved.Endpoint]string{tcp("203.0.113.1:6642"): "the Southbound"},
		Own:       []netip.Addr{netip.MustParseAddr("192.0.2.10")},
		Listeners: map[reserved.Port]string{{Protocol: reserved.TCP, Number: 6643}: "Raft"},
	})
	derive.Each(rows.Once(e), "question", func(r *derive.Run, _ rows.Only, _ struct{}) { rule(r, needs) })
	e.Settle(time.Now())
	if len(problems) > 0 {
		t.Error(problems)
	}
}

func TestARouteKeepsOnlyWhatTheHostDoesNotNeed(t *testing.T) {
	ask(t, func(r *derive.Run, needs *reserved.Tables) {
		for network, want := range map[string]string{
			"10.0.0.0/8":      "[10.0.0.0/8] ",
			"192.0.2.0/24":    "[192.0.2.128/25] the link",
			"192.0.2.1/32":    "[] the gateway",
			"192.0.2.2/32":    "[] the link",
			"198.51.100.0/30": "[198.51.100.0/31 198.51.100.3/32] the Node b at 198.51.100.2",
			"198.51.100.3/32": "[198.51.100.3/32] ",
		} {
			parts, use := needs.Route(r, netip.MustParsePrefix(network))
			if fmt.Sprintf("%v %s", parts, use) != want {
				t.Errorf("%s leaves %v for %q, want %s", network, parts, use, want)
			}
		}
	})
}

func TestOnlyThePortsThatTheHostNeedsAreReserved(t *testing.T) {
	ask(t, func(r *derive.Run, needs *reserved.Tables) {
		for at, want := range map[string]string{
			"203.0.113.1:6642":  "the Southbound",
			"203.0.113.1:80":    "",
			"192.0.2.10:6643":   "Raft",
			"198.51.100.2:6643": "Raft",
			"198.51.100.3:6643": "",
			"192.0.2.10:80":     "",
			"192.0.2.1:80":      "the gateway",
			"127.0.0.1:80":      "the local address 127.0.0.1",
		} {
			got := needs.Endpoint(r, tcp(at))
			if got != want {
				t.Errorf("%s is for %q, want %q", at, got, want)
			}
		}
		for number, want := range map[uint16]string{6642: "the Southbound", 6643: "Raft", 80: ""} {
			got := needs.Port(r, reserved.Port{Protocol: reserved.TCP, Number: number})
			if got != want {
				t.Errorf("the port %d is for %q, want %q", number, got, want)
			}
		}
	})
}
