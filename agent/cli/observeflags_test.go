package cli

import (
	"io"
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/observe"
)

func TestObserveRefusesFiltersThatWouldMislead(t *testing.T) {
	for args, want := range map[string]string{
		"--port=0":               "from 1 to 65535",
		"--port=http":            "from 1 to 65535",
		"--protocol=300":         "up to 255",
		"--namespace=":           "it is empty",
		"--pod=":                 "it is empty",
		"--pod=t/*":              "use -n",
		"--pod=c --pod=w":        "only once",
		"--since=1m --until=5m":  "is before",
		"--allowed --cause=rule": "has none",
		"--rules -n store":       "does not go with --rules",
	} {
		cmd := observeCommand()
		cmd.SetArgs(strings.Fields(args))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		err := cmd.ExecuteContext(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestObserveTakesAProtocolsNumber(t *testing.T) {
	for text, want := range map[string]string{"6": "tcp", "58": "icmp6", "047": "47", "UDP": "udp", "": ""} {
		got, err := parseRecordedProtocol(text)
		if got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestALineSaysWhenItIsIPv6(t *testing.T) {
	for address, want := range map[string]bool{"fd00::1": true, "10.0.0.1": false} {
		end := observe.End{Name: "a", Address: netip.MustParseAddr(address)}
		line := lineOf(observe.Record{From: end, To: end})
		if strings.Contains(line, "over IPv6") != want {
			t.Error(line)
		}
	}
}
