package offer

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/datapath/ether"
)

func TestValuesAreEncodedOrRefusedWithACause(t *testing.T) {
	for _, c := range []struct {
		kind                 Kind
		value, wire, refusal string
	}{
		{kind: Bool, value: "1", wire: "01"},
		{kind: Bool, value: "2", refusal: "not of the type bool"},
		{kind: Uint16, value: "1500", wire: "05dc"},
		{kind: Uint16, value: "65536", refusal: "not of the type uint16"},
		{kind: Uint32, value: "1 2", refusal: "one value"},
		{kind: IPv4, value: "10.0.0.1 10.0.0.2", wire: "0a0000010a000002"},
		{kind: IPv4, value: "fd00::1", refusal: "not of the type ipv4"},
		{kind: Routes, value: "10.1.0.0/16 10.0.0.1 0.0.0.0/0 10.0.0.2", wire: "100a010a000001" + "000a000002"},
		{kind: Routes, value: "10.1.0.0/16", refusal: "pairs"},
		{kind: Host, value: "10.0.0.1", wire: "0a000001"},
		{kind: Host, value: `"ab"`, wire: "6162"},
		{kind: Text, value: "ab", refusal: "double quotes"},
		{kind: Text, value: `"` + strings.Repeat("a", 1025) + `"`, refusal: "longer than 1024"},
		{kind: Domains, value: `"a.b,c"`, wire: "0161016200" + "016300"},
		{kind: Domains, value: `"a..b"`, refusal: "not of the type domains"},
	} {
		var words []Word
		for text := range strings.FieldsSeq(c.value) {
			words = append(words, Word{Text: strings.Trim(text, `"`), Quoted: text[0] == '"'})
		}
		got, err := c.kind.Encode(words)
		if fmt.Sprintf("%x", got) != c.wire || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s %.40s: got %x and %v, want %s%s", c.kind, c.value, got, err, c.wire, c.refusal)
		}
	}
}

func TestAListOfOptionsReadsBackEvenIfCutShort(t *testing.T) {
	list := AppendOption(AppendOption(nil, 3, []byte{1, 2}), 6, []byte{4, 5})
	got := fmt.Sprint(Options(list), Options(list[:len(list)-1]))
	if got != "map[3:[1 2] 6:[4 5]] map[3:[1 2] 6:[4]]" {
		t.Error(got)
	}
}

func TestAnAdvertisementIsLaidOutAsInTheRFC(t *testing.T) {
	a := Advertisement{
		MAC: ether.MAC{2, 0, 0, 0, 0, 1}, Prefixes: []netip.Prefix{netip.MustParsePrefix("fd00::1/64")},
		Mode: "dhcpv6_stateful", Preference: "HIGH", MTU: "1400",
	}
	const want = "ff88ffff0000000000000000" + "0101020000000001" + "0501000000000578" +
		"03044080ffffffffffffffff00000000" + "fd000000000000000000000000000000"
	got, err := a.Body()
	if fmt.Sprintf("%x", got) != want {
		t.Errorf("got %x and %v, want %s", got, err, want)
	}
	for cause, wrong := range map[string]Advertisement{
		"address mode": {Mode: "dhcp"},
		"preference":   {Mode: "slaac", Preference: "TOP"},
		"MTU":          {Mode: "slaac", MTU: "large"},
		"route":        {Mode: "slaac", Routes: "HIGH-10.0.0.0/8"},
		"resolver":     {Mode: "slaac", Resolver: "10.0.0.1"},
		"does not fit": {Mode: "slaac", Domains: strings.Repeat("example.org,", 100) + "a"},
	} {
		_, err := wrong.Body()
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
