package ether

import (
	"net/netip"
	"testing"
)

func TestParseMAC(t *testing.T) {
	for text, want := range map[string]string{
		"0a:58:0A:10:00:02": "0a:58:0a:10:00:02",
		"0:1:2:3:4:f":       "00:01:02:03:04:0f",
	} {
		mac, err := ParseMAC(text)
		if err != nil || mac.String() != want || FromUint64(mac.Uint64()) != mac {
			t.Errorf("ParseMAC(%q) = %v, %v; want %s", text, mac, err, want)
		}
	}
	for _, text := range []string{"", "0:1:2:3:4", "0:1:2:3:4:5:6", "0:1:2:3:4:5:", "0:1:2:3:4:005", "0:1:2:3:4:+5", "0-1-2-3-4-5"} {
		if mac, err := ParseMAC(text); err == nil {
			t.Errorf("ParseMAC(%q) = %v; want an error", text, mac)
		}
	}
}

func TestDerivedIPv6Addresses(t *testing.T) {
	linkLocal := MAC{0x00, 0x11, 0x22, 0x33, 0x44, 0x55}.LinkLocal()
	if want := netip.MustParseAddr("fe80::211:22ff:fe33:4455"); linkLocal != want {
		t.Errorf("link-local address = %v, want %v", linkLocal, want)
	}
	group := SolicitedNode(linkLocal)
	if want := netip.MustParseAddr("ff02::1:ff33:4455"); group != want {
		t.Errorf("solicited-node group = %v, want %v", group, want)
	}
	if got, want := ForIPv6Group(group).String(), "33:33:ff:33:44:55"; got != want {
		t.Errorf("group's Ethernet address = %s, want %s", got, want)
	}
}
