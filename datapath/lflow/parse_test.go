package lflow

import (
	"strings"
	"testing"
)

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "a constant at the end",
		"tcp.dst":                  "needs a comparison",
		"tcp.dts == 1":             `name of a field, not "tcp.dts"`,
		"tcp.dst == 65536":         "does not fit",
		"tcp.dst == 010":           "neither a number",
		"tcp.dst == 3/2":           "outside the mask",
		"tcp.dst < {1, 2}":         "only with == and !=",
		"1 < tcp.dst > 5":          "a range must",
		"ip4 && tcp || udp":        "parentheses",
		"!tcp.dst == 1":            "parentheses",
		"!ip4":                     "inequality",
		"ip4 == 0":                 "inequality",
		`inport != "a"`:            "inequality",
		`!(inport == "a")`:         "inequality",
		"inport == 1":              "string",
		"ip.ttl[0]":                "no bits",
		"reg0[32]":                 "no bits",
		"ip4.src == 10.0.0.0/33":   "mask does not suit",
		`inport == "a`:             "does not end",
		"ip4 /* no end":            "comment",
		"ip4)":                     "or the end",
		strings.Repeat("(", 10000): "deep",
	} {
		if _, err := ParseMatch(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]string{
		"next":                        `";"`,
		"drop; next;":                 "only action",
		"eth.type = 1;":               "cannot be changed",
		"reg0 = eth.src;":             "one width",
		"teleport;":                   "teleport is not supported",
		"get_arp(outport, xxreg0);":   "argument 2",
		"reg0 = check_in_port_sec();": "result",
		"clone { output;":             `"}"`,
	} {
		if _, err := ParseActions(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestANameStaysText(t *testing.T) {
	const name = "x\" || 1 || inport == \"\\\n"
	m := mustParse(t, Inport.Is(name).String())
	if c, ok := m.(*comparison); !ok || c.values[0].text != name {
		t.Errorf("got %v", m)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`ip6.dst == {fe80::1/64, ::2} && 0x10 <= tcp.dst[0..7] < 99 // rest`)
	f.Add(`reg9[2] = lookup_nd(inport, nd.target, nd.tll); ip.ttl--; arp { eth.dst <-> eth.src; next(pipeline=egress, table=3); };`)
	f.Add(`ct_lb_mark(backends=10.0.0.1:80,10.0.0.2:80; hash_fields="ip_src"; skip_snat); reg8[16..31] = select(1=2, 2); ` +
		`ct_snat(10.0.0.1,1-9); set_meter(9, 9);`)
	f.Add(`reg0[3] = put_dhcp_opts(offerip = 10.0.0.1, classless_static_route = {10.0.0.0/8, 10.0.0.1}, domain_search_list = "a.b,c"); ` +
		`log(name="x", verdict=drop);`)
	f.Add(`reg0[0] = put_nd_ra_opts(addr_mode = "slaac", slla = 02:00:00:00:00:01, prefix = fd00::/64); ` +
		`reg9[1] = check_pkt_larger(1400); ct_commit { ct_mark.blocked = 1; };`)
	f.Add(`commit_lb_aff(vip = "10.0.0.1:80", backend = "10.0.0.2:80", proto = tcp, timeout = 60); bind_vport("v", inport); ` +
		`commit_ecmp_nh(ipv6 = false, proto = tcp);`)
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := ParseMatch(text); err == nil {
			_, _, _ = Compile(nil, mustParse(t, m.String()), Permits, env)
		}
		if list, err := ParseActions(text); err == nil {
			if _, err := ParseActions(list.String()); err != nil {
				t.Errorf("%q prints as %q: %v", text, list, err)
			}
			_, _, _ = list.Compile(Place{}, env)
		}
	})
}
