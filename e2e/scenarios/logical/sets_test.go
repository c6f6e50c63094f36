package logical

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/e2e/fixture"
)

// Sets of this size stay names in the node, and their members' flows are shared.
func TestLargeSetsInEveryPlaceOfAMatch(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue")
		client, stranger := s.HV1.Plug("blue", "client", "10.0.0.1/24"), s.HV2.Plug("blue", "stranger", "10.0.0.3/24")
		server := s.HV2.Plug("blue", "server", "10.0.0.2/24")
		var others, absent []string
		for i := range 40 {
			others = append(others, fmt.Sprintf(`"10.9.0.%d"`, i))
		}
		for i := range 6 {
			absent = append(absent, fmt.Sprint("absent", i))
			s.NB("lsp-add blue %s", absent[i])
		}
		for name, own := range map[string]string{"peers": "10.0.0.1", "both": "10.0.0.0/30", "servers": "10.0.0.2", "all": "0.0.0.0/0"} {
			s.NB(`create Address_Set name=%s 'addresses="%s",%s'`, name, own, strings.Join(others, ","))
		}
		s.NB("pg-add guarded server %s", strings.Join(absent, " "))
		s.NB("acl-add blue to-lport 100 'outport == @guarded && ip' drop")
		port := server.Listen()
		expect := func(what string, ofClient, ofStranger bool) {
			t.Helper()
			s.Sync()
			if ofClient {
				conn, err := client.Dial("tcp", netip.AddrPortFrom(server.IPs()[0], port))
				if err != nil {
					t.Fatalf("%s: %v", what, err)
				}
				conn.Close()
			}
			gotClient, gotStranger := client.Delivers("10.0.0.1", server, "10.0.0.2"), stranger.Delivers("10.0.0.3", server, "10.0.0.2")
			if gotClient != ofClient || gotStranger != ofStranger {
				t.Errorf("%s: the client passes: %t, and the stranger: %t", what, gotClient, gotStranger)
			}
		}
		for _, match := range []string{
			"ip4.src == $peers",
			"ip4.src == $peers && ip4.src == $both",
			"ip4.src == $both && ip4.src == 10.0.0.1",
			`ip4.src == $all && ip4.dst == $all && inport == "client" && outport == @guarded`,
			fmt.Sprintf("outport == @guarded && ip4.src == {$peers, $servers} && ip4.dst == $servers && "+
				"(udp || tcp.dst == {1, 3, %d})", port),
		} {
			s.NB("acl-add blue to-lport 200 '%s' allow-related", match)
			expect(match, true, false)
			s.NB("acl-del blue to-lport 200 '%s'", match)
		}

		t.Log("two ACLs share a set, whose members come and go")
		s.NB("acl-add blue to-lport 200 'outport == @guarded && ip4.src == $peers && udp' allow-related")
		s.NB("acl-add blue to-lport 200 'outport == @guarded && ip4.src == $peers && tcp.dst == %d' allow-related", port)
		s.NB(`add Address_Set peers addresses '"10.0.0.3"'`)
		expect("a member joins", true, true)
		s.NB(`remove Address_Set peers addresses '"10.0.0.1"'`)
		expect("a member leaves", false, true)
	})
}
